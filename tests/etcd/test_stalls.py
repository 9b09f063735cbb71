"""Tests that a stalled member is replaced while the others serve, but not if all members stall."""

import contextlib
import os
import subprocess
import time
from pathlib import Path

import pytest

from etcd_agent.runtime.duties.stall import STALL_SECONDS
from etcd_agent.runtime.etcd.storage.database import DATABASE
from etcd_agent.runtime.names import CLIENT_PORT, Metric
from etcd_agent.runtime.probe import FRESH_SECONDS
from tests.etcd.bed.cgroups import Cgroup
from tests.support.observing import status
from tests.support.stalls import await_replacement, with_own_disks
from tests.support.tools import tool

pytestmark = pytest.mark.drill


def has_client_sockets(task):
    line = [tool("ss"), "-Htn", "state", "established", "state", "listening", f"sport = :{CLIENT_PORT}"]
    return subprocess.check_output([tool("nsenter"), f"--net=/proc/{task.process.pid}/ns/net", *line])


@contextlib.contextmanager
def starved(task):
    """Starves the task's etcd of CPU, but not its agent, and kills the task when the block ends.

    etcd is then always runnable but makes no progress, as if it were in a busy loop.
    """
    cgroup = Cgroup(f"starved-{task.id}", cpu_units=11, memory_mib=2048)
    with subprocess.Popen(cgroup.command([tool("yes")]), stdout=subprocess.DEVNULL) as spinner:
        try:
            for thread in Path(f"/proc/{task.etcd_pid()}/task").iterdir():
                os.sched_setscheduler(int(thread.name), os.SCHED_IDLE, os.sched_param(0))
            cgroup.adopt(task.etcd_pid())
            yield
        finally:
            spinner.kill()
            task.kill()
    cgroup.remove()


def test_a_frozen_disk_is_waited_for_if_all_share_it_and_replaced_if_not(new_bed):
    bed = with_own_disks(new_bed())
    tasks, leader = bed.tasks, bed.leader()
    for task in tasks:
        task.disk.freeze()
    enough = time.monotonic() + 10 + max(STALL_SECONDS, FRESH_SECONDS)
    bed.until(lambda: time.monotonic() > enough, "longer than a stall may last")
    assert bed.tasks == tasks
    assert not any(task.turned_unhealthy for task in tasks)
    for task in tasks:
        reports = [line for line in task.lines("metrics") if Metric.HAS_LEADER in line]
        assert reports[-1][Metric.HAS_LEADER] == 0, "no alarm would fire"

    for task in tasks:
        if task is not leader:
            task.disk.thaw()
    await_replacement(bed, leader)
    bed.until(lambda: not has_client_sockets(leader), "the stalled etcd to send its clients away")
    bed.kill(leader)  # ECS would kill the task after the stop timeout.
    bed.verify(unhealthy=[leader])
    assert len(bed.lines("stalled member removed")) == 1


def test_an_etcd_that_is_busy_and_serves_nobody_is_replaced(bed):
    bed.need_vpc()
    task = bed.followers()[0]
    with starved(task):
        await_replacement(bed, task)
    assert task.lines("stalled member removed")
    bed.verify(unhealthy=[task])


def test_status_names_a_member_that_gets_more_time(new_bed):
    bed = with_own_disks(new_bed())
    task = bed.followers()[0]
    with (task.volume / "members" / task.id / "data" / DATABASE).with_name("db.tmp.1").open("wb") as copy:
        # Fake the temporary file of a long defragmentation, for which the agent allows a stall more time.
        copy.truncate(1 << 30)
    task.disk.freeze()
    problem = f"{task.id} cannot serve while the other members can"
    bed.until(lambda: problem in status(bed)["problems"], "status to say so")
    task.disk.thaw()
    bed.verify()
    assert task in bed.tasks


def test_a_task_that_stays_stopping_on_a_dead_host_does_not_block_its_replacement(bed):
    dark = bed.followers()[0]
    with bed.scheduler.lock:
        dark.go_dark()
    assert dark.description() == {
        "lastStatus": "STOPPING",
        "desiredStatus": "STOPPED",
        "healthStatus": "HEALTHY",
    }
    await_replacement(bed, dark)
    assert dark.address in bed.record.members, "it may still be running etcd"
    with bed.scheduler.lock:
        dark.end()
    bed.verify()
