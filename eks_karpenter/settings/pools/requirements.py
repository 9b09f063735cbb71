"""Builds and evaluates a NodePool's requirements, which are conditions on its nodes' labels."""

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
    """Returns whether a node with `labels` is allowed. Requirements on other labels are ignored."""
    return all(_holds(item, labels[item["key"]]) for item in requirements if item["key"] in labels)


def _holds(item: Requirement, value: str) -> bool:
    test = item["operator"]
    values = item.get("values") or []
    if test in COMPARISONS:
        return value.isdecimal() and bool(COMPARISONS[test](int(value), int(values[0])))
    if test == "In":
        return value in values
    if test == "NotIn":
        return value not in values
    return bool(test == "Exists")


def listed(requirements: list[Requirement], key: str) -> list[str]:
    """Returns the values of the first `In` requirement on the label `key`, or an empty list."""
    return next(
        (item["values"] for item in requirements if (item["key"], item["operator"]) == (key, "In")), []
    )


def chooses_hardware(requirements: list[Requirement]) -> bool:
    """Returns whether the requirements ask for specific hardware.

    That means instance types, families, a GPU or an accelerator, or no size above `small`, as in category t.
    """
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
