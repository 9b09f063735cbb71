"""Tests first starts, deployments, and crashes after which a quorum remains."""

import os
import signal

import grpc
import pytest

from tests.etcd.bed.clients import Client


def verify_first_start(bed):
    assert not [line for line in bed.lines("failed") if "repair" in line["error"]]
    bed.verify()
    assert len(bed.scheduler.tasks) == bed.scheduler.desired
    assert len(bed.lines("generation begun")) == 1


def test_only_a_client_with_the_secret_gets_in_and_only_on_the_client_port(new_bed):
    bed = new_bed(members=1).start(writing=False)
    address, secret = bed.tasks[0].address, bed.secret()
    with bed.client() as client:
        client.put(b"greeting", b"hello")
        assert client.read() == {b"greeting": b"hello"}

    stranger = new_bed(members=1).start(writing=False).secret() | {"ca": secret["ca"]}
    for credentials, port in (({"ca": secret["ca"]}, 2379), (stranger, 2379), (secret, 2380)):
        with Client(credentials, address, port) as client, pytest.raises(grpc.RpcError) as refusal:
            client.read()
        assert refusal.value.code() == grpc.StatusCode.UNAVAILABLE
    assert bed.until(
        lambda: bed.tasks[0].said("client certificate authentication failed"), "the peer's refusal"
    )


def test_tasks_started_at_once_become_one_cluster_and_a_rolling_deployment_keeps_its_data(bed):
    verify_first_start(bed)
    before = set(bed.tasks)
    bed.deploy().verify()
    assert not before & set(bed.tasks)
    assert [task.status for task in before] == [0, 0, 0]


@pytest.mark.drill
def test_five_members_start_at_once_replace_two_shrink_to_three_and_grow_again(new_bed):
    bed = new_bed(members=5).start()
    verify_first_start(bed)
    bed.kill(bed.leader(), bed.followers()[0])
    bed.verify()
    for members in (3, 5):
        assert len(bed.deploy(members=members).tasks) == members
        bed.verify()


@pytest.mark.drill
def test_a_killed_follower_and_then_a_killed_leader_are_replaced(bed):
    bed.kill(bed.followers()[0])
    bed.verify()
    bed.kill(bed.leader())
    bed.verify()
    bed.until(lambda: set(bed.record.members) == {task.address for task in bed.tasks}, "a tidy record")


@pytest.mark.drill
def test_tasks_killed_while_joining_are_cleaned_up_and_hold_up_no_deployment(shared_bed):
    bed = shared_bed

    def kill_a_new_task_at(action):
        task = bed.scheduler.launch()
        bed.until(lambda: any(line["action"] == action for line in task.lines("decision")), action)
        bed.kill(task)
        bed.verify()

    kill_a_new_task_at("join")
    kill_a_new_task_at("promote")
    bed.deploy().verify()


@pytest.mark.drill
def test_a_task_killed_while_leaving_is_cleaned_up(shared_bed):
    bed = shared_bed
    task = bed.leader()
    task.terminate()
    bed.until(lambda: task.said("told to stop"), "it to begin leaving")
    bed.kill(task)
    bed.verify()


@pytest.mark.drill
def test_a_first_start_whose_winner_is_killed_is_finished_by_the_next(new_bed):
    bed = new_bed()
    winner = bed.scheduler.launch()
    bed.until(lambda: bed.record.generation, "the claim")
    bed.kill(winner)
    bed.start()
    bed.verify(generations=len(bed.record.history))
    assert bed.record.generation == 2


@pytest.mark.drill
def test_a_crashed_etcd_restarts_on_its_disk_without_aws(shared_bed):
    bed, tasks = shared_bed, shared_bed.tasks
    assert not any(task.said("etcd is not running") for task in tasks)
    bed.gateway.faults = dict.fromkeys(("s3", "kms", "ecs"), "failing")
    for task in tasks:
        os.kill(task.etcd_pid(), signal.SIGKILL)
    bed.until(lambda: all(task.said("etcd is not running") for task in tasks), "restarts")
    bed.more_writes()
    bed.gateway.faults = {}
    bed.verify()
    assert bed.tasks == tasks


@pytest.mark.drill
def test_a_version_that_cannot_roll_is_refused_before_membership_changes(shared_bed, tmp_path):
    bed = shared_bed
    (tmp_path / "etcd").write_text("#!/bin/sh\necho etcd Version: 3.99.0\n")
    (tmp_path / "etcd").chmod(0o755)
    tmp_path.chmod(0o755)
    before = bed.record
    task = bed.scheduler.launch(PATH=f"{tmp_path}:{bed.scheduler.revision.environment['PATH']}")
    bed.until(lambda: task.state == "STOPPED", "the refusal")
    assert task.status == 1
    minor = int(bed.status(bed.leader()).version.split(".")[1])
    assert task.lines("giving up")[0]["cause"].endswith(f"deploy 3.{minor + 1} first")
    assert bed.record == before
    bed.verify()
