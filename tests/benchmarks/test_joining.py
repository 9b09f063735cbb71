"""A new member catches up with a saturated leader, whose Raft log covers only a fraction of a second."""

import re
import time

import pytest
import urllib3

from etcd_agent.runtime.names import METRICS_PORT
from tests.support.load import fill, saturated

pytestmark = pytest.mark.bench
MEGABYTES = 100
# After it has sent its database, etcd keeps the whole Raft log for 30 s. The load must outlast that.
FOLLOW_SECONDS = 35


def copies_sent(task):
    """How often a leader has sent its whole database to another member."""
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
        take(1000)  # The load has not ended yet.
    with saturated(bed, leader.address, bed.client(leader)) as take:  # Each load lasts a minute at most.
        while catch_up(joiner) < caught_up + FOLLOW_SECONDS:
            take(1000)
    report("loaded_join_s", caught_up - joiner.starts_at, 60, copies_sent=copies_sent(leader) - before)
    bed.lose_all()
