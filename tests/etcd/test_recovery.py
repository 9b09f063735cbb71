"""Tests recovery from the loss of quorum or of every task, also with damaged or missing backups."""

import time

import grpc
import pytest

from etcd_agent.runtime.backup import v2
from etcd_agent.runtime.backup.snapshot import append_checksum
from etcd_agent.runtime.etcd.api import pb
from etcd_agent.runtime.etcd.storage.bolt import Bolt
from etcd_agent.runtime.vault.catalog import V2Dump, now_ms


def test_a_survivor_of_three_brings_back_all_it_had(bed):
    survivor = bed.followers()[0]
    # With S3 failing, the next writes will be only on the survivor's disk, and not in the backup.
    bed.gateway.faults["s3"] = "failing"
    bed.more_writes(50)
    had = bed.status(survivor).header.revision
    bed.kill(*(task for task in bed.tasks if task is not survivor))
    bed.gateway.faults.clear()
    bed.verify(may_lose=lambda write: had < write.revision, generations=2)
    assert survivor in bed.tasks


def test_total_loss_costs_only_what_was_not_yet_shipped(bed):
    shipped = bed.shipped()
    bed.kill(*bed.tasks)
    lost = bed.verify(may_lose=lambda write: write.acknowledged > shipped, generations=2)
    (report,) = bed.lines("recovered")
    assert report["may_have_lost_writes"]
    assert all(write.revision > report["revision"] for write in lost)
    bed.until(
        lambda: any(line["LossyRecovery"] for line in bed.lines("metrics") if "HasLeader" in line), "a metric"
    )


def test_stopping_every_task_at_once_loses_nothing(bed):
    bed.stop_all()
    bed.verify(generations=2)
    assert [line["may_have_lost_writes"] for line in bed.lines("recovered")] == [False]


def test_every_key_comes_back_exactly_and_watchers_must_list_again(new_bed):
    bed = new_bed(members=1).start(writing=False)
    with bed.client() as client:
        lease = client.leases.LeaseGrant(pb.LeaseGrantRequest(TTL=600)).ID
        revoked = client.leases.LeaseGrant(pb.LeaseGrantRequest(TTL=600)).ID
        for key in (b"z", b"\xff\x00binary", b"a", b"gone/1", b"gone/2"):
            client.put(key, key * 3)
        client.put(b"a", b"")
        client.put(b"held", b"1", lease=lease)
        client.put(b"let go", b"1", lease=revoked)
        client.leases.LeaseRevoke(pb.LeaseRevokeRequest(ID=revoked))
        client.kv.DeleteRange(pb.DeleteRangeRequest(key=b"gone/", range_end=b"gone0"))
        for number in range(12):  # These values fill several segments of the change log.
            client.put(b"big/%d" % number, bytes([number]) * 1_000_000)
        before, revision = client.items(), client.status().header.revision
    bed.shipped()
    bed.kill(*bed.tasks)
    bed.settle()

    with bed.client() as client:
        assert client.items() == before
        assert (client.ttl(lease), client.ttl(revoked)) == (600, 0)
        create = pb.WatchCreateRequest(key=b"a", start_revision=revision + 1)
        replies = client.watch.Watch(iter([pb.WatchRequest(create_request=create)]), timeout=20)
        assert next(reply for reply in replies if not reply.created).compact_revision > revision
        with pytest.raises(grpc.RpcError, match="compacted"):
            client.kv.Range(pb.RangeRequest(key=b"a", revision=client.status().header.revision - 1))


@pytest.mark.drill
def test_a_revision_that_deletes_everything_and_puts_a_key_back_is_replayed(new_bed):
    bed = new_bed(members=1).start(writing=False)
    with bed.client() as client:
        for key in (b"a", b"b"):
            client.put(key, b"old")
        wipe = pb.RequestOp(request_delete_range=pb.DeleteRangeRequest(key=b"\0", range_end=b"\0"))
        put = pb.RequestOp(request_put=pb.PutRequest(key=b"a", value=b"new"))
        client.kv.Txn(pb.TxnRequest(success=[wipe, put]))
        before = client.items()
    bed.shipped()
    bed.kill(*bed.tasks)
    with bed.settle().client() as client:
        assert client.items() == before
        assert client.read() == {b"a": b"new"}


@pytest.mark.drill
def test_an_elected_leader_can_resign_after_two_recoveries_with_no_snapshot_between(new_bed):
    bed = new_bed(members=1).start(writing=False)
    with bed.client() as client:
        elected = client.put(b"leader", b"me", lease=client.grant(600)).revision
    bed.shipped()
    bed.lose_all()
    with bed.settle().client() as client:
        client.put(b"other", b"1")
        before = client.items()
    bed.shipped()
    bed.lose_all()
    bed.vault.delete(each.key for each in bed.snapshots())
    with bed.settle().client() as client:
        assert client.items() == before
    resign = f'create("leader") = "{elected}"\n\ndel leader\n\n\n'
    assert bed.etcdctl("txn", input=resign).stdout.split() == ["SUCCESS", "1"]


@pytest.fixture
def stopped(new_bed):
    """Returns a bed whose only member was killed after several snapshots and some later writes.

    Every write that was acknowledged before `bed.safe_until` is in the change log.
    """
    bed = new_bed(members=1, environment={"AGENT_SNAPSHOT_SECONDS": "3"}).start()
    bed.until(lambda: len(bed.snapshots()) >= 3, "snapshots")
    bed.more_writes()
    bed.safe_until = bed.shipped()
    bed.lose_all()
    return bed


def damage(bed, key):
    """Flips one bit of the object, and deletes its old versions, so that no sound copy remains."""
    body = bytearray(bed.vault.get(key))
    body[len(body) // 2] ^= 1
    bed.purge(key)
    bed.vault.put(key, bytes(body))


@pytest.mark.drill
def test_the_log_stands_in_for_a_corrupt_snapshot(stopped):
    damage(stopped, newest := stopped.snapshots()[-1].key)
    stopped.verify(may_lose=lambda write: write.acknowledged > stopped.safe_until, generations=2)
    assert stopped.lines("recovered")[0]["unusable"] == [newest]


@pytest.mark.drill
@pytest.mark.parametrize("what", ["a page", "a user"])
def test_and_for_one_with_a_sound_checksum_that_etcd_refuses(stopped, what):
    stopped.vault.download(newest := stopped.snapshots()[-1].key, path := stopped.folder / "damaged")
    bolt = Bolt(path, writable=True)
    bolt.replace(b"authUsers", {b"%d" % number: b"\xff" * 3000 for number in range(9)})
    root = int.from_bytes(bolt.buckets[b"authUsers"][:8], "little")
    bolt.commit()
    bolt.close()
    if what == "a page":  # Zero a page that is read only by a check of the whole file.
        with path.open("r+b") as file:
            file.seek(root * 4096)
            file.write(bytes(4096))
    append_checksum(path)
    stopped.purge(newest)
    stopped.vault.upload(path, newest)
    # A damaged user is noticed only when etcd starts, so that case takes one more generation.
    stopped.verify(lambda write: write.acknowledged > stopped.safe_until, generations=2 + (what == "a user"))
    assert stopped.lines("recovered")[-1]["unusable"] == [newest]


@pytest.mark.drill
@pytest.mark.parametrize("harm", [damage, lambda bed, key: bed.purge(key)], ids=["corrupt", "missing"])
def test_recovery_stops_at_a_hole_in_the_log_and_says_so(stopped, harm):
    for each in stopped.snapshots()[1:]:
        stopped.purge(each.key)
    hole = stopped.segments()[2]
    harm(stopped, hole.key)
    lost = stopped.verify(may_lose=lambda write: hole.first <= write.revision, generations=2)
    (report,) = stopped.lines("recovered")
    assert lost
    assert (report["revision"], report["may_have_lost_writes"]) == (hole.first - 1, True)


def test_with_no_usable_backup_the_cluster_stays_down_until_one_is_put_back(stopped):
    first, *rest = stopped.snapshots()
    sound = stopped.vault.get(first.key)
    stopped.vault.delete([first.key])
    for each in rest:
        damage(stopped, each.key)
    stopped.scheduler.launching = True
    began = time.monotonic()
    stopped.until(lambda: any(task.said("no usable snapshot") for task in stopped.tasks), "the reason")
    assert not stopped.tasks[0].probe()
    assert not stopped.writers.since(began)

    stopped.vault.put(first.key, sound)
    stopped.verify(may_lose=lambda write: write.acknowledged > stopped.safe_until, generations=2)


@pytest.mark.drill
def test_a_generation_lost_before_its_first_snapshot_is_rebuilt_from_its_parent(new_bed):
    bed = new_bed(members=1).start()
    bed.stop_all()
    bed.settle()
    shipped = bed.shipped()
    bed.lose_all()
    bed.purge("snapshots/000002/")
    bed.verify(may_lose=lambda write: write.acknowledged > shipped, generations=3)


@pytest.mark.drill
def test_a_recovery_whose_founder_is_killed_is_finished_by_the_next(stopped):
    bootstrapper = stopped.scheduler.launch()
    stopped.until(lambda: stopped.record.generation == 2, "the claim")
    stopped.kill(bootstrapper)
    stopped.settle()
    stopped.verify(lambda write: write.acknowledged > stopped.safe_until, len(stopped.record.history))
    assert stopped.record.generation == 3


@pytest.mark.drill
def test_a_compaction_ahead_of_the_log_brings_a_snapshot(new_bed):
    bed = new_bed(members=1).start()
    bed.shipped()
    bed.gateway.faults["s3"] = "failing"
    bed.more_writes(60)
    revision = bed.status(bed.leader()).header.revision
    bed.etcdctl("compact", str(revision))
    # Keep S3 failing until the agent logs the gap. Before that, an upload that read its changes before the
    # compaction could still close the gap.
    bed.until(lambda: bed.lines("change log interrupted"), "the gap")
    bed.gateway.faults.clear()
    gap = max(line["until"] for line in bed.lines("change log interrupted"))
    bed.until(lambda: bed.snapshots()[-1].revision >= gap, "a snapshot")
    bed.more_writes()
    shipped = bed.shipped()
    assert "A snapshot covers that gap" in bed.command("verify", "--all")
    bed.kill(*bed.tasks)
    bed.verify(may_lose=lambda write: write.acknowledged > shipped, generations=2)


@pytest.mark.drill
def test_with_authentication_on_it_still_deploys_and_recovers_users_and_roles(new_bed):
    bed = new_bed(clients=["app", "root"]).start(writing=False)
    root = bed.until(lambda: bed.stack.secret("root"), "root's secret")
    for command in (
        "user add root --no-password",
        "user grant-role root root",
        "role add writer",
        "role grant-permission writer readwrite w/ --prefix",
        "user add app --no-password",
        "user grant-role app writer",
        "auth enable",
    ):
        bed.etcdctl(*command.split(), secret=root)
    bed.admin = "root"
    bed.start_writing()
    bed.deploy().verify()
    bed.stop_all()
    bed.verify(generations=2)

    bed.until(bed.snapshots, "the generation's first snapshot")
    auth = bed.snapshots()[-1].auth
    bed.etcdctl("role", "add", "latecomer", secret=root)
    bed.until(lambda: bed.snapshots()[-1].auth > auth, "a snapshot of the new role")
    for generations, victims in ((3, 2), (4, 3)):
        shipped = bed.shipped()
        bed.kill(*bed.tasks[:victims])
        lost = bed.verify(lambda write, shipped=shipped: write.acknowledged > shipped, generations)
        bed.writers.forget(lost)

    assert bed.etcdctl("role", "list", secret=root).stdout.split() == ["latecomer", "writer"]
    assert "permission denied" in bed.etcdctl("put", "elsewhere", "1", check=False).stderr


@pytest.mark.drill
def test_a_v2_folder_keeps_its_ttl_and_expires_with_all_that_it_holds(new_v2_bed):
    bed = new_v2_bed(members=1).start(writing=False)
    bed.lose_all()

    def folder(name, ttl, size):
        nodes = [{"key": f"/{name}/{number}", "value": ""} for number in range(size)]
        return {"key": f"/{name}", "dir": True, "ttl": ttl, "expiration": "", "nodes": nodes}

    keys = v2.Keys(index=99, nodes=(folder("lasting", 3600, 2), folder("brief", 1, 4000)))
    bed.vault.put(V2Dump(1, keys.index, now_ms()).key, keys.encode())
    assert 0 < bed.settle().v2("GET", "lasting")["ttl"] <= 3600
    assert len(bed.v2("GET", "lasting")["nodes"]) == 2
    bed.until(lambda: [node["key"] for node in bed.v2("GET", "")["nodes"]] == ["/lasting"], "the expiry")


@pytest.mark.drill
def test_the_v2_index_never_goes_back_and_old_watchers_are_told_to_list_again(new_v2_bed):
    bed = new_v2_bed().start(writing=False)
    queued = []
    for generation in (1, 2):
        queued += [bed.v2("POST", "queue?value=job") for _ in range(20)]
        index = queued[-1]["modifiedIndex"]
        bed.until(lambda g=generation, i=index: max(V2Dump.listed(bed.vault, g)).index >= i, "a dump")
        bed.lose_all()
        for task in bed.settle().tasks:
            nodes = bed.v2("GET", "queue?sorted=true&quorum=true", task)["nodes"]
            assert [node["key"] for node in nodes] == [node["key"] for node in queued]
            assert min(node["modifiedIndex"] for node in nodes) > index
            assert bed.v2("GET", f"queue?wait=true&waitIndex={index + 1}", task, "errorCode") == 401

    written = bed.v2("PUT", "watched?value=1")
    for task in bed.tasks:
        assert bed.v2("GET", f"watched?wait=true&waitIndex={written['modifiedIndex']}", task) == written
