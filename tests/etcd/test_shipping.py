"""Tests that the change log keeps up with mass deletions, large values and compactions."""

import os

import pytest

from etcd_agent.runtime.etcd.api import pb
from etcd_agent.runtime.etcd.client import REPLY_BYTES

pytestmark = pytest.mark.drill


def recovered(bed):
    bed.lose_all()
    # Delete the later snapshots, so that the recovery needs the whole change log.
    for each in bed.snapshots()[1:]:
        bed.purge(each.key)
    with bed.settle().client() as client:
        return client.items()


@pytest.mark.parametrize(
    ("count", "key_bytes"), [(50_000, 10), (20_000, REPLY_BYTES // 19_000)], ids=["in one reply", "in none"]
)
def test_one_revision_of_very_many_deletions_is_shipped_and_replayed(new_bed, count, key_bytes):
    bed = new_bed(members=1).start(writing=False)
    with bed.client() as client:
        client.put_all((b"k/%d" % number).ljust(key_bytes) for number in range(count))
        bed.shipped()
        client.delete(b"k/")
        client.put(b"after", b"1")
        before = client.items()
    bed.shipped()
    assert not bed.lines("change log interrupted")
    assert recovered(bed) == before


@pytest.mark.parametrize("replies", [1.5, 5])
def test_a_backlog_of_large_values_is_shipped_whole(new_bed, replies):
    bed = new_bed(members=1).start(writing=False)
    bed.gateway.faults["s3"] = "failing"
    with bed.client() as client:
        client.put(b"first", b"1")
        bed.until(lambda: any("shipping" in line["task"] for line in bed.lines("failed")), "a failed upload")
        for number in range(int(replies * REPLY_BYTES / 1_000_000)):
            client.put(b"%d" % (number % 3), os.urandom(1_000_000))
        before = client.items()
    bed.gateway.faults.clear()
    bed.shipped()
    assert recovered(bed) == before


def test_compacting_to_the_head_again_and_again_needs_no_snapshot(new_bed):
    bed = new_bed(members=1).start()
    bed.shipped()
    with bed.client() as client:
        for _ in range(12):
            bed.more_writes(5)
            client.kv.Compact(pb.CompactionRequest(revision=client.status().header.revision))
    bed.shipped()
    assert len(bed.snapshots()) == 1


def test_a_log_that_cannot_be_shipped_does_not_hold_up_the_last_members_disk(new_bed):
    bed = new_bed(members=1).start()
    (task,) = bed.tasks
    bed.gateway.faults["s3"] = "hanging"
    bed.more_writes(20)
    with bed.scheduler.lock:
        bed.scheduler.launching = False
        task.terminate()
    bed.until(lambda: task.lines("etcd exited"), "etcd to stop")
    bed.gateway.faults.clear()
    bed.until(lambda: task.state == "STOPPED", "the task to stop")
    bed.verify(generations=2)
    assert [line["may_have_lost_writes"] for line in bed.lines("recovered")] == [False]
