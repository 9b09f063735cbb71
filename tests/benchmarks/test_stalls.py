"""How long the cluster takes to replace a member whose disk has frozen."""

import time

import pytest

from tests.etcd.bed.timing import SCALE, START_SECONDS
from tests.support.load import fill
from tests.support.stalls import await_replacement, with_own_disks

pytestmark = pytest.mark.bench


def test_a_frozen_disk(new_bed, report):
    bed = with_own_disks(new_bed())
    fill(bed, 100)
    # Every new task takes as long as ECS's slowest start, without the bed's usual speed-up.
    bed.scheduler.start_seconds = [max(START_SECONDS) / SCALE] * 2
    seconds = {}
    for role, choose in (("follower_s", lambda: bed.followers()[0]), ("leader_s", bed.leader)):
        task, began = choose(), time.monotonic()
        task.disk.freeze()
        await_replacement(bed, task)
        seconds[role] = time.monotonic() - began
        bed.kill(task)
        bed.settle()
    report("stalled_s", max(seconds.values()), 120, **seconds)
