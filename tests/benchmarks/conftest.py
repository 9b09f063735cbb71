"""Collects the benchmarks' figures, prints them as a table and writes them to build/bench.json."""

import json
import re
import statistics
from pathlib import Path

import pytest

from tests.benchmarks.gaps import KILLS, gap_during, writers
from tests.etcd.bed.bare import TASK, Bare
from tests.etcd.conftest import enforcing_aws, namespace, new_bed
from tests.support.namespaces import inside
from tests.support.tools import ROOT
from tests.support.waiting import until

__all__ = ["enforcing_aws", "namespace", "new_bed"]


@pytest.fixture(scope="session", autouse=True)
def isolated(namespace):
    with inside(namespace):
        yield


@pytest.fixture
def new_unhindered_bed(new_bed):
    """Returns a function like `new_bed`, whose tasks start at once and are large.

    Use it to compare with a bare etcd that has the whole machine.
    """

    def make(**options):
        bed = new_bed(cpu=2048, memory_mib=16384, **options)
        bed.scheduler.start_seconds = (0, 0)
        return bed

    return make


@pytest.fixture
def new_prompt_bed(new_bed):
    """Returns a function like `new_bed`, whose tasks start at once and have the size `TASK`.

    Use it to compare with a bare etcd that is limited to the same size.
    """

    def make(**options):
        bed = new_bed(**{"cpu": TASK[0], "memory_mib": TASK[1]} | options)
        bed.need_vpc()
        bed.scheduler.start_seconds = (0, 0)
        return bed

    return make


@pytest.fixture(scope="session")
def peaks(report):
    """Yields `note(name, bed)`, which records the agents' peak memory. Call it while the bed's tasks run."""
    highest = {}

    def note(name, bed):
        statuses = (Path(f"/proc/{task.process.pid}/status").read_text() for task in bed.tasks)
        mib = [int(re.search(r"VmHWM:\s+(\d+)", each)[1]) / 1024 for each in statuses]
        highest[name] = max(highest.get(name, 0), *mib)

    yield note
    report("agent_rss_mib", max(highest.values()), 150, **highest)


@pytest.fixture(scope="session")
def report():
    """Yields a function that adds a figure and its target to the table. A missed target fails no test."""
    figures, rows = {}, []

    def add(key, value, at_most=None, at_least=None, **details):
        figures[key] = round(value, 3)
        target, met = (
            (f"<= {at_most}", value <= at_most) if at_most else (f">= {at_least}", value >= at_least)
        )
        notes = ", ".join(f"{name} {number:.2f}" for name, number in details.items())
        rows.append(f"{key:<20}{value:>8.3f}  {target:<9}{'' if met else 'MISSED':<7}{notes}")
        print(rows[-1], flush=True)

    yield add
    print(f"\n\n{'key':<20}{'median':>8}  {'target':<16}details", *rows, sep="\n")
    (ROOT / "build").mkdir(exist_ok=True)
    (ROOT / "build/bench.json").write_text(json.dumps(figures, indent=2) + "\n")


@pytest.fixture(scope="session")
def bare_crash_gap(tmp_path_factory):
    """Returns the median time, in seconds, for which writes stop when a bare etcd's leader is killed."""
    gaps = []
    with Bare(tmp_path_factory.mktemp("bare"), 3) as bare:
        bare.start_all()
        for _ in range(KILLS):
            with writers(bare.secret, lambda: bare.addresses) as writing:
                leader = bare.leader()
                gaps.append(gap_during(writing, bare.processes[leader].kill))
                bare.start(leader, bare.addresses)
                until(lambda leader=leader: bare.status(leader), "the member to return")
    return statistics.median(gaps)
