"""Why a `pool_spec` or a `class_spec` cannot be used, though Karpenter has all its fields."""

import json
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from eks_karpenter.settings.pools import specs
from eks_karpenter.settings.pools.fields import KEY, LABELS, did_you_mean
from eks_karpenter.settings.pools.requirements import (
    ARCHITECTURE,
    CAPACITY_TYPE,
    CATEGORY,
    COMPARISONS,
    GENERATION,
    OS,
    allows,
    named_instances,
)
from eks_karpenter.settings.pools.specs import Spec, at
from etcd_agent.values import REGION

if TYPE_CHECKING:
    from eks_karpenter.settings.pools.model import NodePool

AMI_ALIAS = r"al2023@(latest|v\d{8})|bottlerocket@(latest|v?\d{1,3}\.\d{1,3}\.\d{1,3})"
MAX_USER_DATA_BYTES = 16384
_KEY = rf"(arn:aws[-a-z]*:kms:{REGION}:\d{{12}}:key/)?(mrk-)?[-0-9a-f]{{32,36}}"
_PARAMETER = rf"(arn:aws[-a-z]*:ssm:{REGION}:(\d{{12}})?:parameter/)?[-\w./]+(:[-\w.]+)?"
_RESERVED_TAG = (
    r"aws:|kubernetes\.io/cluster|eks:eks-cluster-name$|karpenter\.sh/node(pool|claim)$"
    r"|karpenter\.k8s\.aws/ec2nodeclass$"
)
# As in Karpenter's own examples, or in eks.charts.
_VARIABLE = r"\$\{([A-Z_]+|platform\.\w+)\}"
_SHORT_KEYS = {
    ARCHITECTURE: "architectures",
    CAPACITY_TYPE: "capacity_types",
    CATEGORY: "instance_categories",
    GENERATION: "min_instance_generation",
}
MAX_SELECTOR_TAGS = 20
# The fields that select alone, and those that may be combined.
_SELECTORS = {
    "amiSelectorTerms": (("id",), ("alias", "name", "ssmParameter", "tags")),
    "capacityReservationSelectorTerms": (("id",), ("instanceMatchCriteria", "tags")),
    "placementGroupSelector": (("id", "name"), ()),
    "securityGroupSelectorTerms": (("id", "name"), ("tags",)),
    "subnetSelectorTerms": (("id",), ("tags",)),
}
# These are the CRDs' limits, less the entries that the platform may add.
_MOST_IN_POOL = {"disruption.budgets": 50, "template.spec.requirements": 90}
_MOST_IN_CLASS = {
    "amiSelectorTerms": 30,
    "blockDeviceMappings": 48,
    "capacityReservationSelectorTerms": 30,
    "networkInterfaces": 150,
    "securityGroupSelectorTerms": 29,
    "subnetSelectorTerms": 30,
}
_NO_WINDOWS = (
    "Windows nodes cannot join this cluster: they need an EC2_WINDOWS access entry and the VPC CNI's "
    "Windows IPAM, and it has neither"
)


def pool_spec_problems(spec: Spec) -> Iterator[str]:
    node = at(spec, "template", "spec") or {}
    if "nodeClassRef" in node:
        yield "remove template.spec.nodeClassRef: each pool has a class of its own, which class_spec changes"
    for key in at(spec, "template", "metadata", "labels") or {}:
        if key in (OS, ARCHITECTURE):
            yield f"move the label {key} to template.spec.requirements"
        yield from _unknown_label(key)
        if not re.fullmatch(KEY.pattern, key, re.ASCII):
            yield f"the label {key} must be {KEY.wanted}"
    for item in node.get("requirements") or []:
        key, test, values = item["key"], item["operator"], item.get("values") or []
        yield from _unknown_label(key)
        if test in COMPARISONS and not (len(values) == 1 and re.fullmatch(r"[0-9]{1,18}", values[0])):
            yield f"give the requirement {key} {test} one whole number as its values"
        if test == "In" and len(values) < (least := item.get("minValues") or 1):
            yield f"give the requirement {key} In at least {least} values"
    for budget in at(spec, "disruption", "budgets") or []:
        if (budget.get("schedule") is None) != (budget.get("duration") is None):
            yield "give a budget both a schedule and a duration, or neither"
        if len(set(reasons := budget.get("reasons") or [])) < len(reasons):
            yield "list each of a budget's reasons once"
    yield from _too_many(spec, _MOST_IN_POOL)


def _unknown_label(key: str) -> Iterator[str]:
    if re.match(r"[^/]*karpenter\.(sh|k8s\.aws)(/|$)|kubernetes\.io/hostname$", key) and key not in LABELS:
        yield f"Karpenter lets no pool use the label {key}{did_you_mean(key, LABELS)}"


def class_spec_problems(spec: Spec) -> Iterator[str]:
    for field in ("role", "instanceProfile"):
        if field in spec:
            yield f"remove {field}: only the stack's node role may join the cluster"
    if at(spec, "metadataOptions", "httpEndpoint") == "disabled":
        yield "remove metadataOptions.httpEndpoint: a node reads its user data and its credentials there"
    if at(spec, "metadataOptions", "httpTokens") == "optional":
        yield "remove metadataOptions.httpTokens: every node of the platform requires IMDSv2"
    for key in spec.get("tags") or {}:
        if not key:
            yield "give each of tags a key"
        if re.match(_RESERVED_TAG, key):
            yield f"remove the tag {key}: AWS or Karpenter reserves it"
    if len((spec.get("userData") or "").encode()) > MAX_USER_DATA_BYTES:
        yield f"shorten userData: EC2 takes {MAX_USER_DATA_BYTES} bytes, with what Karpenter adds"
    for field in ("amiSelectorTerms", "subnetSelectorTerms"):
        if spec.get(field) == []:
            yield f"give {field} a term, or remove it"
    for field, value in spec.items():
        if field not in ("userData", "tags", "kubelet") and re.search(
            r"Token\[|\{\{resolve:", json.dumps(value)
        ):
            yield f"write {field} out: a CDK or dynamic reference would not be resolved"
        if field != "userData" and (variable := re.search(_VARIABLE, json.dumps(value))):
            yield f"write {variable[0]} out in {field}: nothing fills it in"
    yield from _too_many(spec, _MOST_IN_CLASS)
    yield from _ami_problems(spec)
    yield from _disk_problems(spec.get("blockDeviceMappings") or [])
    given = specs.without_nulls(spec)
    if given.get("connectionTracking") == {}:
        yield "give connectionTracking a timeout, or remove it"
    yield from _selector_problems(given)
    yield from _kubelet_problems(given.get("kubelet", {}))
    yield from _interface_problems(given.get("networkInterfaces", []))


def _ami_problems(spec: Spec) -> Iterator[str]:
    terms = specs.without_nulls(spec.get("amiSelectorTerms") or [])
    names = [spec.get("amiFamily") or "", *(term.get("alias", "") for term in terms)]
    if any(name.lower().startswith("windows") for name in names):
        yield _NO_WINDOWS
        return
    for term in terms:
        if "alias" in term and not re.fullmatch(AMI_ALIAS, term["alias"], re.ASCII):
            yield f"replace {term['alias']} with a release of al2023 or bottlerocket, as in ami_alias"
        if "alias" in term and terms != [{"alias": term["alias"]}]:
            yield "an alias must be all that amiSelectorTerms holds"
        if "ssmParameter" in term and not re.fullmatch(_PARAMETER, term["ssmParameter"], re.ASCII):
            yield "ssmParameter must be a parameter's name or ARN"
    if terms and not any(names):
        yield "set amiFamily: without an alias, Karpenter cannot tell how to start the image"


def _disk_problems(disks: list[Spec]) -> Iterator[str]:
    names = [disk.get("deviceName") for disk in disks]
    if not all(names) or len(set(names)) < len(names):
        yield "give each of blockDeviceMappings a deviceName of its own"
    for disk in disks:
        ebs = disk.get("ebs", {})
        if ebs is None or not ebs.get("encrypted", True):
            yield f"leave {disk.get('deviceName')} encrypted, as every disk of the platform is"
        elif (key := ebs.get("kmsKeyID")) is not None and not re.fullmatch(_KEY, key, re.ASCII):
            yield "kmsKeyID must be a key's ARN or id: a policy cannot grant a key by its alias's ARN"
        if at(ebs, "volumeInitializationRate") and not at(ebs, "snapshotID"):
            yield f"give {disk.get('deviceName')} a snapshotID, or remove its volumeInitializationRate"
    if sum(bool(disk.get("rootVolume")) for disk in disks) > 1:
        yield "set rootVolume on only one of blockDeviceMappings"


def _selector_problems(spec: Spec) -> Iterator[str]:
    for field, (alone, others) in _SELECTORS.items():
        terms = spec.get(field, [])
        for term in [terms] if isinstance(terms, dict) else terms:
            if not any(term.get(key) for key in (*alone, *others)):
                yield f"select by {' or '.join((*alone, *others))} in {field}"
            elif len(term) > 1 and (key := next((key for key in alone if key in term), None)):
                yield f"put nothing beside {key} in {field}"
            tags = term.get("tags", {})
            if len(tags) > MAX_SELECTOR_TAGS or not all([*tags, *tags.values()]):
                yield f"give a term of {field} up to {MAX_SELECTOR_TAGS} tags, each with a key and a value"


def _kubelet_problems(kubelet: Spec) -> Iterator[str]:
    if kubelet.get("imageGCHighThresholdPercent", 101) <= kubelet.get("imageGCLowThresholdPercent", -1):
        yield "set kubelet.imageGCHighThresholdPercent above imageGCLowThresholdPercent"
    for signal in sorted({*kubelet.get("evictionSoft", ())} ^ {*kubelet.get("evictionSoftGracePeriod", ())}):
        yield f"set {signal} in both kubelet.evictionSoft and evictionSoftGracePeriod, or in neither"


def _interface_problems(interfaces: list[Spec]) -> Iterator[str]:
    kinds = {(item["networkCardIndex"], item["deviceIndex"]): item["interfaceType"] for item in interfaces}
    efa_cards = [card for (card, _), kind in kinds.items() if kind == "efa-only"]
    if interfaces and kinds.get((0, 0)) != "interface":
        yield "give networkInterfaces one of type interface, with networkCardIndex 0 and deviceIndex 0"
    if len(kinds) < len(interfaces):
        yield "give each of networkInterfaces on a card a deviceIndex of its own"
    if len(set(efa_cards)) < len(efa_cards):
        yield "put only one efa-only interface on each card of networkInterfaces"


def _too_many(spec: Spec, most: dict[str, int]) -> Iterator[str]:
    for path, count in most.items():
        if len(at(spec, *path.split(".")) or ()) > count:
            yield f"shorten {path} to {count} entries"


def conflicts(pool: "NodePool") -> Iterator[str]:
    """What is wrong only when the short keys and the two specs are taken together."""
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
    yield from _too_many(spec, {"template.metadata.labels": 100})
    if pool.is_static and ("weight" in spec or set(spec.get("limits", ())) - {"nodes"}):
        yield "a pool with replicas takes no weight, and no limit but pool_spec.limits.nodes"


def _overridden(pool: "NodePool") -> Iterator[str]:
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


def _requirement_conflicts(pool: "NodePool") -> Iterator[str]:
    requirements = specs.requirements(pool)
    if not allows(requirements, {OS: "linux"}):
        yield f"let {OS} be linux: {_NO_WINDOWS}"
    if not pool.node_architectures:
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
