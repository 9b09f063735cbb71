"""Finds the real Helm charts that the EKS stack and the add-ons example pin.

Set HELM_CHARTS to a folder that holds each chart under its name, or to `pull` to have Helm download them. If
the variable is unset, the tests that need the charts skip. They skip even in CI, which may be unable to reach
the charts' repositories.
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
    """Returns the properties of each chart in the EKS stack and in the add-ons example."""
    return (charts(changed_template()) | charts(example_template())).values()


def find_charts(downloads):
    """Returns the folder of the charts. With HELM_CHARTS=pull, it first pulls them into `downloads`."""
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
