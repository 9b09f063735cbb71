"""Tests that a hung etcd or task is restarted or replaced, and that an etcd which is only busy is not."""

import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from etcd_agent.runtime.etcd.api import pb
from etcd_agent.runtime.member.watchdog import HANG_SECONDS

pytestmark = pytest.mark.drill


def test_a_hung_etcd_is_restarted_on_its_disk_and_a_spare_joins(bed):
    task = bed.followers()[0]
    os.kill(task.etcd_pid(), signal.SIGSTOP)
    bed.scheduler.launching = False
    spare = bed.scheduler.launch()
    bed.until(lambda: spare.healthy, "the spare to vote")
    assert [line["action"] for line in task.lines("decision") if line["reason"] == "etcd hangs"] == [
        "restart"
    ]
    bed.verify()


def test_the_only_etcd_is_restarted_while_aws_hangs_too(new_bed):
    bed = new_bed(members=1).start()
    bed.gateway.faults = dict.fromkeys(("s3", "kms", "ecs"), "hanging")
    os.kill(bed.tasks[0].etcd_pid(), signal.SIGSTOP)
    bed.until(lambda: bed.tasks[0].said("etcd hangs"), "the restart")
    bed.more_writes()
    bed.gateway.faults = {}
    bed.verify()


def test_a_frozen_task_does_not_block_the_replacement_that_ecs_waits_for(bed):
    frozen = bed.followers()[0]
    frozen.starts_at -= 3600  # Backdate the task's start, so that its health check grace period is over.
    frozen.signal(signal.SIGSTOP)
    bed.until(lambda: not frozen.wanted, "ECS to stop it")
    assert [task.healthy for task in bed.tasks] == [True] * 3
    assert frozen.address in bed.record.members, "it may still be running etcd"
    frozen.signal(signal.SIGCONT)
    bed.verify(unhealthy=[frozen])
    assert not frozen.said("etcd hangs")


def test_a_defragmentation_that_waits_for_a_slow_reader_is_left_alone(new_bed):
    bed = new_bed(members=1).start(writing=False)
    (task,), pid = bed.tasks, bed.tasks[0].etcd_pid()
    with bed.client() as client, bed.client() as reader, ThreadPoolExecutor() as pool:
        for number in range(60):  # Write more than gRPC can buffer, so that the download below stalls.
            client.put(b"fill/%d" % number, os.urandom(1 << 20))
        download = reader.maintenance.Snapshot(pb.SnapshotRequest())
        next(download)
        defragmenting = pool.submit(client.maintenance.Defragment, pb.DefragmentRequest(), timeout=150)
        bed.until(lambda: not bed.status(task), "etcd to block")
        enough = time.monotonic() + 2 * HANG_SECONDS
        bed.until(lambda: bed.status(task) or time.monotonic() > enough, "longer than a hang may last")
        assert not defragmenting.done()
        download.cancel()
        defragmenting.result()
    assert task.etcd_pid() == pid
    assert not task.turned_unhealthy
