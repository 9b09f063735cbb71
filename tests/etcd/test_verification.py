"""Tests that the members and the `verify` command find bad backups before a recovery needs them."""

import json

import pytest

from etcd_agent.runtime.backup import changelog
from etcd_agent.runtime.etcd.api import pb
from etcd_agent.runtime.vault.catalog import Segment
from etcd_agent.runtime.vault.status import read_status

OFTEN = {"AGENT_VERIFY_SECONDS": "3"}


def status(bed):
    return json.loads(bed.command("status", "--json", status=None))


def alarm(bed):
    return [line["BackupUnproven"] for line in bed.lines("metrics") if "BackupUnproven" in line]


def write(bed, key):
    with bed.client() as client:
        client.put(key, b"1")
    bed.shipped()
    return bed.segments()[-1]


def forge(bed, segment):
    """Replaces the segment with a well-formed one that holds a value which no client wrote."""
    kv = pb.KeyValue(key=b"a", value=b"2", version=1, create_revision=segment.last, mod_revision=segment.last)
    (draft,) = changelog.drafts([pb.Event(kv=kv)], segment.first)
    bed.vault.put(segment.key, draft.encode(changelog.Header(leases={})))


@pytest.mark.drill
def test_a_follower_proves_the_backup_of_a_cluster_that_is_being_written_to(new_bed):
    bed = new_bed(environment=OFTEN).start()
    followers = bed.followers()
    bed.until(lambda: any(line["revision"] > 100 for line in bed.lines("backup verified")), "a verification")
    assert {line["problem"] for line in bed.lines("backup verified")} == {None}
    assert not bed.leader().lines("backup verified")
    result = bed.until(lambda: status(bed)["verification"], "the report")
    assert result["member"] in {task.id for task in followers}
    assert "passed" in bed.command("status", status=None)
    assert set(alarm(bed)) == {0}


@pytest.mark.drill
@pytest.mark.parametrize(
    ("harm", "problem"),
    [
        (forge, "keys differ"),
        (lambda bed, segment: bed.vault.delete([segment.key]), "the backups end at revision 1"),
        (lambda bed, _: bed.vault.put(bed.snapshots()[0].key, b"junk"), "snapshots/000001/"),
    ],
    ids=["a forged value", "a lost segment", "junk for the only snapshot"],
)
def test_a_backup_that_is_wrong_is_reported_and_replaced(new_bed, harm, problem):
    bed = new_bed(members=1, environment=OFTEN if "snapshots" not in problem else {}).start(writing=False)
    segment = write(bed, b"a")
    harm(bed, segment)
    bed.until(lambda: any(problem in each for each in status(bed)["problems"]), "the report")
    assert 1 in alarm(bed)
    bed.until(lambda: bed.tasks[0].said("a verification failed"), "a new snapshot")
    if "snapshots" not in problem:
        bed.until(lambda: status(bed)["healthy"], "the next verification")
    bed.kill(*bed.tasks)
    with bed.settle().client() as client:
        assert client.read() == {b"a": b"1"}


@pytest.mark.drill
def test_verify_names_what_is_damaged(new_bed):
    bed = new_bed(members=1).start(writing=False)
    old, lost, _ = (write(bed, key) for key in (b"a", b"b", b"c"))
    first, newest = bed.snapshots()[0], bed.take_snapshot()
    recent, last = write(bed, b"d"), write(bed, b"e")
    bed.until(lambda: (report := read_status(bed.vault)) and report.backed_up_revision == 6, "a report")
    bed.lose_all()
    assert "Rebuilt revision 6" in bed.command("verify", "--all", PATH="")
    tail = bed.vault.get(last.key)
    bed.vault.delete([last.key])
    assert "end before revision 6" in bed.command("verify", status=1)
    bed.vault.put(last.key, tail)

    for each in (first, old):
        bed.vault.put(each.key, b"junk")
    bed.vault.delete([lost.key])
    assert bed.command("verify").endswith("Nothing is damaged.\n")
    said = bed.command("verify", "--all", status=1)
    assert said.count("Problem:") == 3
    assert all(words in said for words in (first.key, old.key, "lacks revisions 3 to 3"))

    bed.vault.delete([recent.key])
    assert "lacks revisions 5 to 5" in bed.command("verify", status=1)
    bed.vault.put(renamed := Segment(1, 6, 5, last.time_ms).key, bed.vault.get(last.key))
    assert f"{renamed} is damaged: it lacks revision 5" in bed.command("verify", status=1)
    bed.vault.put(newest.key, b"junk")
    assert f"{newest.key} is damaged" in bed.command("verify", status=1)
