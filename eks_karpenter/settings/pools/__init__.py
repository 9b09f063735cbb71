"""A node pool's settings, and the two Karpenter specs that they stand for."""

from eks_karpenter.settings.pools.keys import Disruption, Taint
from eks_karpenter.settings.pools.model import NodePool

__all__ = ["Disruption", "NodePool", "Taint"]
