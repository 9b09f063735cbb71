"""Fixtures that create test beds. tests/etcd/bed/__init__.py explains how to write a drill with them."""

import contextlib
import functools

import pytest

from tests.etcd.bed.cluster import Bed
from tests.etcd.bed.network import Loopback, Vpc, ip
from tests.support import namespaces
from tests.support.aws import emulator
from tests.support.namespaces import inside
from tests.support.tools import etcd_with_v2


@pytest.fixture(scope="session")
def namespace():
    """Yields the network namespace in which the tests run, or None without root.

    The whole session shares one namespace, because gRPC's threads stay in the one where they started.
    """
    try:
        created = namespaces.create()
    except PermissionError:
        yield None
        return
    with created:
        with namespaces.entered(created):
            ip("link set lo up")
        yield created


@pytest.fixture(autouse=True)
def isolated(namespace):
    with inside(namespace):
        yield


@pytest.fixture(scope="session")
def enforcing_aws(namespace, tmp_path_factory):
    """Yields an AWS emulator that enforces IAM policies."""
    with contextlib.ExitStack() as stack:
        with inside(namespace):
            aws = stack.enter_context(emulator(tmp_path_factory.mktemp("aws"), AUTH="true"))
        yield aws


@contextlib.contextmanager
def bed_maker(namespace, aws, tmp_path_factory):
    with contextlib.ExitStack() as beds:

        def make(environment=None, **deployment):
            folder = tmp_path_factory.mktemp("bed")
            network = beds.enter_context(contextlib.closing(Vpc(folder) if namespace else Loopback()))
            bed = Bed(aws, folder, network, environment or {}, **deployment)
            return beds.enter_context(contextlib.closing(bed))

        yield make


@pytest.fixture
def new_bed(isolated, namespace, enforcing_aws, tmp_path_factory):
    """Yields a function that creates a `Bed`. Call the bed's `start` to run its tasks.

    The function takes keys of the `etcd` settings, as in `new_bed(members=1)`. Its `environment` sets the
    agents' variables directly, for intervals and sizes that no setting can make small enough for a test.
    """
    with bed_maker(namespace, enforcing_aws, tmp_path_factory) as make:
        yield make


@pytest.fixture
def new_v2_bed(new_bed):
    """Returns a function like `new_bed`, whose clusters run etcd 3.5 with the v2 API, as Contiv's does."""
    return functools.partial(new_bed, environment={"AGENT_V2": "true"}, etcd_bin=etcd_with_v2())


@pytest.fixture
def bed(new_bed):
    """Returns a running cluster of three voters, with clients writing in the background."""
    return new_bed().start()


@pytest.fixture(scope="module")
def module_bed(namespace, enforcing_aws, tmp_path_factory):
    with inside(namespace), bed_maker(namespace, enforcing_aws, tmp_path_factory) as make:
        yield make().start()


@pytest.fixture
def shared_bed(module_bed):
    """Returns a cluster like `bed`, which all tests in the file share to save CPU.

    Use it only in drills that cause no recovery and make no task unhealthy.
    """
    bed = module_bed
    bed.gateway.faults = {}
    bed.settle()
    bed.until(lambda: set(bed.record.members) == {task.address for task in bed.tasks}, "a tidy record")
    return bed
