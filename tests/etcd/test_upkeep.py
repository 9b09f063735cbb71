"""Tests the agent's upkeep of space, certificates, old backups and metrics, and the IAM rights it uses."""

import os

import grpc
import pytest
from cryptography import x509

from etcd_agent.runtime.etcd.api import pb
from etcd_agent.runtime.names import METRIC_DIMENSION, METRIC_NAMESPACE, Metric
from tests.etcd.bed.clients import SECONDS_PER_WRITE
from tests.support.synth import resources

MIB = 1 << 20


@pytest.mark.drill
@pytest.mark.parametrize("members", [1, 3])
def test_a_full_database_takes_writes_again_once_there_is_room(new_bed, members):
    bed = new_bed(members=members, environment={"AGENT_QUOTA_BYTES": str(16 * MIB)}).start()
    with bed.client() as client:
        with pytest.raises(grpc.RpcError, match="database space exceeded"):
            # Keep the values small. Larger ones leave so many free pages that the fill triggers a
            # defragmentation.
            for number in range(2000):
                client.put(b"fill/%d" % number, os.urandom(MIB // 64))
        bed.until(
            lambda: any(line.get("QuotaUsedPercent", 0) > 90 for line in bed.lines("metrics")), "the metric"
        )
        bed.until(
            lambda: any(line.get("DatabaseFull") for line in bed.lines("metrics")), "the alarm's metric"
        )
        assert not bed.lines("alarm cleared")
        # Ignore defragmentations so far. On a busy machine, the fill leaves enough free pages to trigger
        # some.
        earlier = bed.lines("defragmenting")
        client.kv.DeleteRange(pb.DeleteRangeRequest(key=b"fill/", range_end=b"fill0"))
    bed.until(lambda: bed.lines("alarm cleared"), "the alarm to clear")
    bed.verify()
    assert all(bed.status(task).dbSize < 4 * MIB for task in bed.tasks)

    steps = sorted(bed.lines("defragmenting") + bed.lines("defragmented"), key=lambda line: line["time"])
    assert [line["event"] for line in steps] == ["defragmenting", "defragmented"] * (len(steps) // 2)
    since = [line["member"] for line in bed.lines("defragmenting") if line not in earlier]
    assert set(since) == {task.address for task in bed.tasks}
    # Allow one extra defragmentation, which the leader may have chosen just before the deletion.
    assert len(since) <= members + 1
    on_itself = any(
        line["member"] == task.address for task in bed.tasks for line in task.lines("defragmenting")
    )
    assert on_itself == (members == 1)


@pytest.mark.drill
def test_a_database_full_of_history_takes_writes_again_while_s3_is_away(new_bed):
    bed = new_bed(environment={"AGENT_QUOTA_BYTES": str(16 * MIB)}).start()
    bed.shipped()
    bed.gateway.faults["s3"] = "failing"
    with bed.client() as client:
        with pytest.raises(grpc.RpcError, match="database space exceeded"):
            for number in range(2000):
                client.put(b"fill/%d" % number, os.urandom(MIB // 16))
        client.kv.DeleteRange(pb.DeleteRangeRequest(key=b"fill/", range_end=b"fill0"))
        deleted_at = client.status().header.revision
    bed.until(lambda: bed.lines("alarm cleared"), "the alarm to clear")
    bed.more_writes()
    bed.gateway.faults.clear()
    bed.until(lambda: bed.snapshots()[-1].revision >= deleted_at, "a snapshot that covers the gap")
    bed.verify()


@pytest.mark.drill
def test_history_never_fills_the_quota_and_only_an_outage_of_s3_costs_a_gap_in_the_log(new_bed):
    quota = 32 * MIB
    bed = new_bed(members=1, environment={"AGENT_QUOTA_BYTES": str(quota)}).start()

    def overwrite_more_than_the_quota(between_rounds):
        """Overwrites a few keys with more than the quota in all, and returns the last revision.

        If etcd refuses a write, the test fails.
        """
        with bed.client() as client:
            for _ in range(9):
                for number in range(16):
                    revision = client.put(b"busy/%d" % (number % 4), os.urandom(quota // 128)).revision
                between_rounds()
        return revision

    overwrite_more_than_the_quota(bed.shipped)
    assert not bed.lines("change log interrupted")
    assert not bed.lines("defragmenting")

    bed.gateway.faults["s3"] = "failing"
    revision = overwrite_more_than_the_quota(lambda: bed.more_writes(round(1 / SECONDS_PER_WRITE)))
    bed.gateway.faults.clear()
    bed.until(lambda: bed.snapshots()[-1].revision >= revision, "a snapshot that covers the gap")


@pytest.mark.drill
def test_recent_writes_may_take_half_of_the_tasks_memory(new_bed):
    # Raise the quota, because this test is about memory. etcd cannot reuse pages while a snapshot is being
    # read, so the default quota could fill up.
    bed = new_bed(members=1, memory_mib=1024, environment={"AGENT_QUOTA_BYTES": str(1024 * MIB)})
    bed.need_vpc()
    (task,), value = bed.start(writing=False).tasks, bytes(int(1.4 * MIB))
    pid = task.etcd_pid()
    with bed.client() as client:
        for number in range(1, 512 * MIB // len(value)):
            revision = client.put(b"large", value).revision
            if number % 100 == 0:
                client.kv.Compact(pb.CompactionRequest(revision=revision, physical=True))
    assert task.etcd_pid() == pid


@pytest.mark.drill
def test_certificates_are_renewed_without_a_restart(new_bed):
    lives = dict.fromkeys(("AGENT_MEMBER_CERTIFICATE_SECONDS", "AGENT_CLIENT_CERTIFICATE_SECONDS"), "20")
    bed = new_bed(environment=lives).start()
    first, tasks = bed.secret(), bed.tasks
    pems = [first["cert"].encode(), *((task.volume / "tls/member.pem").read_bytes() for task in tasks)]
    expiry = max(x509.load_pem_x509_certificate(pem).not_valid_after_utc for pem in pems).isoformat()
    bed.until(lambda: max(line["time"] for line in bed.lines()) > expiry, "the first certificates to expire")

    assert bed.etcdctl(
        "--dial-timeout=1s", "--command-timeout=1s", "get", "x", secret=first, check=False
    ).returncode
    assert bed.tasks == tasks
    assert not any(task.said("etcd is not running") for task in tasks)
    # Replacing the leader forces new connections, which need the renewed certificates.
    bed.kill(bed.leader())
    bed.verify()


@pytest.mark.drill
def test_old_backups_are_pruned_and_the_rest_still_recover_everything(new_bed):
    bed = new_bed(
        members=1, environment={"AGENT_SNAPSHOT_SECONDS": "1", "AGENT_RETENTION_SECONDS": "1"}
    ).start()
    bed.until(lambda: bed.snapshots()[0].revision > 1, "the first snapshot to go")
    bed.until(lambda: (log := bed.segments()) and log[0].first > 2, "the first segment to go")

    # The gateway never sees these allowed actions. Only a failed upload is aborted, and AWS's services call
    # KMS on the role's behalf.
    unseen = {"s3:AbortMultipartUpload", "kms:Decrypt", "kms:GenerateDataKey"}
    unseen.add("ecs:StopTask")  # Only a stalled member calls StopTask.
    shipped = bed.shipped()
    bed.kill(*bed.tasks)
    bed.verify(may_lose=lambda write: write.acknowledged > shipped, generations=2)
    actions = [each["Action"] for each in bed.stack.policy()]
    allowed = {action for each in actions for action in ([each] if isinstance(each, str) else each)}
    assert bed.gateway.calls == allowed - unseen


def test_the_emulator_refuses_what_the_task_role_lacks(new_bed):
    bed = new_bed(members=1)
    other = new_bed(members=1)
    task = bed.scheduler.launch(AGENT_BUCKET=other.stack.bucket)
    bed.until(lambda: task.said("AccessDenied"), "a refusal")
    assert bed.gateway.denied


# The metrics that this test cannot expect. REPLICA_BEHIND needs a replica, and a member measures the other
# two only after 15 minutes.
RARE = {Metric.REPLICA_BEHIND, Metric.LIVE_BYTES, Metric.HISTORY_BYTES}


def test_every_metric_that_an_alarm_or_the_dashboard_reads_is_emitted(new_bed):
    bed = new_bed(members=1).start()
    alarms = resources(bed.stack.template, "AWS::CloudWatch::Alarm").values()
    read = {(alarm["Namespace"], alarm["MetricName"], *alarm["Dimensions"][0].values()) for alarm in alarms}
    assert {namespace for namespace, *_ in read} == {METRIC_NAMESPACE}

    def emitted():
        return {
            (directive["Namespace"], metric["Name"], METRIC_DIMENSION, line[METRIC_DIMENSION])
            for line in bed.lines("metrics")
            for directive in line["_aws"]["CloudWatchMetrics"]
            for metric in directive["Metrics"]
            if directive["Dimensions"] == [[METRIC_DIMENSION]] and isinstance(line[metric["Name"]], float)
        }

    with bed.client() as client:
        client.read()
    bed.until(
        lambda: read <= (now := emitted()) and {name for _, name, *_ in now} == set(Metric) - RARE,
        "every metric",
    )


@pytest.mark.drill
def test_a_change_of_leader_is_counted_once_and_a_new_member_never(new_bed):
    # The election time-out is long, so that a busy machine causes no extra election.
    bed = new_bed(election_timeout_ms=2500, heartbeat_ms=250).start(writing=False)

    def counted():
        return [task for task in bed.tasks for line in task.lines("metrics") if line.get("LeaderChanges")]

    heir = bed.followers()[0]
    bed.until(lambda: any(line.get("HasLeader") for line in heir.lines("metrics")), "it to know its leader")
    bed.etcdctl("move-leader", f"{bed.status(heir).header.member_id:x}", task=bed.leader())
    bed.until(lambda: any("Voters" in line for line in heir.lines("metrics")) and counted(), "its report")
    assert counted() == [heir]
