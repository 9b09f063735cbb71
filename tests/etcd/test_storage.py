"""Tests that the agent reads and writes etcd's database files as etcd itself does."""

import json
import random
import subprocess

import pytest

from etcd_agent.runtime.backup import keyspace, snapshot
from etcd_agent.runtime.errors import Corrupt
from etcd_agent.runtime.etcd.api import pb
from etcd_agent.runtime.etcd.storage.database import Database
from platform_app.cli.commands.restore.snapshot_file import as_snapshot
from tests.etcd.bed.bare import Bare
from tests.support.tools import tool


def put(key, revision, value=b"", **fields):
    fields = {"create_revision": revision, "version": 1} | fields
    return pb.Event(kv=pb.KeyValue(key=key, value=value, mod_revision=revision, **fields))


def appended(source, target, *events, granted=None):
    target.write_bytes(source.read_bytes())
    with Database(target, writable=True) as database:
        database.append(events)
        database.commit(granted or {})
    snapshot.append_checksum(target)
    return target


@pytest.fixture
def saved(tmp_path):
    """Returns the path of a snapshot at revision 4, which has a lease and a B+tree of several levels."""
    with Bare(tmp_path / "source") as bare, bare.start_all().client() as client:
        client.put_all((b"old/%d" % number for number in range(256)), bytes(3000))
        client.put(b"held", b"1", lease=client.grant(600))
        bare.etcdctl("snapshot", "save", tmp_path / "saved.db")
    return tmp_path / "saved.db"


def test_etcd_serves_changes_and_compacts_what_was_appended(saved, tmp_path):
    chance, revision, events = random.Random(0), 4, []
    # The small batches fill the tree's last pages in many different ways. The large one adds levels to the
    # tree.
    for count in [*range(1, 60), 30_000]:
        sizes = chance.choices([0, 100, 2100, 70_000], [300, 300, 30, 1], k=count)
        batch = [put(b"new/%09d" % (revision + n), revision + n, bytes(s)) for n, s in enumerate(sizes, 1)]
        appended(saved, saved, *batch)
        revision, events = revision + count, events + batch
    appended(saved, saved, put(b"signed", revision + 1, lease=-5), granted={-5: 700})
    status = subprocess.check_output([tool("etcdutl"), "snapshot", "status", saved, "--write-out=json"])
    assert json.loads(status)["revision"] == revision + 1
    with Database(saved) as database:
        database.check()
        assert list(database.events(1000))[:-1] == events[995:]

    with Bare(tmp_path / "target") as bare, bare.restore(saved).client() as client:
        assert client.items(b"new/") == [each.kv for each in events]
        assert (client.ttl(-5), client.ttl(client.items(b"held")[0].lease)) == (700, 600)
        client.leases.LeaseRevoke(pb.LeaseRevokeRequest(ID=-5))
        client.delete(b"new/")
        client.delete(b"old/")
        client.kv.Compact(pb.CompactionRequest(revision=client.put(b"held", b"2").revision, physical=True))
        assert [(each.key, each.version, each.create_revision) for each in client.items()] == [
            (b"held", 2, 4)
        ]


def test_a_damaged_page_is_reported_as_damage_and_nothing_else(saved):
    chance, sound, found = random.Random(0), saved.read_bytes(), 0
    for _ in range(300):
        damaged = bytearray(sound)
        at = 4096 * chance.randrange(len(sound) // 4096) + chance.randrange(48)
        damaged[at : at + 8] = chance.randbytes(8)
        saved.write_bytes(damaged)
        try:
            with Database(saved) as database:
                database.check()
        except Corrupt:
            found += 1
    assert found > 100  # Other damage lands in values and free pages, where the check cannot see it.


def test_keyspaces_differ_by_any_field_of_a_key_and_not_by_their_history(saved, tmp_path):
    def summary(*events, granted=None):
        return keyspace.summarize(appended(saved, tmp_path / "other.db", *events, granted=granted))

    gone = pb.Event(type=pb.Event.DELETE, kv=pb.KeyValue(key=b"gone", mod_revision=6))
    plain = summary(put(b"a", 6))
    assert summary(put(b"gone", 5), gone, put(b"a", 6)) == plain
    assert plain.keys == 258
    others = [
        summary(put(b"a", 6, **field)) for field in ({"value": b"1"}, {"version": 2}, {"create_revision": 5})
    ]
    others += [summary(put(b"a", 6, lease=1), granted=granted) for granted in ({}, {1: 60})]
    assert len({plain, *others}) == 6


def test_a_copy_without_history_has_the_same_keys_and_leases(saved, tmp_path):
    sound = saved.read_bytes()
    (folder := tmp_path / "copy").mkdir()
    # The copy is one revision ahead, because dropping the history bumps the revision and marks it compacted.
    assert keyspace.summarize(as_snapshot(saved, folder)) == keyspace.summarize(saved)._replace(revision=5)
    assert saved.read_bytes() == sound
