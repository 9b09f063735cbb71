"""Tests that the package's version is the newest version in the changelog."""

import re
import tomllib

from packaging.version import Version

from tests.support.tools import ROOT


def test_the_changelog_begins_with_the_packages_version_and_goes_back_from_there():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    headings = re.findall(r"^## (\S+)", (ROOT / "CHANGELOG.md").read_text(), re.MULTILINE)
    assert headings[0] == version
    assert headings == sorted(set(headings), key=Version, reverse=True)
