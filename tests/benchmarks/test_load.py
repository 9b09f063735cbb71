"""What the change log costs, and how far it lags, while etcd is saturated."""

import operator
import random
import statistics
import time

import pytest

from tests.etcd.bed.bare import TASK
from tests.etcd.bed.clients import Writers, check
from tests.support.load import WRITES, bare_rate, saturated

pytestmark = pytest.mark.bench
RUNS, SIDE_RUNS = 5, 3
DELETIONS = 200_000


def our_rate(bed, peaks):
    leader = bed.start(writing=False).leader()
    with saturated(bed, leader.address, bed.client(leader)) as take:
        rate = take(WRITES)
    assert bed.segments()[-1].last > WRITES / 2
    peaks("load", bed)
    bed.lose_all()
    return rate


def test_throughput(new_prompt_bed, tmp_path, report, peaks):
    bare, ours, tuned = [], [], []
    for run in range(RUNS):
        bare.append(bare_rate(tmp_path / f"bare-{run}", TASK))
        ours.append(our_rate(new_prompt_bed(), peaks))
        if run < SIDE_RUNS:
            tuned.append(bare_rate(tmp_path / f"tuned-{run}", TASK, tuned=True))
    ratios = list(map(operator.truediv, ours, bare))
    report(
        "throughput_ratio",
        statistics.median(ratios),
        at_least=1,
        ours_per_s=statistics.median(ours),
        bare_per_s=statistics.median(bare),
        low=min(ratios),
        high=max(ratios),
        tuned_bare_per_s=statistics.median(tuned),
        against_tuned=statistics.median(map(operator.truediv, ours, tuned)),
    )


def test_throughput_on_two_processors(new_prompt_bed, tmp_path, report, peaks):
    bare, ours = [], []
    for run in range(SIDE_RUNS):
        bare.append(bare_rate(tmp_path / str(run), (2048, TASK[1])))
        ours.append(our_rate(new_prompt_bed(cpu=2048), peaks))
    rates = {"ours_per_s": statistics.median(ours), "bare_per_s": statistics.median(bare)}
    report("two_cpu_ratio", statistics.median(map(operator.truediv, ours, bare)), at_least=0.8, **rates)


def lose_and_recover(bed, peaks):
    """Kills every task under load, and returns the age in seconds of the oldest lost write at that moment."""
    leader = bed.leader()
    writing = Writers(bed.secret, lambda: [leader.address], patience=5)
    with saturated(bed, leader.address, bed.client(leader)) as take:
        # The count is random, so that the kill falls anywhere between two uploads of the change log.
        take(random.randrange(2_000, 8_000))
        ended = time.monotonic()
        bed.kill(*bed.tasks)
    writing.stop()
    with bed.settle().client() as client:
        lost = check(writing.writes, client.read(b"w/"), bed.record.history, may_lose=lambda write: True)
    peaks("loss", bed)
    bed.lose_all()
    return ended - min((write.acknowledged for write in lost), default=ended)


def test_loss(new_prompt_bed, report, peaks):
    ages = [lose_and_recover(new_prompt_bed().start(writing=False), peaks) for _ in range(RUNS)]
    report("rpo_s", statistics.median(ages), 2, worst_s=max(ages))


def test_mass_deletion(new_prompt_bed, report, peaks):
    bed, lags = new_prompt_bed().start(writing=False), []
    with bed.client(bed.leader()) as client:
        for _ in range(3):
            client.put_all(b"/registry/things/%09d" % number for number in range(DELETIONS))
            bed.shipped()
            client.delete(b"/registry/")
            began = time.monotonic()
            client.put(b"after", b"1")
            bed.shipped()
            lags.append(time.monotonic() - began)
    assert not bed.lines("change log interrupted")
    peaks("deletion", bed)
    report("deletion_lag_s", statistics.median(lags), 5, worst_s=max(lags))
