"""Keeps a pool's `maxPods` within the addresses that the VPC CNI can give its nodes' pods.

Without `maxPods`, Karpenter allows as many pods as an instance type has addresses, and ignores prefix
delegation. With `maxPods`, it allows that many on any instance type, whether or not they can get an address.
"""

import re
from collections.abc import Mapping

from eks_karpenter.settings.addons import Addon
from eks_karpenter.settings.charts import merge
from eks_karpenter.settings.nested import at
from eks_karpenter.settings.pools import specs
from eks_karpenter.settings.pools.instances import launchable
from eks_karpenter.settings.pools.model import NodePool
from eks_karpenter.settings.pools.requirements import (
    CPUS,
    HYPERVISOR,
    INSTANCE_TYPE,
    SIZE,
    allows,
    listed,
    requirement,
)

PODS_WITH_PREFIXES = 110
"""The `maxPods` that a pool gets with prefix delegation. It is Kubernetes' own default."""

# The constants below say how many pods each instance size holds at least, without prefix delegation.
# _TYPES_WITH_FEWER lists the exceptions. The numbers come from Karpenter's list of instance types, and ignore
# the network interface that the VPC CNI's custom networking takes.
_TINY_SIZES = ["nano", "micro"]
_PODS_ON_TINY = 4
# Each key is the upper end of a range of vCPUs. For example, 3 to 12 vCPUs hold at least 58 pods.
_PODS_UP_TO_CPUS = {1: 8, 2: 29, 12: 58}
_PODS_ON_LARGER = 234
_CPUS_OF_LARGEST = 64
_PODS_ON_LARGEST = 321
# The instance types that hold fewer pods than their size suggests, by the number of pods that they hold.
_TYPES_WITH_FEWER = {
    8: "g4ad.xlarge g4ad.2xlarge t3a.small",
    10: "d3.xlarge d3en.xlarge",
    11: "t3.small t4g.small",
    12: "c1.medium",
    17: "t2.medium t3.medium t3a.medium t4g.medium",
    18: "d3.2xlarge d3en.2xlarge",
    20: "g6f.large m4.large",
    29: "g4ad.4xlarge g4dn.xlarge g4dn.2xlarge g4dn.4xlarge x1e.xlarge",
    38: "d3.4xlarge d3en.4xlarge inf1.xlarge inf1.2xlarge",
    44: "t2.xlarge t2.2xlarge",
    51: "hpc6id.32xlarge",
    58: "d3en.6xlarge g4ad.8xlarge g4dn.8xlarge g4dn.16xlarge x1e.4xlarge x1e.8xlarge",
    59: "d3.8xlarge",
    78: "d3en.8xlarge",
    89: "d3en.12xlarge",
    100: """hpc6a.48xlarge hpc7a.12xlarge hpc7a.24xlarge hpc7a.48xlarge hpc7a.96xlarge hpc8a.96xlarge
        p5.48xlarge p5e.48xlarge trn2.48xlarge""",
    118: "p5.4xlarge",
    198: "hpc7g.4xlarge hpc7g.8xlarge hpc7g.16xlarge p5en.48xlarge p6-b200.48xlarge p6-b300.48xlarge",
    234: """g4ad.16xlarge g5.16xlarge m4.16xlarge u-3tb1.56xlarge x1.16xlarge x1.32xlarge x1e.16xlarge
        x1e.32xlarge""",
    247: "trn1.32xlarge trn1n.32xlarge",
}
_ONLY_LARGE_CATEGORIES = {"dl", "hpc", "p", "u"}
_MOST_CPUS = 448


def fitted(pools: Mapping[str, NodePool], addons: Mapping[str, Addon]) -> dict[str, NodePool]:
    """Returns the pools as they are deployed. Raises ValueError if a pool's `maxPods` cannot be met."""
    cni = addons.get("vpc-cni", Addon()).configuration
    prefixes = str(at(cni, "env", "ENABLE_PREFIX_DELEGATION")).lower() == "true"
    return {name: _fit(name, pool, prefixes=prefixes) for name, pool in pools.items()}


def _fit(name: str, pool: NodePool, *, prefixes: bool) -> NodePool:
    """Returns the pool, restricted to the instances that have addresses for its `maxPods`.

    `prefixes` says whether the VPC CNI uses prefix delegation.
    """
    kubelet = at(pool.class_spec, "kubelet") or {}
    if "maxPods" not in kubelet:
        # With prefix delegation the pool gets a default maxPods, except in two cases: Karpenter cannot pass
        # maxPods to a Custom image, and most nodes over 12 vCPUs already hold more pods than that default.
        is_custom = pool.class_spec.get("amiFamily") == "Custom"
        gains = prefixes and not is_custom and min(_cpu_counts(pool), default=0) <= max(_PODS_UP_TO_CPUS)
        if gains:
            return _narrowed(pool, PODS_WITH_PREFIXES, prefixes=True) or pool
        return pool
    if (max_pods := kubelet["maxPods"]) is None:
        return pool
    if prefixes and (narrowed := _narrowed(pool, max_pods, prefixes=True)):
        return narrowed
    # Without prefix delegation, a high maxPods leaves only large and costly instances. Accept that only if
    # the user chose the sizes, or the pool has no small instances anyway, or 2 vCPUs still hold enough pods.
    chose_sizes = any(item["key"] in (INSTANCE_TYPE, SIZE, CPUS) for item in specs.user_requirements(pool))
    all_large = {kind.category for kind in launchable(specs.requirements(pool))} <= _ONLY_LARGE_CATEGORIES
    may_narrow = chose_sizes or all_large or max_pods <= _PODS_UP_TO_CPUS[2]
    if may_narrow and (narrowed := _narrowed(pool, max_pods, prefixes=False)):
        return narrowed
    cure = "" if prefixes else "turn on prefix delegation, "
    raise ValueError(
        f"node_pools.{name}.class_spec.kubelet.maxPods: "
        f"the pool's nodes may lack addresses for {max_pods} pods: "
        f"{cure}lower or remove maxPods, or require larger instances. See docs/node-pools.md#pods-per-node"
    )


def _narrowed(pool: NodePool, max_pods: int, *, prefixes: bool) -> NodePool | None:
    """Returns the pool limited to instances that hold `max_pods`, or None if that cannot be ensured."""

    def holds_too_few(pods: int) -> bool:
        # `pods` includes two pods on the host's network, which need no address of their own. With prefix
        # delegation, each of the other pods' addresses becomes a prefix of 16 addresses.
        return (16 * (pods - 2) + 2 if prefixes else pods) < max_pods

    requirements = specs.requirements(pool)
    types = [
        name
        for pods, names in _TYPES_WITH_FEWER.items()
        for name in names.split()
        if holds_too_few(pods) and launchable([requirement(INSTANCE_TYPE, "In", name), *requirements])
    ]
    too_few_cpus = [cpus for cpus, pods in _PODS_UP_TO_CPUS.items() if holds_too_few(pods)]
    exclusions = []
    if prefixes:
        # Only Nitro and bare-metal instances support prefix delegation.
        exclusions.append(requirement(HYPERVISOR, "NotIn", "xen"))
    if holds_too_few(_PODS_ON_TINY):
        exclusions.append(requirement(SIZE, "NotIn", *_TINY_SIZES))
    if too_few_cpus:
        exclusions.append(requirement(CPUS, "Gt", str(max(too_few_cpus))))
    if types:
        exclusions.append(requirement(INSTANCE_TYPE, "NotIn", *types))
    node = {"requirements": [*specs.user_requirements(pool), *exclusions]}
    narrowed = pool.model_copy(
        update={
            "pool_spec": merge(pool.pool_spec, {"template": {"spec": node}}),
            "class_spec": merge(pool.class_spec, {"kubelet": {"maxPods": max_pods}}),
        }
    )
    counts = _cpu_counts(narrowed)
    # The requirement above excludes only instances of up to 12 vCPUs. Give up if the larger ones might also
    # hold too few pods.
    fewest = _PODS_ON_LARGEST if min(counts, default=0) >= _CPUS_OF_LARGEST else _PODS_ON_LARGER
    return narrowed if counts and not holds_too_few(fewest) else None


def _cpu_counts(pool: NodePool) -> list[int]:
    """Returns the numbers of vCPUs that the pool's nodes may have, or none if the pool can launch nothing."""
    requirements = specs.requirements(pool)
    counts: set[int] = set()
    for kind in launchable(requirements):
        sizes = kind.labels.get(SIZE) or listed(requirements, SIZE)
        if not sizes:
            counts.update(range(1, _MOST_CPUS + 1))
        for size in sizes:
            if allows(requirements, {SIZE: size}):
                counts.add(_cpus(kind.category, size))
    return [count for count in counts if allows(requirements, {CPUS: str(count)})]


def _cpus(category: str, size: str) -> int:
    """Returns an estimate of an instance's vCPUs, from its category and its size, such as 2xlarge."""
    if multiple := re.fullmatch(r"([0-9]*)xlarge", size):
        return 4 * int(multiple[1] or 1)
    if size.startswith("metal"):
        return 96
    return 2 if size == "large" or category == "t" else 1
