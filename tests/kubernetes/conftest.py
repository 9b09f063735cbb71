import pytest

from tests.kubernetes.control_plane import control_plane
from tests.kubernetes.real_charts import find_charts


@pytest.fixture(scope="session")
def chart_folder(tmp_path_factory):
    return find_charts(tmp_path_factory.mktemp("charts"))


@pytest.fixture(scope="module")
def plane(tmp_path_factory):
    """An API server with no controllers."""
    with control_plane(tmp_path_factory.mktemp("plane")) as plane:
        yield plane
