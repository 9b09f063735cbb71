"""Finds conflicts among a pool's `pool_spec`, `class_spec` and short keys (shorthands like `disk_gib`)."""

from collections.abc import Iterator

from eks_karpenter.settings.nested import at
from eks_karpenter.settings.pools import instances, specs, user_data
from eks_karpenter.settings.pools.keys import PoolKeys
from eks_karpenter.settings.pools.requirements import (
    ARCHITECTURE,
    CAPACITY_TYPE,
    CATEGORY,
    GENERATION,
    OS,
    Requirement,
    allows,
)
from eks_karpenter.settings.pools.rules import NO_WINDOWS
from eks_karpenter.settings.pools.specs import Spec

MAX_LABELS = 100
# The short key that sets the requirement on each node label.
_SHORT_KEYS = {
    ARCHITECTURE: "architectures",
    CAPACITY_TYPE: "capacity_types",
    CATEGORY: "instance_categories",
    GENERATION: "min_instance_generation",
}


def problems(pool: PoolKeys) -> Iterator[str]:
    for setting in _overridden(pool):
        yield f"{setting} is also set in pool_spec or class_spec: keep one of the two"
    yield from _requirement_conflicts(pool)

    family = str(pool.class_spec.get("amiFamily") or "custom").lower()
    if specs.ami_family(pool) == "custom" and not specs.user_disks(pool):
        yield "name the Custom image's root device in class_spec.blockDeviceMappings, so that it is encrypted"
    if specs.ami_family(pool) == "custom" and "disk_gib" in pool.model_fields_set:
        yield "remove disk_gib: only class_spec.blockDeviceMappings can name a Custom image's disks"
    if family not in ("custom", specs.ami_family(pool)):
        yield f"class_spec.amiFamily is not that of {specs.alias(pool)}: change one of the two"
    for disk in specs.disks(pool):
        if not (disk["ebs"].get("volumeSize") or disk["ebs"].get("snapshotID")):
            yield f"give {disk['deviceName']} in class_spec a volumeSize or a snapshotID"

    spec = specs.node_pool(pool, "any")
    node = spec["template"]["spec"]
    taints = [
        (taint["key"], taint["effect"]) for key in ("taints", "startupTaints") for taint in node.get(key, [])
    ]
    if len(set(taints)) < len(taints):
        yield "two taints or startupTaints have the same key and effect: remove one"
    if len(at(spec, "template", "metadata", "labels") or ()) > MAX_LABELS:
        yield f"shorten the pool's labels to {MAX_LABELS} entries"
    yield from user_data.problems(pool, spec["template"])
    if pool.is_static and ("weight" in spec or set(spec.get("limits", ())) - {"nodes"}):
        yield "a pool with replicas takes no weight, and no limit but pool_spec.limits.nodes"


def _overridden(pool: PoolKeys) -> Iterator[str]:
    """Returns the short keys that the user set, and that `pool_spec` or `class_spec` would override."""
    given = pool.model_fields_set | {f"disruption.{name}" for name in pool.disruption.model_fields_set}
    pool_spec = pool.pool_spec
    node = at(pool_spec, "template", "spec")

    def sets(spec: Spec | None, *path: str) -> bool:
        """Returns whether `spec` sets the field at `path`, or removes it with a null at a higher level."""
        key, *rest = path
        if spec is None or key not in spec:
            return False
        return not rest or spec[key] is None or sets(spec[key], *rest)

    overridden = {
        **{
            _SHORT_KEYS[item["key"]]: True
            for item in specs.user_requirements(pool)
            if item["key"] in _SHORT_KEYS
        },
        "limits": any(sets(pool_spec, "limits", key) for key in pool.limits),
        "labels": any(sets(pool_spec, "template", "metadata", "labels", key) for key in pool.labels),
        "taints": sets(node, "taints"),
        "disruption.consolidation_policy": sets(pool_spec, "disruption", "consolidationPolicy"),
        "disruption.consolidate_after": sets(pool_spec, "disruption", "consolidateAfter"),
        "disruption.budget": sets(pool_spec, "disruption", "budgets"),
        "disruption.expire_after": sets(node, "expireAfter"),
        "disruption.termination_grace_period": sets(node, "terminationGracePeriod"),
        "ami_alias": sets(pool.class_spec, "amiSelectorTerms"),
        "disk_gib": any(
            disk["deviceName"] == specs.data_device(pool) and sets(disk, "ebs", "volumeSize")
            for disk in specs.user_disks(pool)
        ),
    }
    return (setting for setting, is_overridden in overridden.items() if is_overridden and setting in given)


def _requirement_conflicts(pool: PoolKeys) -> Iterator[str]:
    requirements = specs.requirements(pool)
    types = [
        name for name in ("spot", "on-demand", "reserved") if allows(requirements, {CAPACITY_TYPE: name})
    ]
    reservations = pool.class_spec.get("capacityReservationSelectorTerms")
    if not allows(requirements, {OS: "linux"}):
        yield f"let {OS} be linux: {NO_WINDOWS}"
    elif not any(allows(requirements, {ARCHITECTURE: name}) for name in ("amd64", "arm64")):
        yield f"let {ARCHITECTURE} be amd64 or arm64"
    elif not types:
        yield f"let {CAPACITY_TYPE} be spot, on-demand or reserved"
    elif reservations and "reserved" not in types:
        yield "add reserved to capacity_types, or no node will use the capacity reservations"
    elif types == ["reserved"] and not reservations:
        yield "name the reservations in class_spec.capacityReservationSelectorTerms"
    elif not (kinds := instances.launchable(requirements)):
        yield f"the pool could launch none of the instances that it asks for: {_nearest_need(requirements)}"
    elif {kind.category for kind in kinds} == {"a"} and specs.ami_family(pool) == "al2023":
        yield "AL2023 does not run on a1 instances: choose newer ones, or a bottlerocket ami_alias"


def _nearest_need(requirements: list[Requirement]) -> str:
    """Finds the kind of instance that is closest to being launchable, and says which settings block it."""

    def distance(kind: instances.Kind) -> tuple[int, bool]:
        obstacles = kind.obstacles(requirements)
        # In a tie, prefer the kind that needs another architecture.
        return len(obstacles), ARCHITECTURE not in obstacles

    kind = min(instances.asked_for(requirements), key=distance)
    needs = (
        f"{_SHORT_KEYS.get(key, key)} to allow {kind.labels[key][0]}" for key in kind.obstacles(requirements)
    )
    return f"{kind.name} needs {' and '.join(needs)}"
