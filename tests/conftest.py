import os

import pytest

os.environ.update(
    AWS_EC2_METADATA_DISABLED="true",
    CDK_DISABLE_CLI_TELEMETRY="true",
    # Tests fork only to exec. While other threads use gRPC, its fork handlers can crash the child first.
    GRPC_ENABLE_FORK_SUPPORT="0",
)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A file's tests share servers and synths, and so a worker. Drills with a bed of their own need not."""
    for item in items:
        shares = item.path.parent.name != "etcd" or "shared_bed" in item.fixturenames
        if shares and not item.get_closest_marker("xdist_group"):
            item.add_marker(pytest.mark.xdist_group(f"{item.path.parent.name}-{item.path.stem}"))
    # The soak is the longest test. If it began late, the other workers would have to wait for it.
    items.sort(key=lambda item: not item.get_closest_marker("soak"))
