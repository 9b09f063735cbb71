"""etcd on ECS Fargate: the service, discovery and client access."""

from typing import TYPE_CHECKING

from etcd_agent.common.exports import on_first_use

__all__ = ["CredentialsImage", "EtcdService", "EtcdSettings", "IEtcdService", "ImportedEtcdService"]

if TYPE_CHECKING:
    from etcd_fargate.access import IEtcdService, ImportedEtcdService
    from etcd_fargate.service import EtcdService
    from etcd_fargate.settings import EtcdSettings
    from etcd_fargate.sidecar import CredentialsImage
else:
    __getattr__ = on_first_use(
        __name__,
        CredentialsImage="sidecar",
        EtcdService="service",
        EtcdSettings="settings",
        IEtcdService="access",
        ImportedEtcdService="access",
    )
