"""How long writes through the proxy stop when a member vanishes without closing its connections."""

import statistics

import pytest

from tests.benchmarks.gaps import PATIENCE
from tests.kubernetes.contiv.client import Writer
from tests.kubernetes.contiv.images import run
from tests.kubernetes.contiv.network import private_network
from tests.kubernetes.contiv.proxy_bed import proxy_bed
from tests.support.tools import need_root, tool

pytestmark = pytest.mark.bench

MEMBERS = ["127.0.0.2", "127.0.0.3", "127.0.0.4"]
RUNS = 3
# Each case is the role of the member that vanishes while the client is connected to it, and the client's
# time-out. Without a time-out, only the proxy ends the wait. That case is not run for a leader, because etcd
# itself holds a write for seven seconds after forwarding it to a dead leader.
CASES = {
    "leader_s": ("leader", PATIENCE),
    "follower_s": ("follower", PATIENCE),
    "no_timeout_s": ("follower", None),
}


def gap(folder, role, timeout):
    folder.mkdir()
    with private_network(), proxy_bed(folder, MEMBERS) as bed:
        leader = bed.leader()
        victim = leader if role == "leader" else next(member for member in MEMBERS if member != leader)
        with Writer(bed.client_of(victim, timeout), "bench", pause=0.005) as writer:
            rules = f"type filter hook output priority 0; ip daddr {victim} drop; ip saddr {victim} drop;"
            run(tool("nft"), f"add table ip bench; add chain ip bench vanish {{ {rules} }}")
            bed.members[victim].kill()
            writer.progress()
        return writer.longest_gap()


def test_proxy_gap(tmp_path, report, bare_crash_gap):
    need_root()
    medians = {
        name: statistics.median(gap(tmp_path / f"{name}-{number}", *case) for number in range(RUNS))
        for name, case in CASES.items()
    }
    report("proxy_gap_ratio", max(medians.values()) / bare_crash_gap, 2.5, **medians, bare_s=bare_crash_gap)
