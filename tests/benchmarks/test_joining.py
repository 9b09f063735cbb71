"""Measures how a new member catches up with a saturated leader, whose Raft log covers under a second."""

import re
import time

import pytest
import urllib3

from etcd_agent.runtime.names import METRICS_PORT
from tests.support.load import fill, saturated

pytestmark = pytest.mark.bench
MEGABYTES = 100
# How long the new member must keep up. etcd keeps its whole Raft log for 30 s after it sends a database, so
# only a longer load shows that the member can follow with the usual short log.
FOLLOW_SECONDS = 35


def copies_sent(task):
    """Returns how many times the task's etcd has sent its whole database to another member."""
    page = urllib3.request("GET", f"http://{task.address}:{METRICS_PORT}/metrics", timeout=20).data.decode()
    return sum(map(float, re.findall(r"\netcd_network_snapshot_send_success\S* (\S+)", page)))


def test_a_joiner_catches_up_under_load(new_prompt_bed, report):
    bed = new_prompt_bed(memory_mib=2048).start(writing=False)
    fill(bed, MEGABYTES)
    leader, (lost, _) = bed.leader(), bed.followers()
    before = copies_sent(leader)

    def catch_up(task):
        revision = bed.status(leader).header.revision
        bed.until(lambda: (now := bed.status(task)) and now.header.revision >= revision, "the joiner")
        return time.monotonic()

    with saturated(bed, leader.address, bed.client(leader)) as take:
        bed.kill(lost)
        joiner = max(bed.settle().tasks, key=lambda task: task.starts_at)
        caught_up = catch_up(joiner)
        take(1000)  # This proves that the load was still running.
    # Start a second load, because etcdctl ends each after a minute.
    with saturated(bed, leader.address, bed.client(leader)) as take:
        while catch_up(joiner) < caught_up + FOLLOW_SECONDS:
            take(1000)
    report("loaded_join_s", caught_up - joiner.starts_at, 60, copies_sent=copies_sent(leader) - before)
    bed.lose_all()
