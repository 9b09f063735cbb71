"""Tests the `restore` command against running agents."""

import contextlib
import gzip
import json
import re
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import grpc
import pytest

from etcd_agent.runtime.backup.snapshot import append_checksum
from etcd_agent.runtime.control.build import REVISION_GAP
from etcd_agent.runtime.errors import AgentError
from etcd_agent.runtime.etcd.api import pb, stubs
from etcd_agent.runtime.etcd.snapshot_version import check_snapshot
from etcd_agent.runtime.etcd.storage.bolt import Bolt
from etcd_agent.runtime.etcd.storage.database import Database
from etcd_agent.runtime.vault.catalog import V2Dump
from etcd_agent.runtime.vault.record import Point, Restore
from tests.etcd.bed.bare import Bare
from tests.support.observing import problems


def put(bed, key):
    with bed.client() as client:
        return client.put(key, b"1").revision


def keys(bed):
    with bed.settle().client() as client:
        return list(client.read())


def restore(bed, *arguments):
    """Runs `restore`, asserts that it succeeded, and returns its output.

    The command is retried while it says that a member is silent, because the leader's report shows a new
    member only after a delay.
    """

    def attempt():
        said = bed.command("restore", *arguments, answer="yes\n", status=None)
        return "is silent" not in said and said

    said = bed.until(attempt, "every member to be reported")
    assert "is serving" in said, said
    return said


def undo(bed, said):
    restore(bed, *re.search(r"To undo: .* (--revision .*)", said)[1].split())


@pytest.mark.drill
def test_a_restore_goes_back_in_time_and_can_be_undone(new_bed):
    bed = new_bed().start(writing=False)
    tasks, first = bed.tasks, put(bed, b"a")
    put(bed, b"b")
    bed.shipped()
    then = datetime.now(UTC).isoformat()
    last = put(bed, b"c")

    said = restore(bed, "--time", then)
    assert keys(bed) == [b"a", b"b"]
    assert put(bed, b"d") > last
    undo(bed, said)
    assert keys(bed) == [b"a", b"b", b"c"]
    restore(bed, "--revision", first)
    assert keys(bed) == [b"a"]

    assert [each.reason for each in bed.record.history] == ["first start", *["restore"] * 3]
    assert bed.tasks == tasks
    assert not any(task.turned_unhealthy for task in tasks)
    assert not bed.gateway.denied
    bed.kill(*tasks)
    assert keys(bed) == [b"a"]


@pytest.mark.drill
def test_leased_keys_keep_their_present_state_unless_their_past_is_asked_for(new_bed):
    bed = new_bed(members=1).start(writing=False)

    def stored():
        with bed.settle().client() as client:
            return {kv.key: kv for kv in client.items()}

    with bed.client() as client:
        past_lease, steady_lease = client.grant(600), client.grant(600)
        client.put(b"steady", b"1", lease=steady_lease)
        for key in (b"lock", b"released", b"unleased since"):
            client.put(key, b"past holder", lease=past_lease)
        client.put(b"leased since", b"then")
        revision = client.put(b"data", b"then").revision
        past = stored()
        # Back up the lease first: the change log cannot record the TTL of a lease that is already revoked.
        bed.shipped()

        client.put(b"unleased since", b"now")
        client.leases.LeaseRevoke(pb.LeaseRevokeRequest(ID=past_lease))
        lease, keyless_lease = client.grant(700), client.grant(800)
        for key in (b"lock", b"lock", b"leased since", b"new lock"):
            client.put(key, b"present holder", lease=lease)
        client.put(b"data", b"now")
    present = stored()
    bed.shipped()

    said = restore(bed, "--revision", revision)
    assert "5 keys with a lease will stay as now.\n1 key will change in the stack" in said
    assert stored() == present | {b"data": past[b"data"]}
    with bed.client() as client:
        assert [client.ttl(each) for each in (past_lease, lease, keyless_lease)] == [0, 700, 800]
        client.put(b"lock", b"renewed", lease=lease)
    # The key must keep its create_revision, which an election compares at every write.
    lock = stored()[b"lock"]
    assert (lock.create_revision, lock.version) == (present[b"lock"].create_revision, 3)

    said = restore(bed, "--revision", revision, "--leased-keys")
    assert "can pass to a past holder" in said
    assert said.endswith(" --leased-keys\n")
    assert stored() == past

    # Delete the latest backups. The restore must not mistake the older backup's lock holder for the present
    # one.
    with bed.client() as client:
        client.put(b"lock", b"next holder", lease=client.grant(600))
    bed.stop_all()
    bed.vault.delete(each.key for each in (*bed.segments(), *bed.snapshots()[1:]))
    request = Restore(id="1", guarded_point=Point(generation=1, revision=revision), needs_present=True)
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(restore, bed, "--revision", revision)
        bed.until(lambda: bed.record.restore or waiting.done(), "the request")
        bed.scheduler.launching = True
        assert "will be deleted, because the holder is unknown" in waiting.result()
    assert stored() == {key: kv for key, kv in past.items() if not kv.lease}

    # If the command has promised to keep the present leased keys (`needs_present`), and they cannot be
    # rebuilt, the agent must refuse the restore.
    bed.stop_all()
    bed.vault.delete(each.key for each in bed.snapshots())
    bed.vault.update(lambda record: record.replace(restore=request))
    bed.scheduler.launching = True
    assert "holders of leases are unknown" in bed.until(lambda: bed.record.outcome.error, "the refusal")


@pytest.mark.drill
def test_a_restore_that_is_cancelled_while_it_is_built_reports_no_loss(bed):
    bed.shipped()
    bed.restore(1)
    request = bed.record.restore

    def cancel_once_claimed():
        return bed.record.generation == 2 and bed.vault.update(lambda now: now.without_restore(request, "no"))

    assert bed.until(cancel_once_claimed, "the claim").outcome.error == "no"
    bed.verify(generations=2)
    assert [(each.reason, each.lossy) for each in bed.record.history[1:]] == [("recovery", False)]


@pytest.mark.drill
def test_what_cannot_be_restored_is_refused_before_anything_stops(new_bed):
    bed = new_bed(members=1, environment={"AGENT_QUOTA_BYTES": "1000000"}).start(writing=False)
    revision = put(bed, b"a")
    bed.until(lambda: "status.json" in bed.vault.keys("status"), "a report")
    bed.shipped()
    bed.etcdctl("snapshot", "save", bed.folder / "good")
    good = (bed.folder / "good").read_bytes()
    files = {"empty": b"", "text": b"key: value\n" * 99, "cut": good[:8192], "gzip": gzip.compress(good)[:-9]}
    files["flipped"] = good[:9000] + bytes([good[9000] ^ 1]) + good[9001:]
    files["pages"] = good[:8192].ljust(len(good) - 32, b"\0")
    for name, content in files.items():
        (bed.folder / name).write_bytes(content)
    with Database(bed.folder / "good") as database:
        live = pb.KeyValue(key=b"a", value=bytes(1 << 20), create_revision=2, mod_revision=2, version=1)
        database.copy_with(bed.folder / "large", [live], {})
    marked(bed.folder / "good", bed.folder / "later", "3.99.0", "3.99.0")
    (version,) = {each.version for each in bed.record.members.values()}
    both_versions = f"from etcd 3.99, and this cluster runs {version}"
    before = bed.record
    for arguments, cause in (
        (f"--yes --revision {revision + 1}", f"the backups reach revision {revision}"),
        ("--yes --revision 0", "before the first backup"),
        ("--yes --time 2001-01-01T00:00:00Z", "before the first backup"),
        ("--yes --time 2999-01-01T00:00:00Z", "in the future"),
        ("--yes --file absent", "No such file"),
        ("--yes --file empty", "not an etcd database"),
        ("--yes --file text", "not an etcd database"),
        ("--yes --file cut", "cut short"),
        ("--yes --file gzip", "cannot be unpacked"),
        ("--yes --file pages", "is damaged"),
        ("--yes --file flipped", "checksum does not match"),
        ("--yes --file good --v2-keys text", "no v2 keys"),
        ("--yes --file large", "over the quota"),
        ("--yes --file later", both_versions),
        ("--cancel", "no restore is under way"),
        ("--file good", "nothing was changed"),
    ):
        assert cause in bed.command("restore", *arguments.split(), status=2)
    assert bed.record == before
    assert not list(bed.vault.keys("uploads/"))
    assert keys(bed) == [b"a"]

    # While the cluster is down, the command takes etcd's version from the record. The agent checks the
    # version too, in case the request comes from a command that did not.
    bed.stop_all()
    bed.vault.delete(["status.json"])
    assert both_versions in bed.command("restore", "--yes", "--file", "later", status=2)
    bed.vault.upload(bed.folder / "later", "uploads/later.db")
    bed.vault.update(lambda record: record.replace(restore=Restore(id="1", upload="uploads/later.db")))
    assert keys(bed) == [b"a"]
    assert both_versions in bed.record.outcome.error


@pytest.fixture
def foreign(tmp_path):
    with Bare(tmp_path) as bare:
        bare.start_all().etcdctl("put", "moved in", "1")
        bare.etcdctl("snapshot", "save", tmp_path / "foreign.db")
    return tmp_path / "foreign.db"


def test_another_etcds_snapshot_moves_in_and_out_again(new_bed, foreign):
    bed = new_bed(members=1).start(writing=False)
    with bed.client() as client:
        last = client.put(b"ours", b"1", lease=client.grant(600)).revision
    said = bed.command("restore", "--yes", "--file", foreign)
    assert keys(bed) == [b"moved in"]
    assert put(bed, b"later") > last
    undo(bed, said)
    assert keys(bed) == [b"ours"]


def marked(source, target, cluster, storage=None):
    """Returns a copy of a snapshot with other values for etcd's cluster version and storage version."""
    target.write_bytes(source.read_bytes())
    with contextlib.closing(Bolt(target, writable=True)) as bolt:
        meta = {key: value for key, value in bolt.items(b"meta") if key != b"storageVersion"}
        bolt.replace(b"meta", meta if storage is None else meta | {b"storageVersion": storage.encode()})
        bolt.replace(b"cluster", {b"clusterVersion": cluster.encode()} if cluster else {})
        bolt.commit()
    append_checksum(target)
    return target


def test_only_a_snapshot_from_a_later_minor_release_is_refused(foreign, tmp_path):
    with pytest.raises(AgentError, match=r"from etcd 3\.\d+, and this cluster runs 3\.4\.0"):
        check_snapshot(foreign, "3.4.0")
    for cluster, storage, runs, refused in (
        ("3.7.0", "3.7.0", "3.5.36", "3.7"),
        ("3.7.0", "3.7.0", "3.6.16", "3.7"),
        ("3.6.0", "", "3.5.36", "3.6"),  # etcd 3.6 has not set the storage version yet.
        ("3.5.0", "3.7.0", "3.6.16", "3.7"),  # etcd 3.5 has run on 3.7's data, and left the storage version.
        ("3.10.0", "3.10.0", "3.7.2", "3.10"),
        ("3.7.0", "3.7.0", "3.7.2", None),
        ("3.4.0", None, "3.7.2", None),
        (None, None, "3.5.36", None),
    ):
        expected = pytest.raises(AgentError, match=f"from etcd {refused}, and this cluster runs {runs}")
        with expected if refused else contextlib.nullcontext():
            check_snapshot(marked(foreign, tmp_path / "marked.db", cluster, storage), runs)


@pytest.mark.drill
def test_moved_in_users_are_checked_first_and_log_in_again_after_a_recovery(new_bed, tmp_path):
    with Bare(tmp_path) as bare:
        bare.start_all()
        for line in (
            *("user add root --no-password", "user add idle --no-password", "user add ops --no-password"),
            *("user add app:password", *(f"user grant-role {name} root" for name in ("root", "ops", "app"))),
            *("auth enable", f"snapshot save {tmp_path / 'users.db'}"),
        ):
            bare.etcdctl(*line.split())
    bed = new_bed(members=1, clients=["ops", "idle", "orders"]).start(writing=False)
    said = bed.command("restore", "--file", tmp_path / "users.db", answer="yes\n")
    assert said.index("for these clients: idle, orders.") < said.index("etcd.access") < said.index("Type yes")
    assert [each.split()[1] for each in bed.until(lambda: problems(bed), "the lockouts")] == [
        "idle",
        "orders",
    ]

    def log_in():
        with bed.settle().client() as client:
            request = pb.UserRequest(name="app", password="password")
            return stubs.AuthStub(client.channel).Authenticate(request, timeout=20).token

    def read(token):
        with bed.settle().client() as client:
            client.kv.Range(pb.RangeRequest(key=b"a"), metadata=[("token", token)], timeout=20)

    # Raise the Raft index. etcd's "simple" tokens contain that index, and if the agent used them, a request
    # with an old token would hang for minutes, until the next generation reached the index.
    with bed.settle().client() as client:
        for _ in range(1000):
            client.put(b"a", b"1")
    read(token := log_in())
    bed.lose_all()
    with pytest.raises(grpc.RpcError) as refusal:
        read(token)
    assert refusal.value.code() == grpc.StatusCode.UNAUTHENTICATED
    read(log_in())

    # With `etcd.access` set, the agents give every client a user, so the command must not warn of a lockout.
    bed.deploy(access={name: {"admin": True} for name in ("ops", "idle", "orders")})
    said = bed.command("restore", "--file", tmp_path / "users.db", answer="no\n", status=2)
    assert "Type yes" in said
    assert "locked out" not in said


@pytest.mark.drill
def test_a_file_brings_back_a_cluster_that_has_no_usable_backup(new_bed, foreign):
    bed = new_bed(members=1).start(writing=False)
    bed.lose_all()
    bed.vault.delete(each.key for each in bed.snapshots())
    task = bed.scheduler.launch()
    bed.until(lambda: task.said("no usable snapshot"), "the reason")
    assert "nothing to undo" in bed.command("restore", "--yes", "--file", foreign)
    assert keys(bed) == [b"moved in"]


@pytest.mark.drill
def test_a_file_that_only_etcd_can_tell_is_bad_leaves_the_data_as_it_was(new_bed, foreign):
    bolt = Bolt(foreign, writable=True)
    bolt.replace(b"authUsers", {b"somebody": b"\xff"})
    bolt.commit()
    bolt.close()
    append_checksum(foreign)
    bed = new_bed(members=1).start(writing=False)
    put(bed, b"ours")
    assert "going back to its data" in bed.command("restore", "--yes", "--file", foreign, status=2)
    assert keys(bed) == [b"ours"]


@pytest.mark.drill
def test_a_restore_that_is_stuck_can_be_cancelled(new_bed):
    bed = new_bed(members=1).start(writing=False)
    first, _ = put(bed, b"a"), put(bed, b"b")
    bed.shipped()
    bed.stop_all()
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(bed.command, "restore", "--yes", "--revision", first, status=2)
        bed.until(lambda: bed.record.restore or waiting.done(), "the request")
        assert "under way" in bed.command("restore", "--yes", "--revision", first, status=2)
        bed.command("restore", "--cancel")
        assert "cancelled" in waiting.result()
    assert keys(bed) == [b"a", b"b"]


@pytest.mark.drill
def test_a_restore_does_not_stop_a_cluster_that_has_a_silent_member(bed):
    bed.gateway.faults["ecs"] = "stale"
    bed.kill(bed.followers()[0], replace=False)
    bed.until(lambda: "silent" in bed.command("status", status=None), "the report")
    assert "is silent" in bed.command("restore", "--yes", "--revision", 1, status=2)
    assert bed.record.restore is None


@pytest.mark.drill
def test_the_v2_keys_are_exported_and_restored_too(new_v2_bed):
    bed = new_v2_bed(members=1).start(writing=False)

    def write(name):
        index = bed.v2("PUT", f"folder/{name}?value={name}")["modifiedIndex"]
        bed.until(
            lambda: any(each.index >= index for each in V2Dump.listed(bed.vault, bed.record.generation)),
            "a dump",
        )
        return index

    def values():
        bed.settle()
        return sorted(node["value"] for node in bed.v2("GET", "folder")["nodes"])

    bed.v2("PUT", "lock?value=past&ttl=600")
    write("a")
    then = datetime.now(UTC).isoformat()
    write("b")
    bed.command("export", "both.db")
    bed.v2("PUT", "lock?value=present&ttl=600")
    last = write("c")
    said = bed.command("restore", "--yes", "--time", then)
    assert "1 key with a lease will stay as now.\n2 keys will change" in said
    assert values() == ["a"]
    assert bed.v2("GET", "lock")["value"] == "present"
    assert write("undone") > last + REVISION_GAP
    undo(bed, said)
    assert values() == ["a", "b", "c"]

    assert "add --v2-keys" in bed.command("restore", "--yes", "--file", "both.db", status=2)
    listing = bed.folder / "both.db.v2.json"
    edited = json.loads(listing.read_text())
    (folder,) = (node for node in edited["node"]["nodes"] if node.get("dir"))
    folder["nodes"][0]["modifiedIndex"] = 10**12  # A cluster that has run much longer has such a high index.
    listing.write_text(json.dumps(edited, indent=2), encoding="utf-8-sig", newline="\r\n")
    bed.command("restore", "--yes", "--file", "both.db", "--v2-keys", listing)
    assert values() == ["a", "b"]
    assert write("d") > 10**12
