"""What a NodePool's requirements allow."""

import operator
from typing import Any

Requirement = dict[str, Any]

OS = "kubernetes.io/os"
ARCHITECTURE = "kubernetes.io/arch"
CAPACITY_TYPE = "karpenter.sh/capacity-type"
INSTANCE_TYPE = "node.kubernetes.io/instance-type"
FAMILY = "karpenter.k8s.aws/instance-family"
CATEGORY = "karpenter.k8s.aws/instance-category"
GENERATION = "karpenter.k8s.aws/instance-generation"
SIZE = "karpenter.k8s.aws/instance-size"
CPUS = "karpenter.k8s.aws/instance-cpu"
HYPERVISOR = "karpenter.k8s.aws/instance-hypervisor"
CPU_MANUFACTURER = "karpenter.k8s.aws/instance-cpu-manufacturer"
GPU_MANUFACTURER = "karpenter.k8s.aws/instance-gpu-manufacturer"

COMPARISONS = {"Gt": operator.gt, "Gte": operator.ge, "Lt": operator.lt, "Lte": operator.le}
_DEVICES = ("karpenter.k8s.aws/instance-gpu-", "karpenter.k8s.aws/instance-accelerator-")


def requirement(key: str, test: str, *values: str) -> Requirement:
    return {"key": key, "operator": test, "values": list(values)}


def allows(requirements: list[Requirement], labels: dict[str, str]) -> bool:
    """Whether a node may have these labels."""
    return all(_holds(item, labels[item["key"]]) for item in requirements if item["key"] in labels)


def _holds(item: Requirement, value: str) -> bool:
    test, values = item["operator"], item.get("values") or []
    if test in COMPARISONS:
        return value.isdecimal() and bool(COMPARISONS[test](int(value), int(values[0])))
    return test in ("Exists", "In" if value in values else "NotIn")


def listed(requirements: list[Requirement], key: str) -> list[str]:
    """The values of the first requirement that lists this label's values, if there is one."""
    return next(
        (item["values"] for item in requirements if (item["key"], item["operator"]) == (key, "In")), []
    )


def chooses_hardware(requirements: list[Requirement]) -> bool:
    """Whether they name instance types or families, or ask for a device or for sizes that only t has."""
    sizes = listed(requirements, SIZE)
    return bool(
        listed(requirements, INSTANCE_TYPE)
        or listed(requirements, FAMILY)
        or (sizes and set(sizes) <= {"nano", "micro", "small"})
        or any(
            item["key"].startswith(_DEVICES) and item["operator"] in ("In", "Exists", "Gt", "Gte")
            for item in requirements
        )
    )
