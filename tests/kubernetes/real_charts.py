"""Finds the charts that the stack and the add-ons example pin.

HELM_CHARTS names a folder that holds each chart under its name, or is `pull` to have Helm download them.
Without it the tests that need the charts skip, even in CI, which may be unable to reach them.
"""

import os
from pathlib import Path

import pytest

from tests.kubernetes.handler import helm
from tests.support.synth import example, synthesize
from tests.templates.eks.reading import changed_template, charts


def example_template():
    return synthesize(example("addons")).templates["eks"]


def every_chart():
    return (charts(changed_template()) | charts(example_template())).values()


def find_charts(downloads):
    source = os.environ.get("HELM_CHARTS") or pytest.skip(
        "set HELM_CHARTS to a folder of charts, or to `pull`"
    )
    if source != "pull":
        return Path(source)
    for chart in every_chart():
        repository = chart["Repository"]
        address = (
            [repository] if repository.startswith("oci://") else [chart["Chart"], f"--repo={repository}"]
        )
        helm("pull", *address, f"--version={chart['Version']}", "--untar", f"--untardir={downloads}")
    return downloads
