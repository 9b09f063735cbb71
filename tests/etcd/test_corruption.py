"""Changes bytes in a running member's database file, and tests what follows etcd's corruption alarm."""

import json
import os
import re
import subprocess

import pytest

from etcd_agent.runtime.etcd.api import pb
from tests.support.tools import tool

pytestmark = pytest.mark.drill
KEY, VALUE = b"precious", b"a value that must never change"


@pytest.fixture
def bed(new_bed):
    """Returns a cluster whose etcd compares the members' compaction hashes every second, not every minute."""
    old = "Version: 3.5" in subprocess.check_output([tool("etcd"), "--version"], text=True)
    bed = new_bed(environment={f"ETCD_{'EXPERIMENTAL_' * old}COMPACT_HASH_CHECK_TIME": "1s"}).start()
    with bed.client() as client:
        client.put(KEY, VALUE)
    bed.shipped()
    bed.until(lambda: len(status(bed)["members"]) == 3, "a report of all three")
    return bed


def status(bed):
    return json.loads(bed.command("status", "--json", status=None))


def value_at(bed, task):
    with bed.client(task) as client:
        return client.read(KEY)[KEY]


def corrupt(bed, task, first_byte=b"X"):
    def changed():
        (path,) = task.volume.glob("members/*/data/member/snap/db")
        with path.open("r+b") as file:
            for found in re.finditer(VALUE, file.read()):
                os.pwrite(file.fileno(), first_byte, found.start())
        return value_at(bed, task) == first_byte + VALUE[1:]

    bed.until(changed, "the member to serve the wrong value")


def compact(bed):
    with bed.client() as client:
        client.kv.Compact(pb.CompactionRequest(revision=client.status().header.revision), timeout=20)


def test_a_corrupt_follower_and_then_a_corrupt_leader_are_replaced_and_no_write_is_lost(bed):
    tasks, victims = bed.tasks, []

    def heal():
        compact(bed)
        bed.until(lambda: len(bed.lines("alarm cleared")) >= len(victims), "the alarm to clear")
        bed.verify()
        removed = sorted(bed.lines("corrupt member removed"), key=lambda line: line["time"])
        assert [line["member"] for line in removed] == [task.address for task in victims]

    # Corrupt only a follower's history. The key is overwritten afterwards, so all members have the same
    # current values when the alarm is raised.
    victims.append(bed.followers()[0])
    corrupt(bed, victims[-1])
    with bed.client() as client:
        client.put(KEY, VALUE)
    heal()
    bed.until(lambda: not status(bed)["agents"], "every agent to serve")

    victims.append(leader := bed.leader())
    corrupt(bed, leader)
    tainted = bed.take_snapshot()
    heal()
    assert leader.lines("corrupt leader handing over")
    assert bed.tasks == tasks
    assert [value_at(bed, task) for task in tasks] == [VALUE] * 3

    bed.until(lambda: bed.snapshots()[-1] > tainted, "a sound snapshot")
    assert VALUE in bed.vault.get(bed.snapshots()[-1].key)
    assert VALUE not in bed.vault.get(tainted.key)


def test_when_several_differ_nothing_is_discarded_and_the_runbooks_restore_cures_it(bed):
    for task, byte in zip(bed.followers(), (b"X", b"Y"), strict=True):
        corrupt(bed, task, byte)
    compact(bed)
    bed.until(lambda: "several voters differ" in bed.command("status", status=None), "the cause")
    bed.until(lambda: any(line.get("Corrupt") for line in bed.lines("metrics")), "the alarm's metric")
    bed.until(lambda: status(bed)["verdict"] == "Refusing writes.", "the verdict")
    assert not bed.lines("corrupt member removed") + bed.lines("alarm cleared")

    bed.shipped()
    bed.command("restore", "--yes", "--revision", bed.segments()[-1].last)
    assert not bed.lines("disk saved")
    bed.verify(generations=2)
    assert [value_at(bed, task) for task in bed.tasks] == [VALUE] * 3
