"""Recovery through a long change log, until etcd takes a write, and `history` through the same log."""

import itertools
import json
import os
import re
import subprocess
import sys
import time
from datetime import datetime

import pytest

from etcd_agent.runtime.backup import changelog
from etcd_agent.runtime.etcd.api import pb
from etcd_agent.runtime.vault.catalog import Segment, now_ms
from tests.benchmarks.gaps import writers
from tests.etcd.bed.bare import TASK, Bare
from tests.support.load import put

pytestmark = pytest.mark.bench
REVISIONS, SEGMENTS = 100_000, 3_600
FETCH = """
import pathlib, sys, timeit, boto3
from etcd_agent.runtime.vault.bucket import Vault
vault = Vault(boto3.Session(), sys.argv[1])
paths = {key: pathlib.Path(sys.argv[2], key.replace("/", "_")) for key in vault.keys("log/")}
print(timeit.timeit(lambda: vault.download_many(paths), number=1))
print(timeit.timeit(lambda: [path.write_bytes(vault.get(key)) for key, path in paths.items()], number=1))
"""
# A child's `ru_maxrss` would include the memory of the process that started it.
HISTORY = """
import pathlib, sys
from platform_app.cli.main import main
status = main()
print(pathlib.Path("/proc/self/status").read_text(), file=sys.stderr)
sys.exit(status)
"""


def puts(count):
    return (put(revision, os.urandom(1024)) for revision in range(2, 2 + count))


def lock_sessions(count):
    """Each is granted a lease, puts a key with it, and revokes it."""
    for revision in range(2, 2 + count, 2):
        yield (held := put(revision, b"", lease=revision))
        yield pb.Event(type=pb.Event.DELETE, kv=pb.KeyValue(key=held.kv.key, mod_revision=revision + 1))


def segments(events, revisions_each):
    while batch := list(itertools.islice(events, revisions_each)):
        yield from changelog.drafts(batch, batch[0].kv.mod_revision)


def with_log(new_bed, drafts):
    bed = new_bed(members=1).start(writing=False)
    bed.lose_all()
    for draft in drafts:
        key = Segment(1, draft.last, draft.first, now_ms()).key
        bed.vault.put(key, body := draft.encode(changelog.Header(leases=dict.fromkeys(draft.leases, 5))))
        bed.gateway.distant[f"/{bed.stack.bucket}/{key}"] = body
    return bed


def recovery_seconds(bed, revisions, name, peaks):
    with writers(bed.secret, lambda: [task.address for task in bed.tasks]) as writing:
        bed.scheduler.launching = True
        ended = bed.until(lambda: writing.writes, "a write")[0].acknowledged - time.monotonic() + time.time()
    (task,) = bed.tasks
    assert [line["revision"] for line in task.lines("recovered")] == [revisions + 1]
    peaks(name, bed)
    bed.lose_all()
    decided = next(line for line in task.lines("decision") if line["action"] == "bootstrap")
    return ended - datetime.fromisoformat(decided["time"]).timestamp()


def history_cost(bed, revisions, folder):
    """The whole command's seconds and its peak MiB, held to the size of the task that recovers."""
    environment = bed.aws.environment() | {"AWS_ENDPOINT_URL": bed.gateway.url}
    command = [sys.executable, "-c", HISTORY, "history", "key/", "--json", "--vault", bed.stack.bucket]
    with Bare(folder, task=TASK) as bare:
        line, began = bare.limited(bare.addresses[0], command), time.monotonic()
        ran = subprocess.run(line, env=environment, capture_output=True, text=True, check=True)
        seconds = time.monotonic() - began
    assert [row["revision"] for row in json.loads(ran.stdout)] == list(range(1, revisions + 2))
    return seconds, int(re.search(r"VmHWM:\s+(\d+)", ran.stderr)[1]) / 1024


def test_replay(new_prompt_bed, tmp_path, report, peaks):
    plain, locks = (
        recovery_seconds(with_log(new_prompt_bed, changelog.drafts(events, 2)), REVISIONS, name, peaks)
        for name, events in (("replay", puts(REVISIONS)), ("locks", lock_sessions(REVISIONS)))
    )
    with Bare(tmp_path, task=TASK) as bare, bare.start_all().client() as client:
        began = time.monotonic()
        for event in puts(REVISIONS):
            client.put(event.kv.key, event.kv.value)
        calls = time.monotonic() - began
    report("replay_ratio", calls / plain, at_least=10, ours_s=plain, calls_s=calls)
    report("lock_replay_ratio", locks / plain, 2, locks_s=locks)


def test_fetch(new_prompt_bed, tmp_path, report, peaks):
    bed = with_log(new_prompt_bed, segments(puts(SEGMENTS), 1))
    environment = bed.aws.environment() | {"AWS_ENDPOINT_URL": bed.gateway.url}
    with Bare(tmp_path, task=TASK) as bare:
        line = bare.limited(bare.addresses[0], [sys.executable, "-c", FETCH, bed.stack.bucket, tmp_path])
        ours, singly = map(float, subprocess.check_output(line, env=environment).split())
    whole = recovery_seconds(bed, SEGMENTS, "fetch", peaks)
    report("fetch_ratio", singly / ours, at_least=15, ours_s=ours, singly_s=singly, recovery_s=whole)


def test_history(new_prompt_bed, tmp_path_factory, report, peaks):
    bed = with_log(new_prompt_bed, segments(puts(SEGMENTS), 1))
    seconds, hour_mib = history_cost(bed, SEGMENTS, tmp_path_factory.mktemp("hour"))
    recovery = recovery_seconds(bed, SEGMENTS, "history", peaks)
    report("history_ratio", seconds / recovery, 1, history_s=seconds, recovery_s=recovery)

    revisions = 50 * SEGMENTS
    small_puts = (put(revision, b"1") for revision in range(2, 2 + revisions))
    bed = with_log(new_prompt_bed, segments(small_puts, 10))
    seconds, long_mib = history_cost(bed, revisions, tmp_path_factory.mktemp("long"))
    report(
        "history_rss_growth", long_mib / hour_mib, 1.1, hour_mib=hour_mib, long_mib=long_mib, long_s=seconds
    )
