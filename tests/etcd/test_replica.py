"""Tests the replica, including the loss of a region, after which a new stack is restored from it alone."""

import json
import time
from collections import Counter

import pytest

from etcd_agent.runtime.etcd.storage.database import Database
from etcd_agent.runtime.names import PRUNED_TAG
from etcd_agent.runtime.vault.bucket import Vault
from etcd_agent.runtime.vault.catalog import Segment, Snapshot
from etcd_agent.runtime.vault.record import Generation
from etcd_agent.runtime.vault.status import read_status
from tests.etcd.bed.cluster import Session
from tests.support import command
from tests.support.intrinsics import ACCOUNT
from tests.support.synth import resources

STORED_AGAIN = "stored again for the replica"


def replicate(bed, replica=None):
    """Creates a replica bucket, replicates the vault to it by the template's rule, and returns the replica.

    The emulator copies objects at once, so tests simulate a delay by deleting objects from the replica.
    """
    s3 = bed.aws.client("s3")
    s3.create_bucket(Bucket=(replica := replica or f"{bed.stack.bucket}-replica"))
    s3.put_bucket_versioning(Bucket=replica, VersioningConfiguration={"Status": "Enabled"})
    buckets = resources(bed.stack.template, "AWS::S3::Bucket").values()
    ((rule,),) = (
        each["ReplicationConfiguration"]["Rules"] for each in buckets if "ReplicationConfiguration" in each
    )
    rule = {key: rule[key] for key in ("Status", "Priority", "Filter", "DeleteMarkerReplication")}
    s3.put_bucket_replication(
        Bucket=bed.stack.bucket,
        ReplicationConfiguration={
            "Role": f"arn:aws:iam::{ACCOUNT}:role/replication",
            "Rules": [rule | {"Destination": {"Bucket": f"arn:aws:s3:::{replica}"}}],
        },
    )
    return Vault(Session(bed.aws.url), replica)


@pytest.mark.drill
def test_a_new_stack_is_restored_from_the_replica_and_what_is_late_costs_only_the_tail(new_bed, tmp_path):
    pruning = {"AGENT_SNAPSHOT_SECONDS": "3", "AGENT_RETENTION_SECONDS": "1"}
    bed = new_bed(members=1, replica_region="eu-central-1", environment=pruning)
    replica = replicate(bed)
    bed.start().until(lambda: bed.snapshots()[0].revision > 1, "pruning")
    bed.more_writes(40)
    bed.shipped()
    with bed.client() as client:
        before = client.items()
    bed.lose_all()
    assert not bed.gateway.denied

    first, *_, newest = Snapshot.listed(replica)
    assert first.revision == 1
    s3 = bed.aws.client("s3")
    where = {"Bucket": bed.stack.bucket, "Key": first.key}
    (marker,) = s3.list_object_versions(Bucket=bed.stack.bucket, Prefix=first.key)["DeleteMarkers"]
    s3.delete_object(**where, VersionId=marker["VersionId"])
    tags = s3.get_object_tagging(**where)
    assert {each["Key"]: each["Value"] for each in tags["TagSet"]} == PRUNED_TAG
    record = bed.record
    bed.purge("")

    def run(name, *arguments, **options):
        return command.run(bed.aws, name, "--vault", replica.bucket, *arguments, **options)

    run("verify", "--all")
    assert "is a replica" in run("restore", "--yes", "--revision", 1, status=2)
    assert "is a replica" in run("pause", status=2)

    late = list(Segment.listed(replica))[-2]
    replica.delete(
        [
            late.key,
            *(each.key for each in Snapshot.listed(replica) if each.revision >= late.first),
            newest.key,
        ]
    )
    unseen = Generation(number=2, id="unseen", began_at=time.time(), start=10**9, reason="restore")
    replica.put(
        "cluster.json",
        record.replace(generation=2, history=(*record.history, unseen)).model_dump_json().encode(),
    )
    said = run("export", tmp_path / "ahead.db")
    assert all(words in said for words in ("generation 2 has no", f"lacks revision {late.first}"))
    bed.purge("cluster.json", replica)
    kept = [each for each in before if each.mod_revision < late.first]
    *_, value = run(
        "get", kept[0].key.decode(), "--revision", late.first - 1
    ).splitlines()  # A warning precedes the value.
    assert value == kept[0].value.decode()
    assert "has not reached this replica" in run("history", "w/")
    assert f" {len(kept):,}  w/\n" in run("usage")
    assert f"at revision {late.first - 1}" in run("export", tmp_path / "replica.db")

    new = new_bed(members=1).start(writing=False)
    new.command("restore", "--yes", "--file", tmp_path / "replica.db")
    with new.settle().client() as client:
        assert client.items() == kept


@pytest.mark.drill
def test_a_replica_that_two_clusters_have_used_gives_the_keys_of_only_one(new_bed, tmp_path):
    def fill(name, count, replica=None):
        bed = new_bed(members=1, replica_region="eu-central-1")
        replica = replicate(bed, replica)
        with bed.start(writing=False).client() as client:
            for number in range(count):
                client.put(b"%s/%d" % (name, number), b"1")
                if number in (count // 2, count - 1):
                    bed.shipped()
        bed.lose_all()
        return bed, replica

    def exported(name):
        said = command.run(old.aws, "export", "--vault", replica.bucket, path := tmp_path / name)
        with Database(path) as database:
            return Counter(event.kv.key.partition(b"/")[0] for event in database.events()), said

    old, replica = fill(b"old", 50)
    fill(b"new", 100, replica.bucket)
    assert exported("both.db")[0] == {b"new": 100}
    assert "Nothing is damaged" in command.run(old.aws, "verify", "--all", "--vault", replica.bucket)

    # S3 replicates objects in any order, so the second cluster's backups can arrive before its record.
    old.purge("cluster.json", replica)
    assert exported("no-record.db")[0] == {b"new": 100}
    replica.put("cluster.json", old.vault.get("cluster.json"))
    keys, said = exported("old-record.db")
    assert keys == {b"old": 50}
    assert "belongs to another cluster's history" in said


@pytest.mark.drill
def test_what_s3_fails_to_copy_is_reported_and_stored_again_and_a_new_replica_is_filled_at_once(new_bed):
    bed = new_bed(members=1, replica_region="eu-central-1")
    replica = replicate(bed)
    bed.start(writing=False).until(lambda: (r := read_status(bed.vault)) and r.replicated_revision, "a check")

    def problems():
        return json.loads(bed.command("status", "--json", status=None))["problems"]

    def behind():
        return [line["ReplicaBehind"] for line in bed.lines("metrics") if "ReplicaBehind" in line][-1:]

    with bed.client() as client:
        bed.gateway.replication["/log/"] = "FAILED"
        client.put(b"key", b"1")
    bed.shipped()
    (segment,) = bed.segments()
    bed.until(lambda: any(line["object"] == segment.key for line in bed.lines(STORED_AGAIN)), "another try")
    bed.until(lambda: any(segment.key in each for each in problems()), "the report")
    assert behind() == [1]
    assert len(next(replica.versions(segment.key)).stored) == 2
    bed.gateway.replication.clear()
    bed.until(lambda: not problems() and behind() == [0], "the end of the alarm")

    moved = replicate(bed, f"{replica.bucket}-moved")
    bed.deploy(replica_region="eu-west-1").until(lambda: any(Snapshot.listed(moved)), "a snapshot there")
