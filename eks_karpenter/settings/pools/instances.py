"""What EC2's instances are like, as far as their names tell, and which of them a pool could launch."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from eks_karpenter.settings.pools.requirements import (
    ARCHITECTURE,
    CAPACITY_TYPE,
    CATEGORY,
    CPU_MANUFACTURER,
    FAMILY,
    GENERATION,
    GPU_MANUFACTURER,
    HYPERVISOR,
    INSTANCE_TYPE,
    SIZE,
    Requirement,
    allows,
    listed,
)

CATEGORIES = "a c d dl f g gr h hpc i im inf is m p r t trn u vt x z".split()  # noqa: SIM905
NEWEST_GENERATION = {"a": 1, "dl": 2, "f": 2, "h": 1, "inf": 2, "trn": 2, "vt": 1, "z": 1}
"""The categories that have no third generation yet."""
LOW_NUMBERED = {*NEWEST_GENERATION, "u", "x"}
"""The categories in which a generation below 3 is still in common use."""
OLD_FAMILIES = ["c1", "d2", "g2", "i2", "m1", "m2", "p2", "t1", "t2"]
"""The families below generation 3 in all other categories."""

_ARM_ONLY = ("a", "im", "is")
_NO_ARM = ("d", "dl", "f", "gr", "h", "inf", "trn", "u", "vt", "z")
_GPU_CATEGORIES = ("g", "gr", "p")
_XEN_FAMILIES = (
    *OLD_FAMILIES,
    "c3",
    "c4",
    "f1",
    "g3",
    "g3s",
    "h1",
    "i3",
    "m3",
    "m4",
    "p3",
    "r3",
    "r4",
    "x1",
    "x1e",
)
_MAKERS = {"amd64": ["intel", "amd"], "arm64": ["aws", "nvidia"]}


class Kind(NamedTuple):
    """An instance type, a family, or a category's instances of one architecture."""

    name: str
    category: str
    labels: dict[str, list[str]]
    """The values that each label can have on such an instance."""

    def obstacles(self, requirements: list[Requirement]) -> list[str]:
        """The labels of which the requirements allow no value."""
        return [
            key
            for key, values in self.labels.items()
            if not any(allows(requirements, {key: value}) for value in values)
        ]


def asked_for(requirements: list[Requirement]) -> Iterator[Kind]:
    """The types that the requirements name, or else the families, or else the categories, or else all."""
    if names := listed(requirements, INSTANCE_TYPE) or listed(requirements, FAMILY):
        yield from map(_named, names)
        return
    for category in listed(requirements, CATEGORY) or CATEGORIES:
        generations = [str(number) for number in range(NEWEST_GENERATION.get(category, 20), 0, -1)]
        xen = {HYPERVISOR: ["xen"]} if category == "h" else {}
        if category not in _ARM_ONLY:
            yield Kind(category, category, _labels(category, generations, "amd64") | xen)
        if category not in _NO_ARM:
            yield Kind(category, category, _labels(category, generations, "arm64"))


def launchable(requirements: list[Requirement]) -> list[Kind]:
    return [kind for kind in asked_for(requirements) if not kind.obstacles(requirements)]


def allows_nvidia(requirements: list[Requirement]) -> bool:
    has_gpus = any(kind.category in _GPU_CATEGORIES for kind in launchable(requirements))
    return has_gpus and allows(requirements, {GPU_MANUFACTURER: "nvidia"})


def _named(name: str) -> Kind:
    family, _, size = name.partition(".")
    labels = {FAMILY: [family]} | ({INSTANCE_TYPE: [name], SIZE: [size]} if size else {})
    if family in _XEN_FAMILIES and size != "metal":
        labels[HYPERVISOR] = ["xen"]
    parts = re.fullmatch(r"([a-z]+)(\d+)([-a-z0-9]*)", family)
    if not parts:
        return Kind(name, "", labels)
    category, generation, options = parts.groups()
    arm = family == "a1" or options.startswith("g") or "-gb" in options  # Graviton, or NVIDIA's Grace.
    return Kind(name, category, labels | _labels(category, [generation], "arm64" if arm else "amd64"))


def _labels(category: str, generations: list[str], architecture: str) -> dict[str, list[str]]:
    return {
        CATEGORY: [category],
        GENERATION: generations,
        ARCHITECTURE: [architecture],
        CPU_MANUFACTURER: _MAKERS[architecture],
        CAPACITY_TYPE: ["on-demand", "reserved", *([] if category == "hpc" else ["spot"])],
    }
