"""Tests of which backups a recovery uses and which pruning keeps. Both depend only on the objects' keys."""

import random
from dataclasses import replace

import pytest

from etcd_agent.runtime.backup import plan
from etcd_agent.runtime.backup.pruning import HOUR_MS, Pruner
from etcd_agent.runtime.backup.v2 import Keys
from etcd_agent.runtime.vault.catalog import Segment, Snapshot, V2Dump, now_ms
from etcd_agent.runtime.vault.record import Generation, Point, Record

FIRST = Generation(number=1, began_at=0, start=1, reason="first start")
SECOND = Generation(
    number=2, began_at=0, start=1000, reason="recovery", continues=Point(generation=1, revision=20)
)
RECORD = Record(generation=2, history=(FIRST, SECOND))


class Names:
    """A fake vault that stores only the objects' keys."""

    def __init__(self, *backups):
        self.stored = {getattr(each, "key", each) for each in backups}
        self.listed_from, self.tagged = [], set()

    def tag(self, key, tags):
        assert key in self.stored
        self.tagged.add(key)

    def keys(self, prefix, after=""):
        self.listed_from.append(after or prefix)
        return [key for key in sorted(self.stored) if key.startswith(prefix) and key > after]

    def delete(self, keys):
        self.stored -= (doomed := set(keys))
        return len(doomed)


def snapshot(revision, generation=1, time_ms=0):
    return Snapshot(generation, revision, 0, time_ms)


def segment(first, last, generation=1, time_ms=0):
    return Segment(generation, last, first, time_ms)


def prune(vault, retention_seconds):
    return Pruner(vault, retention_seconds).prune(RECORD, now_ms())


def replayed(vault, revision=plan.END, generation=1, bad=()):
    chosen = plan.choose(vault, RECORD, Point(generation=generation, revision=revision), {b.key for b in bad})
    return chosen.snapshot.revision, [number for step in chosen.steps for number in step.revisions]


def test_overlapping_segments_of_two_leaders_replay_each_revision_once():
    vault = Names(snapshot(1), snapshot(5), segment(2, 7), segment(6, 9), segment(8, 8), segment(8, 12))
    assert replayed(vault) == (5, list(range(6, 13)))
    assert replayed(vault, 4) == (1, [2, 3, 4])


def test_replay_stops_at_a_gap_and_passes_over_strangers():
    vault = Names(snapshot(1), segment(2, 3), segment(5, 9), "log/000001/notes.txt", "snapshots/000001/x.db")
    assert replayed(vault) == (1, [2, 3])


def test_a_generation_with_no_snapshot_builds_on_its_parent_only_while_that_is_whole():
    tail = segment(19, 22)
    vault = Names(snapshot(17), segment(18, 18), tail, segment(1001, 1002, generation=2))
    assert replayed(vault, generation=2) == (17, [18, 19, 20, 1001, 1002])
    assert replayed(vault, generation=2, bad=[tail]) == (17, [18])
    with pytest.raises(plan.NoBackup):
        replayed(vault, generation=2, bad=[snapshot(17)])


@pytest.mark.parametrize(("id", "base_ms"), [("new", 100_000), (None, 99_900)])
def test_an_earlier_clusters_backups_are_neither_replayed_nor_counted_as_the_newest(id, base_ms):
    record = Record(generation=1, history=(FIRST.replace(id=id, began_at=100),))
    theirs = [
        snapshot(1, time_ms=5),
        segment(2, 6, time_ms=6),
        snapshot(6, time_ms=7),
        snapshot(7, time_ms=8),
    ]
    base, log = snapshot(1, time_ms=base_ms), segment(2, 4, time_ms=100_001)
    vault = Names(*theirs, base, log)
    chosen = plan.choose(vault, record, plan.newest(record))
    assert (chosen.snapshot, chosen.steps) == (base, (plan.Step(log, range(2, 5)),))
    Pruner(vault, 1).prune(record, now_ms())
    assert (list(Snapshot.listed(vault)), log.key in vault.stored) == ([base], True)


@pytest.mark.parametrize("seed", range(20))
def test_pruning_keeps_every_revision_within_the_retention_restorable(seed):
    chance, now = random.Random(seed), now_ms()
    moments = {revision: now - (500 - revision) * HOUR_MS // 20 for revision in range(1, 500)}
    taken = [1, *chance.sample(range(2, 500), 100)]
    vault = Names(
        *(snapshot(revision, time_ms=moments[revision]) for revision in taken),
        *(segment(revision, revision, time_ms=moments[revision]) for revision in range(2, 500)),
    )
    assert prune(vault, 10 * 3600) > 250
    for revision in range(301, 500, 7):
        base, rest = replayed(vault, revision)
        assert [base, *rest][-1] == revision


def test_a_cluster_that_was_down_for_a_year_keeps_two_snapshots_and_the_log_between():
    kept = [snapshot(5), segment(6, 9), snapshot(9, time_ms=now_ms())]
    vault = Names(snapshot(1), segment(2, 5), "uploads/1000000000000-old.db", *kept)
    prune(vault, 3600)
    assert vault.stored == Names(*kept).stored


def test_the_v2_keys_that_a_burst_of_changes_ended_with_are_kept():
    hour = (now_ms() // HOUR_MS - 48) * HOUR_MS
    burst = [V2Dump(1, index, hour + index) for index in (1, 2, 3)]
    vault = Names(snapshot(1), *burst, *(V2Dump(1, index, now_ms()) for index in (4, 5)))
    prune(vault, 7 * 24 * 3600)
    assert [dump.index for dump in V2Dump.listed(vault)] == [1, 3, 4, 5]


def busy_hour(*others):
    """Returns a vault with five snapshots from one hour two days ago, two from now, and `others`."""
    hour = (now_ms() // HOUR_MS - 48) * HOUR_MS
    old = [snapshot(revision, time_ms=hour + revision) for revision in (10, 20, 30, 40, 50)]
    return Names(*old, snapshot(60, time_ms=now_ms()), snapshot(70, time_ms=now_ms()), *others)


def revisions(vault):
    return [each.revision for each in Snapshot.listed(vault)]


def test_a_snapshot_that_covers_a_gap_in_the_log_is_never_thinned_out():
    vault = busy_hour(segment(11, 25), segment(29, 70))
    prune(vault, 7 * 24 * 3600)
    assert revisions(vault) == [10, 30, 50, 60, 70]
    assert replayed(vault, 45) == (30, list(range(31, 46)))


def test_nor_is_one_that_holds_other_users():
    vault = busy_hour(segment(11, 70))
    vault.stored = {replace(each, auth=int(each.revision >= 40)).key for each in Snapshot.listed(vault)} | {
        segment(11, 70).key
    }
    prune(vault, 7 * 24 * 3600)
    assert revisions(vault) == [10, 40, 50, 60, 70]


def test_a_later_run_lists_neither_the_deleted_log_nor_what_was_settled():
    dumps = [V2Dump(1, index, now_ms()) for index in (8, 9)]
    vault = busy_hour(segment(11, 25), segment(29, 70), *dumps)
    pruner = Pruner(vault, 7 * 24 * 3600)
    pruner.prune(RECORD, now_ms())
    vault.listed_from.clear()
    pruner.prune(RECORD, now_ms())
    assert vault.listed_from == ["snapshots/", f"log/000001/{10:019}", "uploads/", f"v2/000001/{9:019}"]


def test_the_snapshot_of_a_withdrawn_restore_never_counts_as_one_to_keep():
    third = SECOND.replace(number=3, start=2000)
    kept = [snapshot(5), snapshot(2000, generation=3, time_ms=now_ms())]
    vault = Names(snapshot(1000, generation=2), *kept)
    Pruner(vault, 3600).prune(Record(generation=3, history=(FIRST, third)), now_ms())
    assert vault.stored == Names(*kept).stored


def test_with_a_replica_each_pruned_snapshot_is_tagged_first():
    vault = busy_hour(segment(11, 70))
    before = set(vault.stored)
    Pruner(vault, 7 * 24 * 3600, replicated=True).prune(RECORD, now_ms())
    assert len(vault.tagged) == 3
    assert vault.tagged == before - vault.stored


def test_v2_keys_of_one_index_must_have_the_same_values():
    def keys(index, value, ttl):
        return Keys(
            index=index,
            nodes=[{"key": "/a", "dir": True, "nodes": [{"key": "/a/b", "value": value, "ttl": ttl}]}],
        )

    assert keys(5, "x", 9).contradicts(keys(5, "y", 9))
    assert not keys(5, "x", 9).contradicts(keys(5, "x", 8))
    assert not keys(5, "x", 9).contradicts(keys(6, "y", 9))
