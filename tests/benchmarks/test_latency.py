"""How much a snapshot and a verification delay the writes of a moderately busy cluster."""

import json
import statistics
import subprocess
import sys
import time

import pytest

from tests.etcd.bed.bare import TASK, Bare
from tests.support.load import bare_rate, fill
from tests.support.tools import ROOT

pytestmark = pytest.mark.bench
MEGABYTES = 100
# The interval of snapshots and of verifications. It is short, so that idle time does not dilute their effect.
PAUSE_SECONDS = 10


def latencies(secret, address, rate, during):
    """Writes at a steady rate while `during` runs, and returns each write's latency in milliseconds."""
    line = [sys.executable, "-m", "tests.benchmarks.steady_load"]
    with subprocess.Popen(line, cwd=ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as load:
        print(json.dumps([secret, address, rate]), file=load.stdin, flush=True)
        assert load.stdout.readline() == "connected\n"
        during()
        writes = json.loads(load.communicate()[0])
    assert all(succeeded for _, succeeded in writes)
    return [1000 * seconds for seconds, _ in writes]


def p99(values):
    return statistics.quantiles(values, n=100)[-1]


def test_latency(new_prompt_bed, tmp_path, report, peaks):
    rate = bare_rate(tmp_path / "saturated", TASK, writes=10_000) / 3
    pauses = dict.fromkeys(("AGENT_SNAPSHOT_SECONDS", "AGENT_VERIFY_SECONDS"), str(PAUSE_SECONDS))
    bed = new_prompt_bed(environment=pauses).start(writing=False)
    leader = bed.leader()
    fill(bed, MEGABYTES)
    newest = bed.take_snapshot()

    def snapshot_and_verification():
        """Waits for a new snapshot and two verifications, as the first may have begun before the load."""
        verifications = len(bed.lines("backup verified"))
        bed.until(
            lambda: (
                any(line["revision"] > newest.revision for line in leader.lines("snapshot taken"))
                and len(bed.lines("backup verified")) > verifications + 1
            ),
            "a snapshot and a verification",
            timeout=300,
        )

    ours = latencies(bed.secret(), leader.address, rate, snapshot_and_verification)
    assert bed.leader() is leader
    assert not [line for line in bed.lines("backup verified") if line["problem"]]
    peaks("latency", bed)
    bed.lose_all()

    # For comparison, bare etcd takes the same load for the same time, without making backups.
    with Bare(tmp_path / "steady", 3, TASK, routed=True) as bare:
        address = bare.start_all().leader()
        fill(bare, MEGABYTES)
        theirs = latencies(bare.secret(), address, rate, lambda: time.sleep(len(ours) / rate))
    report(
        "latency_ratio",
        p99(ours) / p99(theirs),
        1.5,
        ours_ms=p99(ours),
        bare_ms=p99(theirs),
        ours_median_ms=statistics.median(ours),
        bare_median_ms=statistics.median(theirs),
        writes_per_s=rate,
        seconds=len(ours) / rate,
    )
