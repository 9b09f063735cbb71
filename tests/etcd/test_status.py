"""Tests how `status` and `repair` interpret a vault, and how the commands handle damaged objects."""

import gzip
import json
import re
import time
import uuid
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

import pytest

from etcd_agent.runtime.backup.pruning import Pruner
from etcd_agent.runtime.vault.bucket import Vault
from etcd_agent.runtime.vault.catalog import Segment, Snapshot, V2Dump
from etcd_agent.runtime.vault.notes import Note, delete_stale_notes, note_key
from etcd_agent.runtime.vault.record import Generation, Point, Restore
from etcd_agent.runtime.vault.status import STALE_SECONDS, STATUS_KEY, read_status
from platform_app.cli.main import main
from tests.etcd.bed.cluster import Session
from tests.support import command
from tests.support.intrinsics import ACCOUNT
from tests.support.terminal import on_terminal, screen
from tests.support.tools import ROOT

RELEASED = Path(__file__).with_name("formats") / "1/vault"
RELEASED_KEYS = {
    *("healthy", "problems", "generation", "paused", "leader", "reported_at", "revision", "database_bytes"),
    *("quota_bytes", "backup_age_seconds", "verification", "members"),
}
DAMAGE = {
    "truncated": lambda body: body[: len(body) // 2],
    "empty": lambda body: b"",
    "binary": lambda body: b"\xff\xfe\0",
    "a list": lambda body: b"[]",
    "no fields": lambda body: b"{}",
    "a wrong field": lambda body: changed(body, members=3),
    "a generation that continues an unlisted one": lambda body: changed(
        body, history=[json.loads(body)["history"][0] | {"continues": {"generation": 7, "revision": 3}}]
    ),
    "a format that never was": lambda body: changed(body, format=0),
}


def changed(body, **fields):
    return json.dumps(json.loads(body) | fields).encode()


@pytest.fixture
def vault(enforcing_aws):
    """Returns a vault that holds the objects which a released agent wrote."""
    enforcing_aws.client("s3").create_bucket(Bucket=(name := uuid.uuid4().hex))
    vault = Vault(Session(enforcing_aws.url), name)
    for path in RELEASED.rglob("*.*"):
        vault.put(str(path.relative_to(RELEASED)), path.read_bytes())
    return vault


@pytest.fixture
def run(enforcing_aws, vault, monkeypatch, capsys, tmp_path):
    """Returns a function that runs a command in this process, which is a second faster than a subprocess."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("AWS_PROFILE", raising=False)
    for name, value in enforcing_aws.environment().items():
        monkeypatch.setenv(name, value)

    def run(*arguments, status):
        monkeypatch.setattr("sys.argv", ["etcd-eks-platform", *arguments, "--vault", vault.bucket])
        returned, said = main(), "".join(capsys.readouterr())
        assert returned == status, said
        return said

    return run


def report(vault, age=0, **fields):
    """Marks the only member as running, stores a report that is `age` seconds old, and returns the member."""
    vault.update(
        lambda now: now.replace(members={at: each.replace(stopped=False) for at, each in now.members.items()})
    )
    then = time.time() - age
    vault.put(STATUS_KEY, changed(vault.get(STATUS_KEY), written_at=then, backed_up_at=then, **fields))
    return read_status(vault).members[0]


def note(vault, address="10.0.0.9", age=0, **fields):
    usual = {"name": "newcomer", "zone": "a", "action": "wait", "reason": "for a leader", "failures": {}}
    made = Note(written_at=time.time() - age, address=address, sees_leader=False, **usual | fields)
    vault.put(note_key(address), made.model_dump_json().encode())


def test_a_released_agents_report_is_shown_after_the_verdict(vault, run):
    member = report(vault)
    verdict, _, header, row, *_ = run("status", status=0).splitlines()
    assert verdict == "All is well."
    assert dict(zip(header.split(), row.split(), strict=False)).items() >= {("ROLE", "leader"), ("LAG", "-")}
    summary = json.loads(run("status", "--json", status=0))
    assert summary.keys() >= RELEASED_KEYS
    assert (summary["leader"], summary["agents"]) == (member.name, [])
    report(vault, alarms=["NOSPACE"])
    assert run("status", status=1).startswith("Refusing writes.\nProblem: etcd has raised the NOSPACE alarm")


def test_each_problem_has_a_next_step_that_names_this_cluster_or_a_section_of_the_runbook(vault, run):
    def next_steps():
        summary = json.loads(run("status", "--json", status=1))
        assert list(summary["next_steps"]) == summary["problems"]
        return summary["next_steps"]

    member = report(vault)
    vault.update(lambda now: now.replace(paused=True, restore=Restore(id="1")))
    report(vault, wanted=2, members=[member.model_dump()] * 2)
    steps = next_steps()
    report(
        vault,
        wanted=3,
        quota_bytes=1,
        alarms=["CORRUPT", "NOSPACE"],
        verification_overdue=True,
        replica_problem="S3 is late",
        client_problems=["client web is locked out (OSError: no): add the user"],
    )
    vault.put(STATUS_KEY, changed(vault.get(STATUS_KEY), backed_up_at=0))
    steps |= next_steps()
    said = run("status", status=1)
    assert "\nProblem: client web is locked out (OSError: no)\n   Next: add the user\n" in said
    assert said.count("\nProblem: ") == said.count("\n   Next: ") == 10
    lossy = {"lossy": True, "began_at": time.time()}
    vault.update(lambda now: now.replace(history=(now.history[0].replace(**lossy),)))
    vault.put(STATUS_KEY, b"")
    steps |= next_steps()

    assert len(steps) == 14
    assert steps["automatic recovery is paused: run `resume`"] == (
        f"run `etcd-eks-platform resume --vault {vault.bucket} --region us-east-1`"
    )
    assert "#full-database-refuses-writes" in steps["etcd has raised the NOSPACE alarm"]
    headings = re.findall(r"^## (.*)", (ROOT / "docs/runbook.md").read_text(), re.MULTILINE)
    sections = set(re.findall(r"runbook\.md#([\w-]+)", " ".join(steps.values())))
    assert len(sections) == 10
    assert sections <= {heading.lower().replace(" ", "-") for heading in headings}


def test_the_last_note_of_a_task_that_has_left_is_not_shown(vault, run):
    def shown(status):
        return {each["name"] for each in json.loads(run("status", "--json", status=status))["agents"]}

    member, failures = report(vault), {"join": "Conflict: cluster.json"}
    stopping = {"action": "release", "stopping": True, "failures": failures}
    note(vault, "10.0.0.6", name="replaced", **stopping)
    note(vault, "10.0.0.7", name="killed", action="promote", failures=failures)
    note(vault, "10.0.0.8", name="joining", action="join", failures=failures)
    note(vault, member.address, name=member.name, **stopping)
    assert shown(status=0) == {"joining", member.name}
    # Without a current report, nothing shows that the killed task was removed, so its note is listed.
    report(vault, age=STALE_SECONDS)
    assert shown(status=1) == {"killed", "joining", member.name}


def test_a_stale_report_gives_nobody_a_role(vault, run):
    member = report(vault, age=50)
    said = run("status", status=1)
    assert said.startswith("No leader is reporting.\n")
    assert "ROLE" not in said
    assert "Stale report" in said
    assert [member.name, member.address, "nothing"] in [line.split() for line in said.splitlines()]
    summary = json.loads(run("status", "--json", status=1))
    assert summary.keys() >= RELEASED_KEYS
    assert (summary["leader"], summary["members"], summary["report_is_current"]) == (None, [], False)


def test_an_agent_that_sees_no_leader_is_believed_once_the_next_report_is_overdue(vault, run):
    report(vault, age=1)
    note(vault, failures={"asking the roster": "Throttled"})
    said = run("status", status=0)
    assert "wait: for a leader" in said
    assert "failed asking the roster: Throttled" in said
    report(vault, age=15)
    said = run("status", status=1)
    assert said.startswith("No leader.\n")
    assert "ROLE" not in said


def test_stale_and_damaged_notes_are_ignored_and_then_deleted(vault, run):
    report(vault)
    note(vault, "10.0.0.7", name="current")
    note(vault, "10.0.0.8", age=STALE_SECONDS)
    vault.put(note_key("10.0.0.9"), b'{"format": 1, "na')
    assert [each["name"] for each in json.loads(run("status", "--json", status=0))["agents"]] == ["current"]
    delete_stale_notes(vault)
    assert list(vault.keys("agents/")) == [note_key("10.0.0.7")]


@pytest.mark.parametrize(("as_of", "ending"), [(86400, ", backed up 1970-01-02T00:00:00Z"), (None, "")])
def test_a_lossy_recovery_is_given_with_its_time_and_revision(vault, run, as_of, ending):
    lossy = Generation(
        number=2,
        began_at=86460,
        start=99,
        continues=Point(generation=1, revision=5),
        lossy=True,
        as_of=as_of,
        reason="recovery",
    )
    vault.update(lambda now: now.replace(generation=2, history=(*now.history, lossy)))
    assert f"  1970-01-02T00:01:00Z, to revision 5{ending}\n" in run("status", status=1)


@pytest.mark.parametrize("damage", DAMAGE)
def test_every_command_names_a_damaged_record_and_its_cure(vault, run, damage):
    vault.put("cluster.json", DAMAGE[damage](vault.get("cluster.json")))
    for line in ("status", "backups", "verify", "export out.db", "restore --revision 3", "pause", "resume"):
        said = run(*line.split(), status=2)
        assert "cluster.json is damaged" in said
        assert "etcd-eks-platform repair" in said
        assert "upgrade" not in said


@pytest.mark.parametrize(
    "damage",
    [
        DAMAGE["truncated"],
        lambda body: changed(body, members=[]),
        lambda body: changed(body, written_at=1e30),
    ],
    ids=["truncated", "no members", "an impossible time"],
)
def test_a_damaged_report_is_named_and_holds_up_no_other_command(vault, run, monkeypatch, damage):
    vault.put(STATUS_KEY, damage(vault.get(STATUS_KEY)))
    monkeypatch.setattr("sys.stdin.readline", lambda: "no")
    restoring = run("restore", "--revision", "3", status=2)
    assert "Type yes to go on" in restoring
    for said in (run("status", status=1), run("verify", status=0), restoring):
        assert "status.json is damaged" in said
        assert "a leader writes it again" in said
        assert "upgrade" not in said
    run("export", "out.db", status=0)


@pytest.mark.parametrize("key", ["cluster.json", STATUS_KEY])
def test_only_a_later_format_asks_for_an_upgrade(vault, run, key):
    vault.put(key, b'{"format": 2}')
    said = run("status", status=2)
    assert f"{key} is in format 2, of a later release: upgrade etcd-eks-platform" in said


@pytest.mark.parametrize("kind", [Segment, V2Dump])
def test_a_backup_with_wrong_json_is_damaged_and_one_of_a_later_format_is_not(vault, run, kind):
    key = list(kind.listed(vault))[-1].key
    vault.put(key, gzip.compress(b'{"format": 1, "leases": 0, "nodes": 0}\n'))
    assert f"{key} is damaged: its field" in run("verify", status=1)
    vault.put(key, gzip.compress(b'{"format": 2}\n'))
    assert "upgrade etcd-eks-platform" in run("verify", status=2)


def test_version_needs_no_command(enforcing_aws):
    assert command.run(enforcing_aws, "--version") == f"etcd-eks-platform {version('etcd-eks-platform')}\n"


@pytest.mark.drill
def test_progress_shows_only_on_a_terminal_and_leaves_the_output_as_it_is(enforcing_aws, vault, tmp_path):
    line = f"etcd-eks-platform verify --all --vault {vault.bucket}"
    plain = command.run(enforcing_aws, *line.split()[1:], FORCE_COLOR="1", TERM="xterm")
    assert re.fullmatch(r"Rebuilt revision .*\nRead generation 1: .*\nNothing is damaged.\n", plain)

    # Use a narrow terminal: the line "Rebuilt revision" is printed while progress shows, and must stay whole.
    sent = on_terminal(enforcing_aws, line, COLUMNS="48")
    assert screen(sent) == plain
    assert "Rebuilding the newest backup" in sent

    sent = on_terminal(enforcing_aws, f"{line} > {tmp_path}/said")
    assert (tmp_path / "said").read_text() == plain
    assert screen(sent) == "\n"
    assert re.search(r"Downloading a snapshot +.+ of [\d.]+ kB", sent)
    assert re.search(r"Downloading the change log +\d+ of \d+ segments", sent)
    assert re.search(r"Reading generation 1 +7 of 7 backups", sent)

    assert on_terminal(enforcing_aws, f"{line} | cat", FORCE_COLOR="1") == plain.replace("\n", "\r\n")


@pytest.fixture
def versioned(enforcing_aws, vault):
    """Returns the `vault` fixture with S3 versioning turned on, and a version of every object stored."""
    enabled = {"Status": "Enabled"}
    enforcing_aws.client("s3").put_bucket_versioning(Bucket=vault.bucket, VersioningConfiguration=enabled)
    for key, body in contents(vault).items():
        vault.put(key, body)
    return vault


def contents(vault):
    return {key: vault.get(key) for key in vault.keys("")}


def test_repair_asks_and_brings_back_what_was_deleted_or_overwritten(versioned, run, monkeypatch):
    vault = versioned
    for key in ("ca.pem", "token.key"):
        vault.put(key, b"the first")
    report(vault)
    before, (old, new), dumps = contents(vault), Snapshot.listed(vault), list(V2Dump.listed(vault))
    assert "Nothing needs repair" in run("repair", status=0)
    vault.delete([old.key, "ca.pem", *(each.key for each in (*Segment.listed(vault), *dumps))])
    for key in (new.key, "token.key", "cluster.json"):
        vault.put(key, b"junk")
    harmed = contents(vault)
    assert "cluster.json was overwritten: run `etcd-eks-platform repair`" in run("status", status=1)

    monkeypatch.setattr("sys.stdin.readline", lambda: "no")
    said = run("repair", status=2)
    assert "Snapshots that were overwritten and come back: 1." in said
    assert "Segments of the change log that were deleted and come back: 2." in said
    assert "ca.pem was deleted" in said
    assert (
        f"No key will change in the vault {vault.bucket} (reached from account {ACCOUNT}, us-east-1)" in said
    )
    assert contents(vault) == harmed

    assert f"--vault {vault.bucket} --region us-east-1" in run("repair", "--yes", status=0)
    after = contents(vault)
    assert (
        json.loads(after.pop("cluster.json"))["history"] == json.loads(before.pop("cluster.json"))["history"]
    )
    assert after == before
    run("verify", "--all", status=0)
    assert "Nothing needs repair" in run("repair", status=0)


def test_repair_leaves_what_was_pruned(versioned, run):
    vault = versioned
    (address,) = vault.read().record.members
    record = vault.update(lambda now: now.with_changed(address, retention_seconds=1))
    _, newest = Snapshot.listed(vault)
    vault.put((later := replace(newest, time_ms=newest.time_ms + 10_000)).key, vault.get(newest.key))
    assert Pruner(vault, 1).prune(record, later.time_ms) >= 3
    assert "Nothing needs repair" in run("repair", status=0)


def test_another_clusters_record_is_not_believed(versioned, run):
    ours = versioned.update(lambda now: now)
    stranger = ours.history[0].replace(number=9, began_at=time.time())
    theirs = ours.replace(vault="another", generation=9, serial=99, history=(stranger,))
    versioned.put("cluster.json", theirs.model_dump_json().encode())
    summary = json.loads(run("status", "--json", status=1))
    assert summary["generation"] == 1
    assert any("was overwritten" in each for each in summary["problems"])


def test_a_suggested_command_names_the_profile_and_the_region(versioned, run, monkeypatch, tmp_path):
    (config := tmp_path / "config").write_text(
        "[profile on-call]\naws_access_key_id=test\naws_secret_access_key=test\n"
    )
    monkeypatch.setenv("AWS_CONFIG_FILE", str(config))
    versioned.delete(["cluster.json"])
    said = run("repair", "--yes", "--profile", "on-call", "--region", "us-east-1", status=0)
    assert said.endswith("--region us-east-1 --profile on-call\n")
