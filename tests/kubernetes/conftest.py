"""Fixtures that the Kubernetes tests share."""

import pytest

from tests.kubernetes.control_plane import control_plane
from tests.kubernetes.real_charts import find_charts


@pytest.fixture(scope="session")
def chart_folder(tmp_path_factory):
    """Returns the folder that holds the real Helm charts. Skips the test unless HELM_CHARTS is set."""
    return find_charts(tmp_path_factory.mktemp("charts"))


@pytest.fixture(scope="module")
def plane(tmp_path_factory):
    """Runs an API server without controllers, which the tests of one module share."""
    with control_plane(tmp_path_factory.mktemp("plane")) as plane:
        yield plane
