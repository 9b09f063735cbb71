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
"""Kubernetes' own default."""

# These are the fewest pods that instances hold without prefix delegation, by Karpenter's list of types.
_TINY_SIZES, _PODS_ON_TINY = ["nano", "micro"], 4
_PODS_UP_TO_CPUS = {1: 8, 2: 29, 12: 58}
_PODS_ON_LARGER = 234
_CPUS_OF_LARGEST, _PODS_ON_LARGEST = 64, 321
_ONLY_LARGE_CATEGORIES = {"dl", "hpc", "p", "u"}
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


def fitted(pools: Mapping[str, NodePool], addons: Mapping[str, Addon]) -> dict[str, NodePool]:
    """The pools as they are deployed. It raises ValueError if a pool's `maxPods` cannot be met."""
    cni = addons.get("vpc-cni", Addon()).configuration
    prefixes = str(at(cni, "env", "ENABLE_PREFIX_DELEGATION")).lower() == "true"
    return {name: _fit(name, pool, prefixes=prefixes) for name, pool in pools.items()}


def _fit(name: str, pool: NodePool, *, prefixes: bool) -> NodePool:
    """The pool with a `maxPods` that uses prefix delegation, and only instance types that can hold it."""
    kubelet = at(pool.class_spec, "kubelet") or {}
    if "maxPods" not in kubelet:
        # Karpenter cannot pass maxPods to a Custom image, and large nodes already hold more than the default.
        is_custom = pool.class_spec.get("amiFamily") == "Custom"
        gains = prefixes and not is_custom and min(_cpu_counts(pool), default=0) <= max(_PODS_UP_TO_CPUS)
        return (gains and _narrowed(pool, PODS_WITH_PREFIXES, prefixes=True)) or pool
    if (most := kubelet["maxPods"]) is None:
        return pool
    if prefixes and (narrowed := _narrowed(pool, most, prefixes=True)):
        return narrowed
    # Nobody should get only large and costly nodes without having chosen sizes.
    chose_sizes = any(item["key"] in (INSTANCE_TYPE, SIZE, CPUS) for item in specs.their_requirements(pool))
    all_large = {kind.category for kind in launchable(specs.requirements(pool))} <= _ONLY_LARGE_CATEGORIES
    may_narrow = chose_sizes or all_large or most <= _PODS_UP_TO_CPUS[2]
    if may_narrow and (narrowed := _narrowed(pool, most, prefixes=False)):
        return narrowed
    cure = "" if prefixes else "turn on prefix delegation, "
    raise ValueError(
        f"node_pools.{name}.class_spec.kubelet.maxPods: the pool's nodes may lack addresses for {most} pods: "
        f"{cure}lower or remove maxPods, or require larger instances. See docs/node-pools.md#pods-per-node"
    )


def _narrowed(pool: NodePool, most: int, *, prefixes: bool) -> NodePool | None:
    """The pool without the instances that hold fewer than `most` pods, or None if no instance is left."""

    def is_short(pods: int) -> bool:
        # Two pods use the host's address. Each other address becomes a prefix of 16.
        return (16 * (pods - 2) + 2 if prefixes else pods) < most

    requirements = specs.requirements(pool)
    types = [
        name
        for pods, names in _TYPES_WITH_FEWER.items()
        for name in names.split()
        if is_short(pods) and launchable([requirement(INSTANCE_TYPE, "In", name), *requirements])
    ]
    too_few_cpus = [cpus for cpus, pods in _PODS_UP_TO_CPUS.items() if is_short(pods)]
    more = []
    if prefixes:
        more.append(requirement(HYPERVISOR, "NotIn", "xen"))  # Only Nitro and bare metal take prefixes.
    if is_short(_PODS_ON_TINY):
        more.append(requirement(SIZE, "NotIn", *_TINY_SIZES))
    if too_few_cpus:
        more.append(requirement(CPUS, "Gt", str(max(too_few_cpus))))
    if types:
        more.append(requirement(INSTANCE_TYPE, "NotIn", *types))
    node = {"requirements": [*specs.their_requirements(pool), *more]}
    narrowed = pool.model_copy(
        update={
            "pool_spec": merge(pool.pool_spec, {"template": {"spec": node}}),
            "class_spec": merge(pool.class_spec, {"kubelet": {"maxPods": most}}),
        }
    )
    counts = _cpu_counts(narrowed)
    fewest = _PODS_ON_LARGEST if min(counts, default=0) >= _CPUS_OF_LARGEST else _PODS_ON_LARGER
    return narrowed if counts and not is_short(fewest) else None


def _cpu_counts(pool: NodePool) -> list[int]:
    """The numbers of vCPUs that the pool's nodes may have. It is empty if the pool can launch nothing."""
    requirements = specs.requirements(pool)
    counts: set[int] = set()
    for kind in launchable(requirements):
        sizes = kind.labels.get(SIZE) or listed(requirements, SIZE)
        if not sizes:
            counts.update(range(1, 449))
        for size in sizes:
            if allows(requirements, {SIZE: size}):
                counts.add(_cpus(kind.category, size))
    return [count for count in counts if allows(requirements, {CPUS: str(count)})]


def _cpus(category: str, size: str) -> int:
    if multiple := re.fullmatch(r"([0-9]*)xlarge", size):
        return 4 * int(multiple[1] or 1)
    if size.startswith("metal"):
        return 96
    return 2 if size == "large" or category == "t" else 1
