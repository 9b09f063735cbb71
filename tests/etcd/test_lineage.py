"""Tests which generations are inferred from a vault's record and backups, using hand-made objects."""

import uuid

import pytest

from etcd_agent.runtime.backup import plan, traces
from etcd_agent.runtime.names import RECORD_KEY
from etcd_agent.runtime.vault.bucket import Vault
from etcd_agent.runtime.vault.catalog import Segment, Snapshot
from etcd_agent.runtime.vault.record import Generation, Record
from platform_app.cli.vault.lineage import completed
from tests.etcd.bed.cluster import Session
from tests.support import command

FIRST = Generation(number=1, began_at=1, start=1, reason="first start")


@pytest.fixture
def vault(enforcing_aws):
    s3, name = enforcing_aws.client("s3"), uuid.uuid4().hex
    s3.create_bucket(Bucket=name)
    s3.put_bucket_versioning(Bucket=name, VersioningConfiguration={"Status": "Enabled"})
    return Vault(Session(enforcing_aws.url), name)


def store(vault, *backups):
    for each in backups:
        vault.put(each.key, b"")


def recorded(vault, generation=1):
    return vault.write(vault.read(), Record(generation=generation, history=(FIRST,)))


def reaches(vault, record):
    whole = completed(vault, record)
    point = plan.choose(vault, whole, plan.newest(whole)).reaches
    return point.generation, point.revision


def test_the_log_that_was_shipped_while_the_first_snapshot_was_taken_counts(vault):
    store(vault, Segment(2, 110, 101, 5000), Snapshot(2, 100, 0, 6000), Segment(2, 120, 111, 7000))
    assert reaches(vault, recorded(vault)) == (2, 120)


def test_a_claimed_generation_is_missed_only_if_it_served(vault):
    record = recorded(vault, generation=2)
    store(vault, Snapshot(1, 1, 0, 1000), Snapshot(2, 100, 0, 5000))
    assert reaches(vault, record) == (1, 1)
    store(vault, Segment(2, 105, 101, 6000))
    assert reaches(vault, record) == (2, 105)


def test_another_clusters_snapshot_only_takes_its_number_out_of_use(vault, enforcing_aws):
    record, stray = recorded(vault), Snapshot(7, 100, 0, 5000)
    enforcing_aws.client("s3").put_object(Bucket=vault.bucket, Key=stray.key, Metadata={"vault": "another"})
    unlisted = traces.Unlisted(vault, record)
    assert (unlisted.missed(), unlisted.next_generation) == ([], 8)


def test_repair_lists_a_generation_that_has_only_a_log_and_invents_no_later_one(vault, enforcing_aws):
    store(vault, Segment(3, 105, 101, 6000))
    command.run(enforcing_aws, "repair", "--vault", vault.bucket, "--yes")
    record = vault.read().record
    assert (record.generation, record.history[-1].start, record.paused) == (3, 100, True)


def test_a_recovery_brings_back_the_newest_snapshot_for_its_users(vault):
    record, (old, *newer) = recorded(vault), [Snapshot(1, 5, auth, 2000 + auth) for auth in (1, 2, 3)]
    store(vault, old, *newer)
    vault.delete(each.key for each in newer)
    assert traces.bring_back(vault, record, Snapshot, old.key) == [newer[-1].key]
    assert list(Snapshot.listed(vault)) == [old, newer[-1]]


def test_a_revocation_outlasts_any_old_record_however_often_it_is_put_back(vault, enforcing_aws):
    old = recorded(vault).model_dump_json().encode()
    anew = (FIRST.replace(began_at=2),)  # `repair` can give a generation a new start time like this.
    revoked = vault.update(lambda now: now.replace(history=anew).with_revoked({"leaky"}))
    for _ in range(12):
        vault.put(RECORD_KEY, old)
    assert Vault(Session(enforcing_aws.url), vault.bucket).search().record == revoked
