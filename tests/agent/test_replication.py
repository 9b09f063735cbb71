"""Tests of how the leader handles S3's replication statuses, which the S3 emulator cannot produce."""

import time
from types import SimpleNamespace

import pytest

from etcd_agent.runtime.duties.replication import LATE_SECONDS, ReplicaChecker
from etcd_agent.runtime.vault.catalog import Listed, Segment, Snapshot
from etcd_agent.runtime.vault.objects import Head, Missing, Version
from etcd_agent.runtime.vault.record import Generation

SNAPSHOT, LOG = Snapshot(1, 5, 0, 0), [Segment(1, last, last, 0) for last in (6, 7, 8)]


class Statuses(Listed):
    """A fake vault whose objects are replicated, except the keys that `waiting` maps to a status and age."""

    def __init__(self, waiting):
        super().__init__(each.key for each in (SNAPSHOT, *LOG))
        self.waiting, self.stored_again = waiting, []

    def get(self, key):
        raise Missing(key)

    def head(self, key):
        status, age = self.waiting.get(key, ("COMPLETED", 0))
        return Head(Version("1", "1"), time.time() - age, status, {}, 0)

    def store_again(self, key, _):
        self.stored_again.append(key)
        self.waiting[key] = "PENDING", 0


def checked(vault):
    snapshotter = SimpleNamespace(newest=SNAPSHOT, stored_again=lambda key: None)
    replication = ReplicaChecker(vault, Generation(number=1, began_at=0, start=1, reason=""), snapshotter)
    replication.check()
    return replication


@pytest.mark.parametrize(("age", "late"), [(LATE_SECONDS - 60, False), (LATE_SECONDS + 1, True)])
def test_a_copy_that_is_under_way_is_waited_for_and_reported_once_it_is_late(age, late):
    replication = checked(vault := Statuses({LOG[1].key: ("PENDING", age)}))
    assert (replication.revision, vault.stored_again) == (6, [])
    assert (LOG[1].key in (replication.problem or "")) == late


@pytest.mark.parametrize("status", ["FAILED", None])
def test_what_failed_or_predates_the_replica_is_a_problem_until_its_second_copy_has_arrived(status):
    replication = checked(vault := Statuses({SNAPSHOT.key: (status, 0)}))
    for vault.waiting[SNAPSHOT.key] in (("PENDING", 0), ("FAILED", 0)):
        replication.check()
        assert SNAPSHOT.key in replication.problem
    assert vault.stored_again == [SNAPSHOT.key]
    vault.waiting.clear()
    replication.check()
    assert (replication.problem, replication.revision) == (None, 8)
