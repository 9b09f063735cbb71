"""Contiv's etcd on EKS: member nodes, manifests and the admission policy."""

from typing import TYPE_CHECKING

from etcd_agent.common.exports import on_first_use

__all__ = ["ContivEtcd", "ContivSettings"]

if TYPE_CHECKING:
    from contiv_etcd.settings import ContivSettings
    from contiv_etcd.store import ContivEtcd
else:
    __getattr__ = on_first_use(__name__, ContivEtcd="store", ContivSettings="settings")
