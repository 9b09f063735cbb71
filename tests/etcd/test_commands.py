"""Tests `status`, `backups`, `export`, `credentials`, `pause` and `resume` against running agents."""

import contextlib
import json
import socket
import stat
import subprocess
from datetime import UTC, datetime

import pytest

from tests.etcd.bed.bare import Bare
from tests.support import command
from tests.support.observing import status
from tests.support.tools import tool


@pytest.mark.drill
def test_status_shows_the_members_and_pause_holds_a_recovery_until_resume(bed):
    def once_well(*arguments):
        """Returns the output of `status` if it exits with 0, and otherwise None.

        The leader's report shows the last member's promotion only after a delay.
        """
        with contextlib.suppress(AssertionError):
            return bed.command("status", *arguments)

    report = json.loads(bed.until(lambda: once_well("--json"), "a healthy report"))
    assert (report["healthy"], report["problems"]) == (True, [])
    assert {(m["name"], m["address"], m["zone"]) for m in report["members"]} == {
        (task.id, task.address, task.zone) for task in bed.tasks
    }
    assert all(0 <= member["lag"] < 1000 for member in report["members"])
    assert (report["leader"], report["generation"]) == (bed.leader().id, 1)
    assert 0 < report["database_bytes"] < report["quota_bytes"] == 512 << 20
    assert report["backup_age_seconds"] >= 0
    table = bed.until(once_well, "a healthy report")
    assert all(task.id in table for task in bed.tasks)
    assert table.startswith("All is well.\n")

    bed.command("pause")
    assert "automatic recovery is paused" in bed.command("status", status=1)
    survivor, shipped = bed.leader(), bed.shipped()
    bed.kill(*bed.followers())
    bed.until(lambda: survivor.said("recovery is paused"), "the survivor to hold back")
    bed.until(lambda: status(bed)["verdict"] == "No leader.", "the survivor's word")
    assert "wait: quorum is lost, and recovery is paused" in bed.command("status", status=1)
    assert bed.record.generation == 1
    assert survivor.probe()
    bed.command("resume")
    bed.verify(may_lose=lambda write: write.acknowledged > shipped, generations=2)
    bed.until(lambda: (now := status(bed))["leader"] and not now["agents"], "the notes to go")
    report, (recovered,) = status(bed), bed.lines("recovered")
    assert report["problems"][0] == "a recovery in the last hour may have lost writes"
    assert report["lossy_recovery"]["revision"] == recovered["revision"]


@pytest.mark.drill
def test_with_three_of_five_dead_and_ecs_silent_status_says_no_leader_and_why(new_bed):
    bed = new_bed(members=5).start(writing=False)
    bed.until(lambda: len(status(bed)["members"]) == 5, "a report of all five")
    bed.gateway.faults["ecs"] = "failing"
    survivors = bed.followers()[:2]
    bed.kill(*(dead := set(bed.tasks) - set(survivors)), replace=False)

    def explained():
        report = status(bed)
        # Wait for exactly the survivors' notes. A task that was killed just after it joined also leaves a
        # note, which `status` shows until the note is stale.
        waiting = {each["name"]: "asking the roster" in each["failures"] for each in report["agents"]}
        return report["verdict"] == "No leader." and waiting == {task.id: True for task in survivors}

    bed.until(explained, "both survivors' word")
    verdict, *lines = bed.command("status", status=1).splitlines()
    says = {line.split()[0]: line.split(maxsplit=2)[-1] for line in lines if line}
    assert verdict == "No leader."
    assert all(says[task.id] == "nothing" for task in dead)
    assert all(says[task.id].startswith("wait: there is no leader, but a quorum") for task in survivors)


@pytest.mark.drill
def test_status_shows_no_error_after_planned_events_and_fails_while_voters_are_missing(bed):
    def assert_no_error():
        agents = status(bed)["agents"]
        assert not [each for each in agents if each["failures"]]
        assert {each["name"] for each in agents} <= {task.id for task in bed.tasks}

    bed.shipped()
    bed.restore(bed.segments()[-1].last)
    bed.until(lambda: bed.record.outcome, "the restore")
    bed.settle().until(lambda: len(status(bed)["members"]) == 3, "a report of all three")
    assert_no_error()
    (replaced := bed.leader()).terminate()
    bed.until(lambda: replaced.state == "STOPPED", "the task to end")
    bed.settle().until(lambda: replaced.address not in bed.record.members, "a tidy record")
    assert_no_error()

    bed.kill(bed.followers()[0], replace=False)
    bed.until(lambda: "2 of 3 voters answer" in status(bed)["problems"], "the missing voter")
    bed.stop_all()
    bed.until(lambda: status(bed)["leader"] is None, "the report to go stale")
    assert "no leader is reporting" in bed.command("status", status=1)


@pytest.mark.drill
def test_export_writes_the_end_of_the_log_or_the_past_and_needs_no_etcd(new_bed, tmp_path):
    bed = new_bed(members=1).start(writing=False)

    def write(key):
        with bed.client() as client:
            revision = client.put(key, b"1").revision
        bed.shipped()
        return revision

    def keys_in(name):
        assert stat.S_IMODE((bed.folder / name).stat().st_mode) == 0o600
        with Bare(tmp_path / name) as bare, bare.restore(bed.folder / name).client() as client:
            return list(client.read())

    first = write(b"first")
    then = datetime.now(UTC).isoformat()
    revision = write(b"second")
    before = bed.record
    assert f"at revision {revision}" in bed.command("export", "live.db", PATH="")
    assert keys_in("live.db") == [b"first", b"second"]
    assert "live.db exists" in bed.command("export", "live.db", status=2)
    assert bed.record == before

    listed = json.loads(bed.command("backups", "--json"))
    assert [(row["kind"], row["revision"]) for row in listed] == [("snapshot", 1), ("end of log", revision)]
    assert listed[-1]["time"] in bed.command("backups")

    bed.lose_all()
    command.run(bed.aws, "export", "--vault", bed.stack.bucket, "--time", then, bed.folder / "then.db")
    assert keys_in("then.db") == [b"first"]
    bed.command("export", "--revision", first, "first.db")
    assert (bed.folder / "first.db").read_bytes() == (bed.folder / "then.db").read_bytes()
    assert "reach revision" in bed.command("export", "--revision", revision + 1, "no.db", status=2)
    assert "before the first" in bed.command("export", "--revision", 0, "no.db", status=2)
    assert not (bed.folder / "no.db").exists()


def test_credentials_are_private_files_that_etcdctl_connects_with(new_bed):
    bed = new_bed(members=1, clients=["orders", "billing-eu"])
    assert "has not filled" in bed.command("credentials", "--client", "orders", status=2)
    bed.start(writing=False).until(lambda: bed.stack.secret("billing-eu"), "the second secret")
    assert "one of: billing-eu, orders" in bed.command("credentials", status=2)

    folder = bed.folder / "it's $(here)"
    variables = bed.command("credentials", "--client", "billing-eu", folder)
    assert "export ETCDCTL_ENDPOINTS=https://members.etcd.local:2379\n" in variables
    assert [stat.S_IMODE(path.stat().st_mode) for path in folder.glob("[!.]*")] == [0o600] * 3
    assert (folder / "billing-eu.pem").read_text() == bed.stack.secret("billing-eu")["cert"]
    put = f"ETCDCTL_ENDPOINTS=https://{bed.tasks[0].address}:2379 {tool('etcdctl')} put greeting hello"
    subprocess.run(["sh", "-c", variables + put], check=True)
    with bed.client() as client:
        assert client.read() == {b"greeting": b"hello"}


@pytest.mark.drill
def test_errors_name_their_cause_and_cdk_is_never_imported(new_bed):
    bed = new_bed()

    def error(*arguments, **environment):
        return command.run(bed.aws, *arguments, status=2, **environment)

    imports = bed.command("status", status=2, PYTHONPROFILEIMPORTTIME="1")
    assert "no cluster has run" in imports
    assert "platform_app.cli.commands.status" in imports
    assert "aws_cdk" not in imports
    assert "jsii" not in imports
    assert "elsewhere does not exist" in error("status", "--stack", "elsewhere")
    assert "NoSuchBucket" in error("backups", "--vault", "nowhere")
    assert "profile (nobody)" in error("pause", "--profile", "nobody")
    assert "credentials" in error("status", AWS_ACCESS_KEY_ID="", AWS_SECRET_ACCESS_KEY="")
    assert "no cluster has run" in bed.command("status", "--region=", "--profile=", status=2)
    assert "with a zone" in error("restore", "--time", "2027-01-31 09:30")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}"
        assert "Could not connect" in error("status", AWS_ENDPOINT_URL=url, AWS_MAX_ATTEMPTS="1")
    bed.vault.put("cluster.json", b'{"format": 2}')
    assert "upgrade etcd-eks-platform" in bed.command("status", status=2)
