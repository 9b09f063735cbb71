"""EKS with Fargate profiles, CoreDNS, Karpenter and its node pools."""

from typing import TYPE_CHECKING

from etcd_agent.common.exports import on_first_use

__all__ = ["EksPlatform", "EksSettings", "add_checks"]

if TYPE_CHECKING:
    from eks_karpenter.checks import add_checks
    from eks_karpenter.platform import EksPlatform
    from eks_karpenter.settings import EksSettings
else:
    __getattr__ = on_first_use(__name__, EksPlatform="platform", EksSettings="settings", add_checks="checks")
