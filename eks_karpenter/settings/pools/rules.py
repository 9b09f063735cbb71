"""Checks the rules that `pool_spec` and `class_spec` must follow, beyond their fields' names and types."""

import json
import re
from collections.abc import Iterator

from eks_karpenter.settings.nested import at
from eks_karpenter.settings.pools import specs
from eks_karpenter.settings.pools.fields import AMI_ALIAS, KEY, LABELS
from eks_karpenter.settings.pools.requirements import ARCHITECTURE, COMPARISONS, FAMILY, INSTANCE_TYPE, OS
from eks_karpenter.settings.pools.specs import Spec
from etcd_agent.common.spelling import did_you_mean
from etcd_agent.common.values import REGION

_KMS_KEY = rf"(arn:aws[-a-z]*:kms:{REGION}:\d{{12}}:key/)?(mrk-)?[-0-9a-f]{{32,36}}"
_PARAMETER = rf"(arn:aws[-a-z]*:ssm:{REGION}:(\d{{12}})?:parameter/)?[-\w./]+(:[-\w.]+)?"
_RESERVED_TAG = (
    r"aws:|kubernetes\.io/cluster|eks:eks-cluster-name$|karpenter\.sh/node(pool|claim)$"
    r"|karpenter\.k8s\.aws/ec2nodeclass$"
)
# Matches the node labels that select which instances Karpenter launches.
_CHOOSES_INSTANCES = (
    r"(beta\.|node\.)?kubernetes\.io/(os|arch|instance-type)$|karpenter\.sh/capacity-type$"
    r"|karpenter\.k8s\.aws/instance-(?!tenancy)"
)
# Karpenter treats each beta label as its current equivalent. The beta labels are refused because requirements
# merge by key, so a requirement on a beta label would not replace the platform's.
_DEPRECATED_KEYS = {
    f"beta.kubernetes.io/{key.partition('/')[2]}": key for key in (OS, ARCHITECTURE, INSTANCE_TYPE)
}
# Matches a variable pasted from Karpenter's examples, such as ${CLUSTER_NAME}, or a placeholder such as
# ${platform.region}. Neither is filled in inside class_spec.
_VARIABLE = r"\$\{([A-Z_]+|platform\.\w+)\}"
MAX_SELECTOR_TAGS = 20
# Maps each selector to the fields that must stand alone in a term, and to its other selecting fields.
_SELECTORS = {
    "amiSelectorTerms": (("id",), ("alias", "name", "ssmParameter", "tags")),
    "capacityReservationSelectorTerms": (("id",), ("instanceMatchCriteria", "tags")),
    "placementGroupSelector": (("id", "name"), ()),
    "securityGroupSelectorTerms": (("id", "name"), ("tags",)),
    "subnetSelectorTerms": (("id",), ("tags",)),
}
# The most entries that a user may give each list: the CRD's limit, less room for the platform's entries.
_MOST_IN_POOL = {"disruption.budgets": 50, "template.spec.requirements": 90}
_MOST_IN_CLASS = {
    "amiSelectorTerms": 30,
    "blockDeviceMappings": 48,
    "capacityReservationSelectorTerms": 30,
    "networkInterfaces": 150,
    "securityGroupSelectorTerms": 29,
    "subnetSelectorTerms": 30,
}
NO_WINDOWS = (
    "Windows nodes cannot join this cluster: they need an EC2_WINDOWS access entry and the VPC CNI's "
    "Windows IPAM, and it has neither"
)


def pool_spec_problems(spec: Spec) -> Iterator[str]:
    node = at(spec, "template", "spec") or {}
    if "nodeClassRef" in node:
        yield "remove template.spec.nodeClassRef: each pool has a class of its own, which class_spec changes"
    for key in at(spec, "template", "metadata", "labels") or {}:
        if re.match(_CHOOSES_INSTANCES, key):
            yield f"move the label {key} to template.spec.requirements"
        yield from _unknown_label(key)
        if not re.fullmatch(KEY.pattern, key, re.ASCII):
            yield f"the label {key} must be {KEY.wanted}"
    for item in node.get("requirements") or []:
        key = item["key"]
        test = item["operator"]
        values = item.get("values") or []
        yield from _unknown_label(key)
        if key in _DEPRECATED_KEYS:
            yield f"replace {key} with {_DEPRECATED_KEYS[key]}"
        if test in COMPARISONS and not (len(values) == 1 and re.fullmatch(r"[0-9]{1,18}", values[0])):
            yield f"give the requirement {key} {test} one whole number as its values"
        if test == "In":
            yield from _misspelled(key, values)
            least = item.get("minValues") or 1
            if len(values) < least:
                yield f"give the requirement {key} In at least {least} values"
    for budget in at(spec, "disruption", "budgets") or []:
        if (budget.get("schedule") is None) != (budget.get("duration") is None):
            yield "give a budget both a schedule and a duration, or neither"
        reasons = budget.get("reasons") or []
        if len(set(reasons)) < len(reasons):
            yield "list each of a budget's reasons once"
    yield from _too_many(spec, _MOST_IN_POOL)


def _misspelled(key: str, values: list[str]) -> Iterator[str]:
    """Yields a message for each value that no instance can have, which Karpenter would silently ignore."""
    for value in values:
        if re.match(_CHOOSES_INSTANCES, key) and value != value.lower():
            yield f"write {value} in lower case, as Karpenter does in {key}"
        elif key == INSTANCE_TYPE and "." not in value:
            yield f"give the instance type {value} its size, or require it as a {FAMILY}"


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
    for field in ("amiSelectorTerms", "subnetSelectorTerms"):
        if spec.get(field) == []:
            yield f"give {field} a term, or remove it"
    for field, value in spec.items():
        may_hold_any_text = field in ("userData", "tags", "kubelet")
        if not may_hold_any_text and re.search(r"Token\[|\{\{resolve:", json.dumps(value)):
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
        yield NO_WINDOWS
        return
    for term in terms:
        if "alias" in term and not re.fullmatch(AMI_ALIAS.pattern, term["alias"], re.ASCII):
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
        elif (key := ebs.get("kmsKeyID")) is not None and not re.fullmatch(_KMS_KEY, key, re.ASCII):
            yield "kmsKeyID must be a key's ARN or id: a policy cannot grant a key by its alias's ARN"
        if at(ebs, "volumeInitializationRate") and not at(ebs, "snapshotID"):
            yield f"give {disk.get('deviceName')} a snapshotID, or remove its volumeInitializationRate"
    if sum(bool(disk.get("rootVolume")) for disk in disks) > 1:
        yield "set rootVolume on only one of blockDeviceMappings"


def _selector_problems(spec: Spec) -> Iterator[str]:
    for field, (alone, others) in _SELECTORS.items():
        terms = spec.get(field, [])
        for term in [terms] if isinstance(terms, dict) else terms:
            exclusive = [key for key in alone if key in term]
            if not any(term.get(key) for key in (*alone, *others)):
                yield f"select by {' or '.join((*alone, *others))} in {field}"
            elif len(term) > 1 and exclusive:
                yield f"put nothing beside {exclusive[0]} in {field}"
            tags = term.get("tags", {})
            if len(tags) > MAX_SELECTOR_TAGS or not all([*tags, *tags.values()]):
                yield f"give a term of {field} up to {MAX_SELECTOR_TAGS} tags, each with a key and a value"


def _kubelet_problems(kubelet: Spec) -> Iterator[str]:
    high = kubelet.get("imageGCHighThresholdPercent")
    low = kubelet.get("imageGCLowThresholdPercent")
    if high is not None and low is not None and high <= low:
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
    """Yields a message for each list in `spec` that has more entries than `most` allows at its path."""
    for path, count in most.items():
        if len(at(spec, *path.split(".")) or ()) > count:
            yield f"shorten {path} to {count} entries"
