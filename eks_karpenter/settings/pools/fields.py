"""Validates `pool_spec` and `class_spec` against the fields of Karpenter's NodePool and EC2NodeClass.

A test compares the fields here with the pinned Karpenter's CRDs. Each field has a shape, which is a Python
type, a `Form`, a tuple of choices, a range, a list of one shape, or a mapping of field names to shapes. In a
mapping, `*` stands for any name, and a name that ends in `!` is required. `int` means a non-negative integer,
and `int | str` means such an integer or a Kubernetes quantity.
"""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from eks_karpenter.settings.values import LABEL_KEY, LABEL_TEXT
from etcd_agent.common.spelling import did_you_mean


class Form(NamedTuple):
    """A regular expression that text must match, and a description of it for error messages."""

    pattern: str
    wanted: str


DURATION = Form(r"(\d+[smh])+|Never", "a duration such as 30s or 1h30m, or Never")
NODE_COUNT = Form(r"(100|\d{1,2})%|\d+", "a number of nodes or a percentage such as 10%")
GO_DURATION = Form(r"(\d+(\.\d+)?(ms|[smh]))+", "a duration such as 30s or 1h30m")
QUANTITY = Form(r"\d+(\.\d+)?([KMGTPE]i|[mkMGTPE]|e\d+)?", "a quantity such as 100 or 400Gi")
AMI_ALIAS = Form(
    r"al2023@(latest|v\d{8})|bottlerocket@(latest|v?\d{1,3}\.\d{1,3}\.\d{1,3})",
    "an alias such as al2023@v20260903 or bottlerocket@v1.65.0",
)
KEY = Form(LABEL_KEY, "a Kubernetes key such as team or example.com/team")
_VALUE = Form(LABEL_TEXT, "a value of up to 63 letters, digits and inner '-', '_' or '.'")
_VALUE_OR_EMPTY = Form(f"({_VALUE.pattern})?", _VALUE.wanted)

_TEXTS = {"*": str}
_SWITCH = ("enabled", "disabled")
_TAINT = {
    "key!": KEY,
    "value": _VALUE,
    "effect!": ("NoSchedule", "PreferNoSchedule", "NoExecute"),
    "timeAdded": Form(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ", "a time such as 2026-01-31T09:00:00Z"),
}
_REQUIREMENT = {
    "key!": KEY,
    "operator!": ("Gte", "Lte", "In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"),
    "values": [_VALUE_OR_EMPTY],
    "minValues": range(1, 51),
}
_BUDGET = {
    "nodes": NODE_COUNT,
    "schedule": Form(
        r"@(annually|yearly|monthly|weekly|daily|midnight|hourly)|[-\w*?,/]+( +[-\w*?,/]+){4}",
        "a schedule in UTC, such as @daily or 0 8 * * mon-fri",
    ),
    "duration": Form(r"(\d+h|\d+m|\d+h\d+m)(0s)?", "hours and minutes, such as 8h or 1h30m"),
    "reasons": [("Underutilized", "Empty", "Drifted")],
}
POOL = {
    "template!": {
        "metadata": {"labels": {"*": _VALUE_OR_EMPTY}, "annotations": _TEXTS},
        "spec!": {
            "nodeClassRef!": {"group!": str, "kind!": str, "name!": str},
            "requirements!": [_REQUIREMENT],
            "taints": [_TAINT],
            "startupTaints": [_TAINT],
            "expireAfter": DURATION,
            "terminationGracePeriod": Form(r"(\d+[smh])+", "a duration such as 30s or 1h30m"),
        },
    },
    "disruption": {
        "consolidationPolicy": ("WhenEmpty", "WhenEmptyOrUnderutilized", "Balanced"),
        "consolidateAfter!": DURATION,
        "budgets": [_BUDGET],
    },
    "limits": {"*": int | str},
    "replicas": int,
    "weight": range(1, 101),
}

_EBS = {
    "deleteOnTermination": bool,
    "encrypted": bool,
    "iops": int,
    "kmsKeyID": str,
    "snapshotID": str,
    "throughput": int,
    "volumeInitializationRate": range(100, 301),
    "volumeSize": Form(
        r"([1-9]\d{0,3}|[1-4]\d{4}|5[0-8]\d{3})Gi?|([1-9]|[1-5][0-7])Ti?",
        "a size such as 100Gi, below 59000Gi (Karpenter takes some sizes from 18Ti up only in Gi)",
    ),
    "volumeType": ("standard", "io1", "io2", "gp2", "sc1", "st1", "gp3"),
}
_SIGNALS = """
    memory.available nodefs.available nodefs.inodesFree imagefs.available imagefs.inodesFree pid.available
""".split()  # noqa: SIM905
_THRESHOLD = Form(rf"(100|\d\d?(\.\d\d?)?)%|{QUANTITY.pattern}", "a percentage, or a quantity such as 500Mi")
_RESERVED = dict.fromkeys(("cpu", "memory", "ephemeral-storage", "pid"), QUANTITY)
_KUBELET = {
    "clusterDNS": [str],
    "cpuCFSQuota": bool,
    "evictionHard": dict.fromkeys(_SIGNALS, _THRESHOLD),
    "evictionMaxPodGracePeriod": int,
    "evictionSoft": dict.fromkeys(_SIGNALS, _THRESHOLD),
    # The CRD accepts any text here, but the controller cannot read an EC2NodeClass unless it is a duration.
    "evictionSoftGracePeriod": dict.fromkeys(_SIGNALS, GO_DURATION),
    "imageGCHighThresholdPercent": range(101),
    "imageGCLowThresholdPercent": range(101),
    "kubeReserved": _RESERVED,
    "maxPods": int,
    "podsPerCore": int,
    "systemReserved": _RESERVED,
}


def _id(prefix: str) -> Form:
    return Form(f"{prefix}-[0-9a-z]+", f"an id that starts with {prefix}-")


NODE_CLASS = {
    "amiFamily": ("AL2", "AL2023", "Bottlerocket", "Custom", "Windows2019", "Windows2022", "Windows2025"),
    "amiSelectorTerms!": [
        {"alias": str, "id": _id("ami"), "name": str, "owner": str, "ssmParameter": str, "tags": _TEXTS}
    ],
    "associatePublicIPAddress": bool,
    "blockDeviceMappings": [{"deviceName": str, "ebs": _EBS, "rootVolume": bool}],
    "capacityReservationSelectorTerms": [
        {
            "id": _id("cr"),
            "instanceMatchCriteria": ("open", "targeted"),
            "ownerID": Form(r"\d{12}", "an account's 12 digits"),
            "tags": _TEXTS,
        }
    ],
    "connectionTracking": {
        "tcpEstablishedTimeout": range(60, 432001),
        "udpStreamTimeout": range(60, 181),
        "udpTimeout": range(30, 61),
    },
    "context": str,
    "cpuOptions": {"nestedVirtualization": _SWITCH},
    "detailedMonitoring": bool,
    "instanceProfile": str,
    "instanceStorePolicy": ("RAID0",),
    "ipPrefixCount": int,
    "kubelet": _KUBELET,
    "metadataOptions": {
        "httpEndpoint": _SWITCH,
        "httpProtocolIPv6": _SWITCH,
        "httpPutResponseHopLimit": range(1, 65),
        "httpTokens": ("required", "optional"),
    },
    "networkInterfaces": [
        {"deviceIndex!": int, "interfaceType!": ("interface", "efa-only"), "networkCardIndex!": int}
    ],
    "placementGroupSelector": {"id": _id("pg"), "name": str},
    "role": str,
    "securityGroupSelectorTerms!": [{"id": _id("sg"), "name": str, "tags": _TEXTS}],
    "subnetSelectorTerms!": [{"id": _id("subnet"), "tags": _TEXTS}],
    "tags": _TEXTS,
    "userData": str,
}

_AWS_LABELS = """
    capacity-reservation-id capacity-reservation-interruptible capacity-reservation-type ec2nodeclass
    instance-accelerator-count instance-accelerator-manufacturer instance-accelerator-name
    instance-capability-flex instance-category instance-cpu instance-cpu-manufacturer
    instance-cpu-sustained-clock-speed-mhz instance-ebs-bandwidth instance-encryption-in-transit-supported
    instance-family instance-generation instance-gpu-count instance-gpu-manufacturer instance-gpu-memory
    instance-gpu-name instance-hypervisor instance-local-nvme instance-memory instance-network-bandwidth
    instance-size instance-tenancy placement-group-id placement-group-partition
"""
LABELS = ["karpenter.sh/capacity-type", *(f"karpenter.k8s.aws/{name}" for name in _AWS_LABELS.split())]
"""The labels in Karpenter's own domains that a pool may use."""

_WANTED = {str: "text: put it in quotes", bool: "true or false"}
_INT32 = range(2**31)


def problems(shape: Any, value: Any, path: str = "", *, whole: bool = False) -> Iterator[str]:
    """Yields a message for each way in which `value` does not fit `shape`.

    With `whole`, every required field must be present. Otherwise the platform's spec supplies the missing
    ones. A list's items are always checked with `whole`, because they replace the platform's items.
    """
    if isinstance(shape, dict) and isinstance(value, dict):
        yield from _field_problems(shape, value, f"{path}." if path else "", whole=whole)
    elif isinstance(shape, list) and isinstance(value, list):
        for index, item in enumerate(value):
            yield from problems(shape[0], item, f"{path}[{index}]", whole=True)
    elif wanted := _unmet(shape, value):
        yield f"{path} must be {wanted}"


def _field_problems(
    shape: dict[str, Any], value: dict[str, Any], prefix: str, *, whole: bool
) -> Iterator[str]:
    known = {name.removesuffix("!"): inner for name, inner in shape.items()}
    for name, item in value.items():
        if name not in known and "*" not in known:
            hint = _place_of(name) or did_you_mean(name, list(known))
            if prefix == "kubelet." and not hint.startswith(":"):
                hint = f": the kubelet's other settings go in userData, as docs/node-pools.md shows{hint}"
            yield f"Karpenter takes no field {prefix}{name}{hint}"
        elif item is not None:
            yield from problems(known.get(name, known.get("*")), item, prefix + name, whole=whole)
    for name in known:
        is_required = f"{name}!" in shape
        # An explicit null would remove the value that the platform's spec supplies.
        if is_required and (whole or name in value) and value.get(name) is None:
            yield f"{prefix}{name} needs a value"


def _place_of(name: str) -> str:
    """Returns a hint at where the misplaced field `name` belongs, or "" if no such place is known."""
    if name == "spec":
        return ": give only what is inside it"
    places = [*_paths(POOL, "pool_spec"), *_paths(NODE_CLASS, "class_spec")]
    matches = [path for path in places if path.endswith(f".{name}")]
    return f": it goes in {' or '.join(matches)}" if matches else ""


def _paths(shape: Any, prefix: str) -> Iterator[str]:
    """Yields the dotted path of every field in `shape`, except those inside lists."""
    if not isinstance(shape, dict):
        return
    for name, inner in shape.items():
        path = f"{prefix}.{name.removesuffix('!')}"
        yield path
        yield from _paths(inner, path)


def _unmet(shape: Any, value: Any) -> str | None:
    """Returns a description of what `value` must be to fit `shape`, or None if it fits.

    `problems` handles mappings and lists itself, and passes such a shape here only if the value's type is
    wrong.
    """
    match shape:
        case dict():
            return "a mapping"
        case list():
            return "a list"
        case Form(pattern, wanted):
            if not isinstance(value, str):
                return _WANTED[str]
            return None if re.fullmatch(pattern, value, re.ASCII) else wanted
        case tuple():
            return None if value in shape else f"one of {', '.join(shape)}"
        case range():
            fits = type(value) is int and value in shape
            return None if fits else f"from {shape[0]} to {shape[-1]}, with no quotes"
    if shape is int:
        fits = _unmet(_INT32, value) is None
        return None if fits else f"a whole number below {_INT32.stop}, with no quotes or sign"
    if shape == int | str:
        return _unmet(QUANTITY, str(value) if type(value) is int else value)
    return None if isinstance(value, shape) else _WANTED[shape]
