"""Times the steps that ECS limits, with a large database. To run it, set the size, as in `LARGE_MB=4000`."""

import os
import time
from datetime import datetime

import pytest

from etcd_agent.runtime.backup.snapshot import append_checksum
from etcd_agent.runtime.etcd.api import pb
from etcd_agent.runtime.etcd.storage.database import Database
from etcd_agent.runtime.vault.catalog import Snapshot, now_ms
from tests.support.load import VALUE_BYTES, put
from tests.support.observing import by_agents

MEGABYTES = int(os.environ.get("LARGE_MB") or 0)
pytestmark = [pytest.mark.bench, pytest.mark.skipif(not MEGABYTES, reason="LARGE_MB is not set")]


def store_large_snapshot(bed, count):
    bed.vault.download(bed.snapshots()[0].key, path := bed.folder / "large.db")
    with Database(path, writable=True) as database:
        database.append(put(revision, os.urandom(VALUE_BYTES)) for revision in range(2, 2 + count))
        database.commit(granted={})
    append_checksum(path)
    bed.vault.upload(path, Snapshot(1, count + 1, 0, now_ms()).key)
    print(f"\ndatabase_gb {path.stat().st_size / 1e9:.2f}")
    path.unlink()


def moment(line):
    return datetime.fromisoformat(line["time"]).timestamp()


def test_a_recovery_a_join_and_the_last_members_stop(new_prompt_bed, peaks):
    bed = new_prompt_bed(members=1, cpu=4096, memory_mib=30720).start(writing=False)
    bed.lose_all()
    store_large_snapshot(bed, count := MEGABYTES * 1_000_000 // VALUE_BYTES)
    print(f"recovery_s {by_agents(bed):.0f}")
    bed.purge("snapshots/000001/")  # Free the memory in which the emulator keeps the large snapshot.
    (first,) = bed.tasks
    (proof,) = bed.until(lambda: first.lines("backup verified"), "a verification", timeout=900)
    assert proof["problem"] is None
    peaks("large", bed)

    bed.begin_deployment()
    second = bed.until(lambda: next((task for task in bed.tasks if task is not first), None), "a new task")
    bed.until(lambda: second.said("following"), "the join", timeout=900)
    voting = next(line for line in second.lines("decision") if line["action"] == "serve")
    print(f"join_s {moment(voting) - moment(second.lines('started')[0]):.0f}")
    with bed.settle().client() as client:
        assert (
            client.kv.Range(pb.RangeRequest(key=b"key/", range_end=b"key0", count_only=True)).count == count
        )

    bed.purge("snapshots/")
    began = time.time()
    bed.stop_all()
    print(f"stop_s {moment(second.lines('disk saved')[0]) - began:.0f}")
