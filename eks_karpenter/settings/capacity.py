"""Finds the add-ons and charts that seem to have no node to run on."""

import json
from collections.abc import Iterator
from fnmatch import fnmatchcase

from eks_karpenter.settings.addons import BUILT_IN_ADDONS
from eks_karpenter.settings.charts import KARPENTER
from eks_karpenter.settings.model import EksSettings
from eks_karpenter.settings.pools import NodePool, specs

DAEMON_SET_ADDONS = (*BUILT_IN_ADDONS, "eks-pod-identity-agent")


def without_nodes(settings: EksSettings) -> Iterator[str]:
    """Yields the settings key of each add-on and chart whose pods no node pool seems to accept.

    The result is only a guess, because a chart may have no pods, and an app may add nodes of its own.
    """
    pools = settings.node_pools.values()
    if not all(map(_repels_pods, pools)):
        return
    on_fargate = [KARPENTER.namespace]
    on_fargate += [
        selector.namespace for profile in settings.fargate_profiles.values() for selector in profile
    ]
    values = {
        f"eks.addons.{name}": addon.configuration
        for name, addon in settings.addons.items()
        if name not in DAEMON_SET_ADDONS
    } | {
        f"eks.charts.{name}": chart.values
        for name, chart in settings.charts.items()
        if not any(fnmatchcase(chart.namespace, pattern) for pattern in on_fargate)
    }
    # Values that set any tolerations are assumed to tolerate some pool, if there is a pool.
    yield from (key for key in values if not pools or '"tolerations":' not in json.dumps(values[key]))


def _repels_pods(pool: NodePool) -> bool:
    """Returns whether the pool has a taint that keeps out pods with no tolerations."""
    taints = specs.node_pool(pool, "any")["template"]["spec"].get("taints", [])
    return any(taint["effect"] != "PreferNoSchedule" for taint in taints)
