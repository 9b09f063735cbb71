"""Tests `restore --prefix` against running agents."""

import queue
import re
import shlex
import subprocess
import uuid
from datetime import UTC, datetime

import pytest

from etcd_agent.runtime.backup import changes
from etcd_agent.runtime.etcd.api import pb
from etcd_agent.runtime.vault.record import PrefixRestore
from etcd_agent.runtime.vault.status import read_status
from tests.support import command
from tests.support.intrinsics import REGION
from tests.support.observing import enabled

pytestmark = pytest.mark.drill


def reported(bed):
    bed.until(lambda: read_status(bed.vault), "a report")
    return bed


def ask(bed, *arguments):
    """Starts `restore`, and returns its process and its output once it asks for confirmation."""
    line = [command.PROGRAM, "restore", "--stack", bed.stack.name, *arguments]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    environment = command.isolated_environment(bed.aws)
    process, shown = subprocess.Popen(line, env=environment, text=True, **pipes), ""
    while not shown.endswith("Type yes to go on: "):
        shown += (character := process.stdout.read(1))
        assert character, shown
    return process, shown


def hand_over(bed, values, **progress):
    """Requests a prefix restore of these values through the record, bypassing the command's checks.

    Waits for the restore to end, and returns the request with its outcome.
    """
    puts = [pb.Event(kv=pb.KeyValue(key=key, value=value)) for key, value in values.items()]
    changes.write(bed.folder / "changes", changes.RestoreHeader(leases={}), puts)
    request = PrefixRestore(id=uuid.uuid4().hex, generation=1, upload="uploads/changes.gz", **progress)
    bed.vault.upload(bed.folder / "changes", request.upload)
    bed.vault.update(lambda record: record.replace(prefix_restore=request))
    return bed.until(lambda: (now := bed.record.prefix_restore).ended and now, "its end")


def undo(bed, said):
    arguments = shlex.split(re.search(r"To undo: etcd-eks-platform (.*)", said)[1])
    return command.run(bed.aws, *arguments, "--yes")


def test_one_teams_keys_go_back_in_one_transaction_and_nobody_else_notices(new_bed):
    bed = reported(new_bed(members=1, access={"default": {"admin": True}}).start(writing=False))
    bed.until(lambda: enabled(bed), "authentication")
    etcd_pid, odd = bed.tasks[0].etcd_pid(), b"/a b/\x1b[2J\xff"
    with bed.client() as client:
        for key in (b"/a b/changed", b"/a b/deleted", b"/a b/same", b"/a b/raced", b"/a b/now leased", odd):
            client.put(key, b"then")
        client.put(b"/a b0", b"then")
        past_lease = client.grant(600)
        for key in (b"/a b/lock", b"/a b/released"):
            client.put(key, b"past holder", lease=past_lease)
        bed.shipped()
        then = datetime.now(UTC).isoformat()

        client.leases.LeaseRevoke(pb.LeaseRevokeRequest(ID=past_lease))
        for key in (b"/a b/lock", b"/a b/now leased", b"/a b/new lock"):
            client.put(key, b"present holder", lease=client.grant(600))
        for key in (b"/a b/changed", b"/a b/added", b"/a b/raced", b"/a b0", odd):
            client.put(key, b"now")
        client.delete(b"/a b/deleted")

        process, shown = ask(bed, "--prefix", "/a b/", "--time", then)
        with process:
            assert shown.splitlines()[:9] == [
                *(f"keep    /a b/{name}" for name in ("lock", "new lock", "now leased", "released")),
                r"put     /a b/\x1b[2J\xff  (4 bytes)",
                "delete  /a b/added",
                *(f"put     /a b/{name}  (4 bytes)" for name in ("changed", "deleted", "raced")),
            ]
            assert "4 keys with a lease will stay as now, unless you add --leased-keys" in shown
            assert re.search(
                rf"5 keys will change in the stack {bed.stack.name} \(account \d+, {REGION}\)", shown
            )
            assert "transactions" not in shown
            revision = client.put(b"/a b/raced", b"after the question").revision
            before, requests = {kv.key: kv for kv in client.items()}, queue.Queue()
            requests.put(pb.WatchRequest(create_request=pb.WatchCreateRequest(key=b"\0", range_end=b"\0")))
            watch = client.watch.Watch(iter(requests.get, None), timeout=120)
            assert next(watch).created
            said = process.communicate("yes\n", timeout=120)[0]
        assert process.returncode == 1
        assert "left    /a b/raced\nRestored 4 keys.\nLeft 1 key" in said

        written = {odd: b"then", b"/a b/changed": b"then", b"/a b/deleted": b"then", b"/a b/added": b""}
        events = [pb.Event.FromString(each).kv for each in next(watch).events]
        requests.put(None)
        assert {kv.key: kv.value for kv in events} == written
        assert {kv.mod_revision for kv in events} == {client.status().header.revision} == {revision + 1}

        undo(bed, said)
        assert client.read() == {key: kv.value for key, kv in before.items()}

        said = bed.command("restore", "--prefix=/a b/", "--time", then, "--leased-keys", "--yes")
        assert "can pass to a past holder" in said
        held = {kv.key: (kv.value, kv.lease) for kv in client.items() if kv.lease}
        assert held == dict.fromkeys((b"/a b/lock", b"/a b/released"), (b"past holder", past_lease))
        assert client.ttl(past_lease) == 600
        undo(bed, said)
        assert {kv.key: (kv.value, kv.lease) for kv in client.items()} == {
            key: (kv.value, kv.lease) for key, kv in before.items()
        }

    assert (bed.tasks[0].etcd_pid(), len(bed.record.history)) == (etcd_pid, 1)
    assert "/a b" not in bed.record.model_dump_json() + str(bed.lines())
    assert not bed.gateway.denied


def test_what_cannot_be_written_is_refused_and_a_request_can_be_cancelled(new_bed):
    bed = reported(new_bed(members=1, environment={"AGENT_QUOTA_BYTES": str(8 << 20)}).start(writing=False))
    with bed.client() as client:
        revision = client.put(b"/a", b"then").revision
        client.put(b"/a", b"now")
    asked = ("--prefix", "/a", "--revision", revision)
    assert "--prefix is empty" in bed.command("restore", "--prefix=", "--revision", revision, status=2)
    assert "--file replaces every key" in bed.command("restore", "--prefix=/a", "--file=x", status=2)

    for request, cause in (
        (PrefixRestore(id="1", generation=1, upload="uploads/absent.gz"), "missing"),
        (PrefixRestore(id="2", generation=0, upload="uploads/absent.gz"), "a new generation"),
    ):
        bed.vault.update(lambda record, request=request: record.replace(prefix_restore=request))
        assert cause in bed.until(lambda: bed.record.prefix_restore.error, "the refusal")

    # Simulate a restore that a previous leader left half done. That leader recorded /b as done, and then
    # wrote /consumed without recording it. A client has since deleted /consumed, which must not be written
    # again.
    with bed.client() as client:
        noted = client.put(b"/consumed", b"1").revision - 1
        client.delete(b"/consumed")
    ended = hand_over(
        bed,
        dict.fromkeys((b"/b", b"/consumed", b"/next"), b"1"),
        began_after=noted,
        noted_after=noted,
        done=1,
    )
    assert (ended.done, ended.first_left, ended.error) == (3, (1,), None)
    assert "Nothing to do" in bed.command("restore", "--prefix=/b", "--revision", revision)

    # Deleted values stay in etcd's history, so writing them again would fill the quota.
    large = {b"/large/%d" % number: bytes(100_000) for number in range(45)}
    with bed.client() as client:
        full = max(client.put(key, value).revision for key, value in large.items())
        client.delete(b"/large/")
    assert "too near its quota" in bed.command(
        "restore", "--yes", "--prefix=/large/", "--revision", full, status=2
    )
    assert (
        "would fill the database" in hand_over(bed, {key + b"+": value for key, value in large.items()}).error
    )
    with bed.client() as client:
        assert not client.status().errors
        client.delete(b"/large/")
        bed.shipped()
        # The database is near its quota, so the leader's agent may have compacted it already.
        compaction = bed.etcdctl("compact", "--physical", str(client.status().header.revision), check=False)
        assert compaction.returncode == 0 or "has been compacted" in compaction.stderr
        bed.etcdctl("defrag")

    process, _ = ask(bed, *map(str, asked))
    with process:
        bed.gateway.faults["s3"] = "failing"
        process.stdin.write("yes\n")
        process.stdin.flush()
        bed.until(lambda: bed.record.restoring_prefix, "the request")
        assert "a restore of a prefix is under way" in bed.command("status", status=1)
        assert "under way" in bed.command("restore", "--yes", "--revision", revision, status=2)
        assert "Nothing was changed" in bed.command("restore", "--cancel")
        assert "it was cancelled. Nothing was changed" in process.communicate(timeout=120)[0]

    # While S3 fails and backups lag, the command cannot know which keys have changed, so it refuses.
    assert "see `status`" in bed.command("restore", *asked, status=2)
    bed.gateway.faults = {}

    bed.stop_all()
    assert "needs a leader" in bed.command("restore", *asked, status=2)
    with bed.settle().client() as client:
        assert client.read() == {b"/a": b"now", b"/next": b"1"}


def test_a_restore_of_many_transactions_survives_the_death_of_its_leader(new_bed):
    bed = reported(new_bed().start())
    keys = [b"/team/%05d" % number for number in range(20_000)]
    leader, (survivor, _) = bed.leader(), bed.followers()
    with bed.client(survivor) as client:
        client.put_all(keys, b"then")
        revision = client.status().header.revision
        client.delete(b"/team/")
        bed.shipped()
        process, shown = ask(bed, "--prefix", "/team/", "--revision", str(revision))
        assert "It takes 157 transactions" in shown
        with process:
            client.put(keys[-1], b"after the question")
            requests = queue.Queue()
            requests.put(pb.WatchRequest(create_request=pb.WatchCreateRequest(key=keys[200])))
            watch = client.watch.Watch(iter(requests.get, None), timeout=120)
            assert next(watch).created
            process.stdin.write("yes\n")
            process.stdin.flush()
            assert next(watch).events
            # With S3 failing, the leader cannot record that the restore has ended before it is killed.
            bed.gateway.faults["s3"] = "failing"
            bed.kill(leader)
            requests.put(None)
            assert bed.record.restoring_prefix, "it had ended before its leader died"
            bed.gateway.faults = {}
            said = process.communicate(timeout=120)[0]
        assert "left    /team/19999\nRestored 19,999 keys.\nLeft 1 key" in said
        stored = client.items(b"/team/")
    assert [kv.value for kv in stored] == [b"then"] * 19_999 + [b"after the question"]
    assert {kv.version for kv in stored} == {1}
    bed.verify()
