"""A node pool's settings, and the Karpenter NodePool and EC2NodeClass specs that are built from them."""

from eks_karpenter.settings.pools.keys import Disruption, Taint
from eks_karpenter.settings.pools.model import NodePool

__all__ = ["Disruption", "NodePool", "Taint"]
