"""How long a cluster takes to form, and how long writes stop when members change."""

import contextlib
import functools
import statistics
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

from etcd_agent.runtime.etcd.api import pb
from etcd_agent.runtime.etcd.flags import url
from etcd_agent.runtime.names import PEER_PORT
from tests.benchmarks.gaps import KILLS, gap_during, seen_during, writers
from tests.etcd.bed.bare import Bare
from tests.etcd.clients import events
from tests.etcd.clients.go import WRITERS, GoClient
from tests.support.observing import watch_until_cut
from tests.support.waiting import until

pytestmark = pytest.mark.bench
RUNS = 5
CLIENT_RUNS = 3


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


def test_forming(new_unhindered_bed, tmp_path, report):
    pairs = [
        (form_by_agents(new_unhindered_bed()), form_by_script(tmp_path / str(run))) for run in range(RUNS)
    ]
    ours, bare = map(statistics.median, zip(*pairs, strict=True))
    report("form_ratio", ours / bare, 1.5, ours_s=ours, bare_s=bare)


def test_the_clusters_gap(bare_crash_gap, new_bed, report):
    bed = new_bed().start(writing=False)
    gaps = []
    with writers(bed.secret, lambda: [task.address for task in bed.tasks]) as writing:
        for _ in range(KILLS):
            leader = bed.settle().leader()
            gaps.append(gap_during(writing, functools.partial(bed.kill, leader)))
    gap = statistics.median(gaps)
    report("crash_gap_ratio", gap / bare_crash_gap, 1.2, ours_s=gap, worst_s=max(gaps), bare_s=bare_crash_gap)


def test_a_clients_gaps(bare_crash_gap, new_bed, report):
    bed = new_bed()
    bed.need_vpc()
    bed.start(writing=False)
    with GoClient(bed, "write") as client:

        def measure(event):
            return zip(*(seen_during(client, event) for _ in range(CLIENT_RUNS)), strict=True)

        planned, failed = measure(bed.deploy)
        hung, _ = measure(lambda: events.hang_member(bed, client.process.pid))
        crashed, _ = measure(lambda: events.crash_leader(bed))
    gap = statistics.median(planned)
    report(
        "planned_gap_ratio",
        gap / bare_crash_gap,
        0.2,
        ours_s=gap,
        worst_s=max(planned),
        bare_s=bare_crash_gap,
    )
    report("failed_writes", max(failed), WRITERS, fewest=min(failed))
    report("hung_gap_s", statistics.median(hung), 20, worst_s=max(hung), worst_leader_crash_s=max(crashed))


def test_revocation(new_bed, report):
    bed = new_bed(members=5, clients=["default", "leaky"])
    bed.need_vpc()
    bed.start(writing=False)
    seconds = []

    def revoke():
        with ThreadPoolExecutor(len(bed.tasks)) as pool:
            watches = [watch_until_cut(pool, bed.stack.secret("leaky"), task) for task in bed.tasks]
            began = time.monotonic()
            bed.command("revoke", "--client", "leaky", "--yes")
            seconds.append(max(watch.result() for watch in watches) - began)

    with GoClient(bed, "write") as client:
        gaps, failed = zip(*(seen_during(client, revoke) for _ in range(CLIENT_RUNS)), strict=True)
    report(
        "revoke_s", statistics.median(seconds), 60, worst_s=max(seconds), gap_s=max(gaps), failed=max(failed)
    )
