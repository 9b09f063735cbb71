import json
import uuid
from typing import NamedTuple

import pytest

from platform_app.cli.arguments import parser
from platform_app.cli.vault.cluster import Cluster
from tests.etcd.bed.cluster import Session
from tests.etcd.past.story import Story


class Printed(NamedTuple):
    out: bytes
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture(scope="session")
def session(enforcing_aws):
    return Session(enforcing_aws.url)


@pytest.fixture
def cluster(enforcing_aws, session):
    s3, name = enforcing_aws.client("s3"), uuid.uuid4().hex
    s3.create_bucket(Bucket=name)
    return Cluster.of_vault(session, name)


@pytest.fixture
def story(cluster, tmp_path):
    return Story(cluster.vault, tmp_path)


@pytest.fixture
def run(cluster, capsysbinary):
    """Returns a function that runs a command in this process, which is a second faster than a subprocess."""

    def run(*words):
        capsysbinary.readouterr()
        arguments = parser().parse_args([str(word) for word in words])
        assert arguments.run(cluster, arguments) == 0
        out, err = capsysbinary.readouterr()
        return Printed(out, err.decode())

    return run
