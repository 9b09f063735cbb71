"""What the change log costs, and how far it lags, while etcd is saturated."""

import contextlib
import random
import statistics
import subprocess
import time

import pytest

from etcd_agent.runtime.etcd.flags import url
from etcd_agent.runtime.names import CLIENT_PORT
from tests.etcd.bed.bare import Bare
from tests.etcd.bed.clients import Writers, check
from tests.support.tools import tool
from tests.support.waiting import until

pytestmark = pytest.mark.bench
RUNS = 5
WARM_UP, WRITES = 5_000, 60_000


@contextlib.contextmanager
def saturated(cluster, leader, client):
    """1,000 clients that together ask for 15,000 writes of 1 KiB a second. Yields a way to await writes."""

    def take(writes):
        began, first = time.monotonic(), client.status().header.revision
        until(lambda: client.status().header.revision >= first + writes, "the load")
        return (client.status().header.revision - first) / (time.monotonic() - began)

    line = [tool("etcdctl"), *cluster.tls_flags(), f"--endpoints={url(leader, CLIENT_PORT)}"]
    line += ["check", "perf", "--load=xl", f"--prefix=load/{time.time()}/"]
    with client, subprocess.Popen(line, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as load:
        try:
            take(WARM_UP)
            yield take
        finally:
            load.kill()


def test_throughput(new_unhindered_bed, tmp_path, report):
    ours, theirs = [], []
    for run in range(RUNS):
        with Bare(tmp_path / str(run), 3) as bare:
            leader = bare.start_all().leader()
            with saturated(bare, leader, bare.client(leader)) as take:
                theirs.append(take(WRITES))
        bed = new_unhindered_bed().start(writing=False)
        leader = bed.leader()
        with saturated(bed, leader.address, bed.client(leader)) as take:
            ours.append(take(WRITES))
        assert bed.segments()[-1].last > WRITES / 2
        bed.lose_all()
    ratios = [rate / bare_rate for rate, bare_rate in zip(ours, theirs, strict=True)]
    rates = {"ours_per_s": statistics.median(ours), "bare_per_s": statistics.median(theirs)}
    report(
        "throughput_ratio",
        statistics.median(ratios),
        at_least=0.85,
        **rates,
        low=min(ratios),
        high=max(ratios),
    )


def lose_and_recover(bed):
    """The age of the oldest write that was lost, and how many revisions recovery replayed in a second."""
    leader = bed.leader()
    writing = Writers(bed.secret, lambda: [leader.address], patience=5)
    with saturated(bed, leader.address, bed.client(leader)) as take:
        take(random.randrange(2_000, 8_000))  # So that the end falls anywhere between two uploads.
        ended = time.monotonic()
        bed.kill(*bed.tasks)
    writing.stop()
    (recovered,) = bed.until(lambda: bed.lines("recovered"), "the recovery")
    pace = recovered["revision"] / (time.monotonic() - ended)
    with bed.settle().client() as client:
        lost = check(writing.writes, client.read(b"w/"), bed.record.history, may_lose=lambda write: True)
    bed.lose_all()
    return ended - min((write.acknowledged for write in lost), default=ended), pace


def test_loss(new_unhindered_bed, report):
    beds = (new_unhindered_bed().start(writing=False) for _ in range(RUNS))
    ages, paces = zip(*map(lose_and_recover, beds), strict=True)
    report("rpo_s", statistics.median(ages), 2, worst_s=max(ages), replayed_per_s=statistics.median(paces))
