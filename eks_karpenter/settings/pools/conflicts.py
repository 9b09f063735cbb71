"""What is wrong with a pool only when its short keys and its two specs are taken together."""

from collections.abc import Iterator

from eks_karpenter.settings.pools import specs
from eks_karpenter.settings.pools.keys import PoolKeys
from eks_karpenter.settings.pools.requirements import (
    ARCHITECTURE,
    CAPACITY_TYPE,
    CATEGORY,
    GENERATION,
    OS,
    allows,
    named_instances,
)
from eks_karpenter.settings.pools.rules import NO_WINDOWS
from eks_karpenter.settings.pools.specs import Spec, at

MAX_LABELS = 100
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
    if specs.ami_family(pool) == "custom" and not specs.their_disks(pool):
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
    if pool.is_static and ("weight" in spec or set(spec.get("limits", ())) - {"nodes"}):
        yield "a pool with replicas takes no weight, and no limit but pool_spec.limits.nodes"


def _overridden(pool: PoolKeys) -> Iterator[str]:
    """The short keys that were given, and that a spec would silently undo."""
    given = pool.model_fields_set | {f"disruption.{name}" for name in pool.disruption.model_fields_set}
    theirs = pool.pool_spec
    node = at(theirs, "template", "spec")

    def sets(spec: Spec | None, *path: str) -> bool:
        """A null on the way removes everything below it."""
        if spec is None:
            return False
        return path[0] in spec and (len(path) == 1 or spec[path[0]] is None or sets(spec[path[0]], *path[1:]))

    overridden = {
        **{
            _SHORT_KEYS[item["key"]]: True
            for item in specs.their_requirements(pool)
            if item["key"] in _SHORT_KEYS
        },
        "limits": any(sets(theirs, "limits", key) for key in pool.limits),
        "labels": any(sets(theirs, "template", "metadata", "labels", key) for key in pool.labels),
        "taints": sets(node, "taints"),
        "disruption.consolidation_policy": sets(theirs, "disruption", "consolidationPolicy"),
        "disruption.consolidate_after": sets(theirs, "disruption", "consolidateAfter"),
        "disruption.budget": sets(theirs, "disruption", "budgets"),
        "disruption.expire_after": sets(node, "expireAfter"),
        "disruption.termination_grace_period": sets(node, "terminationGracePeriod"),
        "ami_alias": sets(pool.class_spec, "amiSelectorTerms"),
        "disk_gib": any(
            disk["deviceName"] == specs.data_device(pool) and sets(disk, "ebs", "volumeSize")
            for disk in specs.their_disks(pool)
        ),
    }
    return (setting for setting, undone in overridden.items() if undone and setting in given)


def _requirement_conflicts(pool: PoolKeys) -> Iterator[str]:
    requirements = specs.requirements(pool)
    if not allows(requirements, {OS: "linux"}):
        yield f"let {OS} be linux: {NO_WINDOWS}"
    if not any(allows(requirements, {ARCHITECTURE: name}) for name in ("amd64", "arm64")):
        yield f"let {ARCHITECTURE} be amd64 or arm64"
    kinds = [
        kind for kind in ("spot", "on-demand", "reserved") if allows(requirements, {CAPACITY_TYPE: kind})
    ]
    reservations = pool.class_spec.get("capacityReservationSelectorTerms")
    if not kinds:
        yield f"let {CAPACITY_TYPE} be spot, on-demand or reserved"
    elif reservations and "reserved" not in kinds:
        yield "add reserved to capacity_types, or no node will use the capacity reservations"
    elif kinds == ["reserved"] and not reservations:
        yield "name the reservations in class_spec.capacityReservationSelectorTerms"
    named = named_instances(requirements)
    if named and not any(allows(requirements, labels) for labels in named.values()):
        name, labels = next(iter(named.items()))
        key = next(key for key, value in labels.items() if not allows(requirements, {key: value}))
        yield (
            f"the pool could launch none of the instances that it names: {name} needs "
            f"{_SHORT_KEYS.get(key, key)} to allow {labels[key]}"
        )
