"""From the loss of every task to the first write, and the agent's memory meanwhile."""

import os
import re
import shutil
import statistics
import time
from pathlib import Path

import pytest

from etcd_agent.runtime.etcd.api import pb
from etcd_agent.runtime.vault.bucket import Vault
from tests.benchmarks.gaps import writers
from tests.etcd.bed.bare import QUOTA, Bare
from tests.etcd.bed.cluster import Session

pytestmark = pytest.mark.bench
VALUE_BYTES = 10_000


def fill(bed, megabytes):
    with bed.client(bed.leader()) as client:
        for batch in range(megabytes):
            puts = (
                pb.PutRequest(key=b"fill/%d/%d" % (batch, number), value=os.urandom(VALUE_BYTES))
                for number in range(1_000_000 // VALUE_BYTES)
            )
            client.kv.Txn(pb.TxnRequest(success=[pb.RequestOp(request_put=put) for put in puts]), timeout=60)


def snapshot_of_everything(bed):
    revision = bed.status(bed.leader()).header.revision
    bed.vault.update(lambda record: record.replace(snapshot_through=revision))
    return bed.until(lambda: [each for each in bed.snapshots() if each.revision >= revision], "a snapshot")[
        -1
    ]


def by_hand(bed, snapshot, folder):
    vault = Vault(Session(bed.gateway.url), bed.stack.bucket)
    with Bare(folder) as bare:
        began = time.monotonic()
        vault.download(snapshot.key, folder / "snapshot.db")
        with bare.restore(folder / "snapshot.db").client() as client:
            client.put(b"first", b"write")
        seconds = time.monotonic() - began
    shutil.rmtree(folder)
    return seconds


def by_agents(bed):
    with writers(bed.secret, lambda: [task.address for task in bed.tasks]) as writing:
        began = time.monotonic()
        bed.scheduler.launching = True
        return bed.until(lambda: writing.writes, "a write")[0].acknowledged - began


def peak_mib(task):
    return int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{task.process.pid}/status").read_text())[1]) / 1024


def measure(new_bed, folder, megabytes, runs):
    bed = new_bed(environment={"AGENT_QUOTA_BYTES": str(QUOTA)}).start(writing=False)
    fill(bed, megabytes)
    rows = []
    for _ in range(runs):
        snapshot = snapshot_of_everything(bed.settle())
        peak = max(map(peak_mib, bed.tasks))
        bed.lose_all()
        rows.append((by_hand(bed, snapshot, folder / "bare"), by_agents(bed), peak))
    with bed.settle().client() as client:
        stored = client.kv.Range(pb.RangeRequest(key=b"fill/", range_end=b"fill0", count_only=True)).count
    assert stored * VALUE_BYTES == megabytes * 1_000_000
    bed.lose_all()
    bare, ours, peaks = zip(*rows, strict=True)
    return statistics.median(bare), statistics.median(ours), max(peaks)


def test_recovery(new_unhindered_bed, tmp_path, report):
    bare, small, _ = measure(new_unhindered_bed, tmp_path, 100, runs=9)
    report("restore_ratio", small / bare, 2, ours_s=small, bare_s=bare)
    bare, large, peak = measure(new_unhindered_bed, tmp_path, 1000, runs=3)
    report("restore_growth", large / small, 11, ours_s=large, bare_s=bare)
    report("agent_rss_mib", peak, 150)
