"""Tests the cluster while S3, KMS and ECS fail, hang or give stale answers."""

import os

import pytest

from etcd_agent.runtime.errors import AgentError
from etcd_agent.runtime.vault import false_404s
from etcd_agent.runtime.vault.bucket import Vault
from etcd_agent.runtime.vault.objects import Missing
from tests.etcd.bed.cluster import Session

SERVICES = ("s3", "kms", "ecs", "secretsmanager")


def test_a_formed_cluster_serves_and_stays_healthy_without_aws(bed):
    bed.gateway.faults = dict.fromkeys(SERVICES, "failing")
    bed.until(
        lambda: any(line.get("BackupAgeSeconds", 0) > 5 for line in bed.lines("metrics")), "a stale backup"
    )
    bed.more_writes()
    assert all(task.probe() for task in bed.tasks)
    bed.gateway.faults = {}
    shipped = bed.shipped()
    bed.kill(*bed.tasks)
    bed.verify(may_lose=lambda write: write.acknowledged > shipped, generations=2)


@pytest.mark.drill
@pytest.mark.parametrize(
    ("faults", "services"),
    [
        (["failing", "throttling"], ["kms", "ecs", "s3"]),
        (["hanging"], ["kms", "ecs", "s3"]),
        (["losing replies"], ["kms", "ecs", "s3"]),
        (["stale"], ["ecs", "s3"]),  # KMS has no answer that could be stale.
    ],
    ids=["refusing", "hanging", "losing replies", "stale"],
)
def test_a_replacement_gets_through_each_service_misbehaving_in_turn(shared_bed, faults, services):
    """Injects S3's faults into a steady cluster, then each service's while a dead member is replaced."""
    bed, struck = shared_bed, shared_bed.gateway.struck

    def endure(service, fault, calls):
        # Wait for fewer calls when they hang, because each then takes 5 s.
        before, calls = struck[service], 4 if fault == "hanging" else calls
        bed.gateway.faults = {service: fault}
        bed.until(
            lambda: struck[service] >= before + calls or (bed.scheduler.steady() and dead), f"{service} calls"
        )
        bed.more_writes()

    dead = None
    for fault in faults:
        endure("s3", fault, 20)
    for service in services:
        before = struck[service]
        bed.gateway.faults = {service: faults[0]}
        bed.kill(dead := bed.followers()[0])
        for fault in faults:
            endure(service, fault, 40 if service == "s3" else 8)
            assert struck[service] > before
            before = struck[service]
        bed.gateway.faults = {}
        bed.verify()


@pytest.mark.drill
def test_a_first_start_whose_every_write_loses_its_reply_makes_one_cluster(new_bed):
    bed = new_bed()
    bed.gateway.faults["s3"] = "losing replies"
    bed.scheduler.launching = True
    bed.until(lambda: bed.record.generation >= 2, "claims")
    bed.gateway.faults.clear()
    bed.start().verify()


@pytest.mark.drill
def test_silent_members_that_ecs_has_not_confirmed_dead_are_waited_for(bed):
    bed.gateway.faults["ecs"] = "stale"
    shipped = bed.shipped()
    bed.kill(*bed.tasks)
    bed.until(
        lambda: len(bed.tasks) == 3 and all(task.said("may still be running") for task in bed.tasks),
        "waiting",
    )
    before = bed.gateway.struck["ecs"]
    bed.until(lambda: bed.gateway.struck["ecs"] > before + 30, "more stale answers")
    assert bed.record.generation == 1
    bed.gateway.faults.clear()
    bed.verify(may_lose=lambda write: write.acknowledged > shipped, generations=2)


@pytest.mark.drill
@pytest.mark.parametrize("fault", ["failing", "hanging"])
def test_a_task_leaves_cleanly_while_aws_is_down(shared_bed, fault):
    bed = shared_bed
    bed.scheduler.launching = False
    bed.gateway.faults = dict.fromkeys(SERVICES, fault)
    (leader := bed.leader()).terminate()
    bed.until(lambda: leader.state == "STOPPED", "it to stop")
    assert leader.status == 0
    assert leader.id not in bed.etcdctl("member", "list").stdout
    bed.gateway.faults.clear()
    bed.verify()


@pytest.mark.drill
def test_an_election_while_s3_is_away_does_not_make_the_backup_seem_fresh(bed):
    def ages(tasks):
        lines = (line for task in tasks for line in task.lines("metrics"))
        return [line["BackupAgeSeconds"] for line in lines if "BackupAgeSeconds" in line]

    leader, followers = bed.leader(), bed.followers()
    reported = [len(ages([task])) for task in followers]
    bed.gateway.faults["s3"] = "failing"
    age = bed.until(lambda: (last := ages([leader])[-1]) > 5 and last, "a stale backup")
    bed.kill(leader, replace=False)
    since = bed.until(
        lambda: [each for task, old in zip(followers, reported, strict=True) for each in ages([task])[old:]],
        "the next leader's report",
    )
    assert age < min(since) < age + 120


@pytest.mark.drill
def test_false_404s_cause_no_false_report_and_no_loss(new_bed, monkeypatch, tmp_path):
    bed = new_bed(members=1)
    bed.gateway.false_404s = 0.2
    bed.start()
    for _ in range(3):
        shipped = bed.shipped()
    bed.kill(*bed.tasks)
    bed.verify(may_lose=lambda write: write.acknowledged > shipped, generations=2)
    assert "missing" not in bed.command("verify", AWS_ENDPOINT_URL=bed.gateway.url)
    assert bed.gateway.false_404s_given
    assert not bed.lines("record repaired")
    # Leave out etcd's own log lines, because etcd 3.6 and later use the word "missing" for unrelated things.
    assert not [line for line in bed.lines() if line["event"] != "etcd" and "missing" in str(line).lower()]

    # Read often enough that each kind of request is almost certain to get a false 404.
    vault, body = Vault(Session(bed.gateway.url), bed.stack.bucket), os.urandom(100)
    vault.put("uploads/there", body)
    for _ in range(20):
        version = vault.head("uploads/there").version
        vault.download("uploads/there", tmp_path / "copy")
        assert vault.get("uploads/there", version) == (tmp_path / "copy").read_bytes() == body
    with pytest.raises(Missing):
        vault.get("uploads/the")

    bed.gateway.false_404s = 1
    monkeypatch.setattr(false_404s, "PAUSE_SECONDS", 0)
    with pytest.raises(AgentError, match="S3 lists uploads/there but does not serve it yet"):
        vault.etag("uploads/there")
