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
    """One for the whole session, because gRPC's threads stay where they began. None without root."""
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
    """Takes etcd's settings, and in `environment` what no setting can make short enough for a test."""
    with bed_maker(namespace, enforcing_aws, tmp_path_factory) as make:
        yield make


@pytest.fixture
def new_v2_bed(new_bed):
    return functools.partial(new_bed, environment={"AGENT_V2": "true"}, etcd_bin=etcd_with_v2())


@pytest.fixture
def bed(new_bed):
    """Three voters, with clients writing."""
    return new_bed().start()


@pytest.fixture(scope="module")
def module_bed(namespace, enforcing_aws, tmp_path_factory):
    with inside(namespace), bed_maker(namespace, enforcing_aws, tmp_path_factory) as make:
        yield make().start()


@pytest.fixture
def shared_bed(module_bed):
    """Like `bed`, but one for the whole file. For drills that cause no recovery and no unhealthy task."""
    bed = module_bed
    bed.gateway.faults = {}
    bed.settle()
    bed.until(lambda: set(bed.record.members) == {task.address for task in bed.tasks}, "a tidy record")
    return bed
