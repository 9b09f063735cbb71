"""Tests of the parts of a restore that need no etcd."""

from etcd_agent.runtime.backup import changes, leased, v2
from etcd_agent.runtime.etcd.api import pb
from etcd_agent.runtime.vault.record import Entry, Point, Record, Saved
from etcd_agent.runtime.vault.status import Limits


def test_a_transaction_is_cut_at_whichever_of_etcds_limits_comes_first():
    def sizes(*values):
        puts = [pb.Event(kv=pb.KeyValue(key=b"k", value=bytes(size))) for size in values]
        return [len(batch) for batch in changes.batches(puts, limits)]

    limits = Limits(transaction_operations=3, request_bytes=1000, room_bytes=0)
    assert sizes(1, 1, 1) == [3]
    assert sizes(1, 1, 1, 1) == [3, 1]
    assert sizes(400, 400, 400, 900, 1) == [2, 1, 1, 1]


def test_v2_keys_with_a_ttl_then_or_now_keep_their_present_state():
    def key(path, value, **fields):
        return {"key": path, "value": value, **fields}

    def folder(path, *nodes, **fields):
        return {"key": path, "dir": True, **({"nodes": list(nodes)} if nodes else {}), **fields}

    ttl = {"ttl": 5, "expiration": "2027-01-31T09:30:00Z"}
    past = [
        folder("/a", key("/a/data", "then"), key("/a/lock", "old", **ttl), key("/a/released", "old", **ttl)),
        folder("/empty"),
        folder("/session", key("/session/key", "old"), **ttl),
    ]
    present = [
        folder("/a", key("/a/added", "now"), key("/a/data", "now"), key("/a/lock", "new", **ttl)),
        folder("/later", key("/later/data", "now"), key("/later/lock", "new", **ttl)),
        folder("/unleased", key("/unleased/data", "now")),
    ]
    restored = list(leased.keep_present_v2(past, present))
    assert restored == [
        folder("/a", key("/a/data", "then"), key("/a/lock", "new", **ttl)),
        folder("/empty"),
        folder("/later", key("/later/lock", "new", **ttl)),
    ]
    assert v2.count_differences(restored, present) == 4


def test_a_generation_is_sealed_only_once_every_voter_that_a_saved_member_knew_has_saved():
    def sealed(*disks):
        entry = Entry(name="", ref="", zone="", version="", entered_at=0)
        record = Record(generation=1, members=dict.fromkeys("abcd", entry))
        for address, revision, voters in disks:
            record = record.with_saved(address, 1, Saved(revision=revision, voters=tuple(voters)))
        return record.sealed

    assert sealed(("a", 7, "a")) == Point(generation=1, revision=7)
    assert sealed(("a", 7, "abc"), ("b", 9, "abc"), ("c", 8, "abc")) == Point(generation=1, revision=9)
    assert sealed(("a", 7, "abc"), ("b", 9, "abc")) is None
    assert sealed(("b", 9, "abcd"), ("a", 7, "abc"), ("c", 8, "abc")) is None
