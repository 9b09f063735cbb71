"""Tests that requirements.txt pins what pyproject.toml declares, and that the images use the same pins."""

import re
import tomllib
from importlib import metadata

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.support.tools import ROOT

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]


def pins(path):
    lines = [line for line in (ROOT / path).read_text().splitlines() if line and not line.startswith("#")]
    requirements = [Requirement(line) for line in lines]
    assert all(re.fullmatch(r"==[\w.]+", str(each.specifier)) for each in requirements)
    return {
        canonicalize_name(each.name): str(each.specifier).removeprefix("==")
        for each in requirements
        if not each.marker or each.marker.evaluate()
    }


def needed(requirements, pinned):
    """Returns the names of the required packages and of all their dependencies.

    Asserts that `pinned` gives each of them a version that satisfies the requirement.
    """
    seen, queue = set(), [Requirement(text) for text in requirements]
    while queue:
        wanted = queue.pop()
        name = canonicalize_name(wanted.name)
        assert name in pinned and pinned[name] in wanted.specifier, f"{wanted} is not pinned: run `make pins`"
        for extra in {"", *wanted.extras}:
            if (name, extra) not in seen:
                seen.add((name, extra))
                inner = map(Requirement, metadata.requires(name) or ())
                queue += [each for each in inner if not each.marker or each.marker.evaluate({"extra": extra})]
    return {name for name, _ in seen}


def test_requirements_pin_exactly_what_the_project_declares():
    pinned = pins("requirements.txt")
    assert needed(PROJECT["dependencies"] + PROJECT["optional-dependencies"]["dev"], pinned) == set(pinned)


@pytest.mark.parametrize("folder", ["etcd_agent/runtime", "etcd_agent/credentials", "contiv_etcd/proxy"])
def test_an_image_pins_all_it_installs_to_the_versions_that_are_tested(folder):
    image = pins(f"{folder}/requirements.txt")
    assert needed(image, image) == set(image)
    assert image.items() <= pins("requirements.txt").items()
