"""Tests that members whose etcd is killed keep their disks, and that no recovery begins."""

import os
import signal
import subprocess

import pytest

from etcd_agent.runtime.control.decision import CRASH_LIMIT, IRREVERSIBLE
from etcd_agent.runtime.names import CLIENT_PORT, Metric
from tests.support.tools import tool

pytestmark = pytest.mark.drill
READERS = 30


def read_until_killed(bed, tasks):
    """Has many clients read all the large values from each task, until its etcd runs out of memory."""
    line = [tool("etcdctl"), *bed.tls_flags(), "--command-timeout=5m", "get", "--prefix", "fill/"]

    def read(task):
        command = [*line, f"--endpoints=https://{task.address}:{CLIENT_PORT}"]
        return subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)

    readers = {read(task): task for task in tasks for _ in range(READERS)}

    def all_killed():
        alive = [task for task in tasks if not memory_kills(task)]
        for reader, task in list(readers.items()):
            if task in alive and reader.poll() is not None:
                del readers[reader]
                readers[read(task)] = task
        return not alive

    try:
        bed.until(all_killed, "each member to report a kill for memory", timeout=300)
    finally:
        for reader in readers:
            reader.kill()
            reader.wait()


def memory_kills(task):
    return sum(line.get(Metric.MEMORY_KILLS, 0) for line in task.lines("metrics"))


def test_restarts_after_a_deployment_and_kills_for_memory_cost_no_disk(new_bed):
    bed = new_bed()
    bed.need_vpc()
    bed.scheduler.fresh_addresses = True
    with bed.start().client() as client:
        for number in range(100):
            client.put(b"fill/%d" % number, os.urandom(1 << 20))
    tasks = bed.deploy().tasks

    # After these kills, each etcd replays a log whose earlier voters are tasks that the deployment replaced.
    for task in tasks:
        os.kill(task.etcd_pid(), signal.SIGKILL)
    bed.until(lambda: all(task.said("etcd is not running") for task in tasks), "restarts")
    bed.settle()

    # First exhaust one member's memory while the others serve. Its CPU is cut, so that it stays silent for
    # longer than the stall limit before its memory is full. Then exhaust the other two together.
    first, *others = *bed.followers(), bed.leader()
    cpu_units = first.cgroup.cpu_units
    first.cgroup.limit_cpu(160)
    read_until_killed(bed, [first])
    first.cgroup.limit_cpu(cpu_units)
    read_until_killed(bed, others)

    # Kill one etcd more than CRASH_LIMIT times in a row, each time before it serves. Kills must not count as
    # failures of its disk.
    victim, killed = bed.settle().followers()[0], set()

    def killed_often():
        if (pid := victim.etcd_pid()) and pid not in killed:
            os.kill(pid, signal.SIGKILL)
            killed.add(pid)
        return len(killed) > CRASH_LIMIT + 1

    bed.until(killed_often, "etcd to be started again and again")
    bed.verify()
    assert bed.tasks == tasks
    assert not [line for task in tasks for line in task.lines("decision") if line["action"] in IRREVERSIBLE]
