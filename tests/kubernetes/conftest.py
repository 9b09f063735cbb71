import pytest

from tests.kubernetes.real_charts import find_charts


@pytest.fixture(scope="session")
def chart_folder(tmp_path_factory):
    return find_charts(tmp_path_factory.mktemp("charts"))
