"""Tests that released agents and the checkout's agent can share a cluster.

Each archive in releases/ was made with `git archive <commit>:etcd_agent/runtime`.
"""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from etcd_agent.runtime.vault.status import read_status
from tests.etcd.bed.image import RELEASES

# The released agent makes this call before it first fills a secret. The bed uses the checkout's stack, whose
# task role does not allow the call.
OLD_GRANT = {"Effect": "Allow", "Action": "secretsmanager:ListSecretVersionIds", "Resource": "*"}


pytestmark = [
    pytest.mark.drill,
    pytest.mark.parametrize(
        "release", sorted(RELEASES.iterdir()), ids=lambda path: path.name.partition(".")[0]
    ),
]


def started(bed, **options):
    iam, policy = bed.aws.client("iam"), {"RoleName": bed.stack.name, "PolicyName": "released"}
    iam.put_role_policy(
        **policy, PolicyDocument=json.dumps({"Version": "2012-10-17", "Statement": [OLD_GRANT]})
    )
    bed.start(**options)
    iam.delete_role_policy(**policy)
    return bed


def test_a_released_agent_never_restores_a_past_holders_lock_unasked(new_bed, release):
    bed = started(new_bed(release=release, members=1), writing=False)
    with bed.client() as client:
        revision = client.put(b"lock", b"past", lease=client.grant(600)).revision
        client.put(b"lock", b"present", lease=client.grant(600))
    bed.until(lambda: read_status(bed.vault), "its report")
    asked = ("restore", "--yes", "--revision", revision)
    for scope in ([], ["--prefix", "lock"]):
        assert "deploy this one first" in bed.command(*asked, *scope, status=2)

    # While the cluster is down, the command cannot tell which release the next task will run, so it makes the
    # request. The released agent must then refuse it.
    bed.stop_all()
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(bed.command, *asked, status=2)
        bed.until(lambda: bed.record.restore or waiting.done(), "the request")
        bed.scheduler.launching = True
        assert "the restore failed" in waiting.result()
    with bed.settle().client() as client:
        assert client.read() == {b"lock": b"present"}


def test_a_deployment_from_a_released_agent_and_back_loses_no_write(new_bed, release):
    bed = started(new_bed(release=release))
    bed.deploy(release=None).verify()
    bed.deploy(release=release).verify()

    # The checkout's agents must also recover from the backups that both versions have stored.
    shipped = bed.shipped()
    bed.lose_all()
    bed.begin_deployment(release=None)
    bed.verify(may_lose=lambda write: write.acknowledged > shipped, generations=2)
