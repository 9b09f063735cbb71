"""How long a cluster takes to form, and how long writes stop when members change."""

import contextlib
import functools
import statistics
import time

import grpc
import pytest

from etcd_agent.runtime.etcd.api import pb
from etcd_agent.runtime.etcd.flags import url
from etcd_agent.runtime.names import PEER_PORT
from tests.benchmarks.gaps import KILLS, gap_during, writers
from tests.etcd.bed.bare import Bare
from tests.support.waiting import until

pytestmark = pytest.mark.bench
RUNS = 5


def insist(call, request):
    def attempt():
        with contextlib.suppress(grpc.RpcError):
            return call(request, timeout=5)

    return until(attempt, "etcd to accept")


def form_by_script(folder):
    with Bare(folder, 3) as bare, bare.client() as client:
        began = time.monotonic()
        bare.start(bare.addresses[0], bare.addresses[:1])
        for size, address in enumerate(bare.addresses[1:], 2):
            request = pb.MemberAddRequest(peerURLs=[url(address, PEER_PORT)], isLearner=True)
            added = insist(client.cluster.MemberAdd, request)
            bare.start(address, bare.addresses[:size], "existing")
            insist(client.cluster.MemberPromote, pb.MemberPromoteRequest(ID=added.member.ID))
        return time.monotonic() - began


def form_by_agents(bed):
    began = time.monotonic()
    bed.scheduler.launching = True
    bed.until(bed.secret, "the client's secret")
    with bed.client(bed.leader()) as client:

        def voters():
            members = client.cluster.MemberList(pb.MemberListRequest()).members
            return sum(not member.isLearner for member in members)

        bed.until(lambda: voters() == 3, "three voters")
    seconds = time.monotonic() - began
    bed.settle().lose_all()
    return seconds


def test_forming(new_bed, tmp_path, report):
    pairs = [(form_by_agents(new_bed()), form_by_script(tmp_path / str(run))) for run in range(RUNS)]
    ours, bare = map(statistics.median, zip(*pairs, strict=True))
    report("form_ratio", ours / bare, 1.5, ours_s=ours, bare_s=bare)


def test_gaps(bare_crash_gap, new_bed, report):
    bed = new_bed().start(writing=False)

    with writers(bed.secret, lambda: [task.address for task in bed.tasks]) as writing:
        planned = [gap_during(writing, bed.deploy) for _ in range(RUNS)]
        crashes = []
        for _ in range(KILLS):
            leader = bed.settle().leader()
            crashes.append(gap_during(writing, functools.partial(bed.kill, leader)))
    for key, gaps, target in (("planned_gap_ratio", planned, 0.2), ("crash_gap_ratio", crashes, 1.2)):
        gap = statistics.median(gaps)
        report(key, gap / bare_crash_gap, target, ours_s=gap, worst_s=max(gaps), bare_s=bare_crash_gap)
