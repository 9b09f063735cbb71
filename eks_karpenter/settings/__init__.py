"""The `eks` section of the settings. This package never imports CDK."""

from eks_karpenter.settings.access import Access
from eks_karpenter.settings.addons import Addon, AddonRole, HelmRelease
from eks_karpenter.settings.model import EksSettings, FargateSelector
from eks_karpenter.settings.pools import Disruption, NodePool, Taint
from eks_karpenter.settings.roles import Role, Statement

__all__ = [
    "Access",
    "Addon",
    "AddonRole",
    "Disruption",
    "EksSettings",
    "FargateSelector",
    "HelmRelease",
    "NodePool",
    "Role",
    "Statement",
    "Taint",
]
