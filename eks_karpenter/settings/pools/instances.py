"""Works out which EC2 instances a pool could launch, from the names of the instance types alone.

Synth does not know which instance types exist, where they are offered, or their memory, disks and GPUs.
"""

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
"""The newest generation of each instance category that has no third generation yet."""
LOW_NUMBERED = {*NEWEST_GENERATION, "u", "x"}
"""The instance categories in which a generation below 3 is still in common use."""
OLD_FAMILIES = ["c1", "d2", "g2", "i2", "m1", "m2", "p2", "t1", "t2"]
"""The instance families below generation 3 in the categories outside `LOW_NUMBERED`."""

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
_ANY_GENERATION = 20
"""A generation above every real one, for the categories that `NEWEST_GENERATION` does not list."""
_CPU_MANUFACTURERS = {"amd64": ["intel", "amd"], "arm64": ["aws", "nvidia"]}


class Kind(NamedTuple):
    """A group of instances: one instance type, one family, or one category on one architecture."""

    name: str
    category: str
    labels: dict[str, list[str]]
    """The values that each node label can have on an instance of this kind."""

    def obstacles(self, requirements: list[Requirement]) -> list[str]:
        """Returns the labels that rule this kind out, because the requirements allow none of their values."""
        return [
            key
            for key, values in self.labels.items()
            if not any(allows(requirements, {key: value}) for value in values)
        ]


def asked_for(requirements: list[Requirement]) -> Iterator[Kind]:
    """Yields the kinds of instance that the requirements name, whether or not they could be launched.

    Those are the listed instance types, or else the listed families, or else the listed categories, or else
    all categories.
    """
    if names := listed(requirements, INSTANCE_TYPE) or listed(requirements, FAMILY):
        yield from map(_named, names)
        return
    for category in listed(requirements, CATEGORY) or CATEGORIES:
        newest = NEWEST_GENERATION.get(category, _ANY_GENERATION)
        generations = [str(number) for number in range(newest, 0, -1)]
        # The only family in category h is h1, which runs on Xen.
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
    """Returns the kind for an instance type such as m5.large, or for a family such as m5."""
    family, _, size = name.partition(".")
    labels = {FAMILY: [family]} | ({INSTANCE_TYPE: [name], SIZE: [size]} if size else {})
    if family in _XEN_FAMILIES and size != "metal":
        labels[HYPERVISOR] = ["xen"]
    parts = re.fullmatch(r"([a-z]+)(\d+)([-a-z0-9]*)", family)
    if not parts:
        return Kind(name, "", labels)
    category, generation, options = parts.groups()
    # A g after the generation means Graviton, as in m7g. -gb means NVIDIA's Grace CPU, as in p6e-gb200.
    arm = family == "a1" or options.startswith("g") or "-gb" in options
    return Kind(name, category, labels | _labels(category, [generation], "arm64" if arm else "amd64"))


def _labels(category: str, generations: list[str], architecture: str) -> dict[str, list[str]]:
    return {
        CATEGORY: [category],
        GENERATION: generations,
        ARCHITECTURE: [architecture],
        CPU_MANUFACTURER: _CPU_MANUFACTURERS[architecture],
        # EC2 does not offer hpc instances as Spot.
        CAPACITY_TYPE: ["on-demand", "reserved", *([] if category == "hpc" else ["spot"])],
    }
