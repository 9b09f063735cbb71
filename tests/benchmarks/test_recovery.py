"""Measures the time from the loss of every task to the first write, and the agent's memory meanwhile."""

import shutil
import statistics
import subprocess
import sys
import time

import pytest

from etcd_agent.runtime.etcd.api import pb
from tests.etcd.bed.bare import QUOTA, TASK, Bare
from tests.support.load import VALUE_BYTES, fill
from tests.support.observing import by_agents

pytestmark = pytest.mark.bench
DOWNLOAD = """
import os, sys, time, boto3
s3 = boto3.client("s3")
print(time.monotonic(), flush=True)
s3.download_file(*sys.argv[1:])
os._exit(0)
"""


def snapshot_of_everything(bed):
    revision = bed.status(bed.leader()).header.revision
    newest = bed.until(bed.snapshots, "the first snapshot")[-1]
    return newest if newest.revision >= revision else bed.take_snapshot()


def by_hand(bed, snapshot, folder):
    """Returns the seconds that a manual restore takes: download, `etcdutl`, start and first write.

    The download has the same CPU and memory limits as a task. The time that its Python takes to start is not
    counted.
    """
    environment = bed.aws.environment() | {"AWS_ENDPOINT_URL": bed.gateway.url}
    with Bare(folder, task=TASK) as bare:
        line = [sys.executable, "-c", DOWNLOAD, bed.stack.bucket, snapshot.key, folder / "snapshot.db"]
        began = float(subprocess.check_output(bare.limited(bare.addresses[0], line), env=environment))
        with bare.restore(folder / "snapshot.db").client() as client:
            client.put(b"first", b"write")
        seconds = time.monotonic() - began
    shutil.rmtree(folder)
    return seconds


def measure(new_bed, folder, megabytes, runs, peaks):
    bed = new_bed(environment={"AGENT_QUOTA_BYTES": str(QUOTA)}).start(writing=False)
    fill(bed, megabytes)
    rows = []
    for _ in range(runs):
        snapshot = snapshot_of_everything(bed.settle())
        peaks(f"{megabytes}_mb", bed)
        bed.lose_all()
        rows.append((by_hand(bed, snapshot, folder / "bare"), by_agents(bed)))
    with bed.settle().client() as client:
        stored = client.kv.Range(pb.RangeRequest(key=b"fill/", range_end=b"fill0", count_only=True)).count
    assert stored * VALUE_BYTES == megabytes * 1_000_000
    bed.lose_all()
    return map(statistics.median, zip(*rows, strict=True))


def test_recovery(new_prompt_bed, tmp_path, report, peaks):
    bare, small = measure(new_prompt_bed, tmp_path, 100, 9, peaks)
    report("restore_ratio", small / bare, 2, ours_s=small, bare_s=bare)
    bare, large = measure(new_prompt_bed, tmp_path, 1000, 3, peaks)
    report("restore_growth", large / small, 11, ours_s=large, bare_s=bare)
