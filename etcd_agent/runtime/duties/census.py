"""Reports two things that etcd's own metrics lack: the number of leases, and the size of the history."""

import tempfile
import time
from collections.abc import Mapping
from pathlib import Path

from etcd_agent.runtime.backup import keyspace, snapshot
from etcd_agent.runtime.duties.metrics import emit
from etcd_agent.runtime.etcd.api import pb
from etcd_agent.runtime.etcd.client import REQUEST_TIMEOUT_SECONDS, Etcd
from etcd_agent.runtime.member.local import LocalMember
from etcd_agent.runtime.member.observer import Observer
from etcd_agent.runtime.member.quota import SnapshotGuard
from etcd_agent.runtime.member.survey import Answer, leads
from etcd_agent.runtime.names import Metric

SHORTEST_PAUSE_SECONDS = 15 * 60
# A large database is measured less often, so that measuring takes at most this share of a member's time.
TIME_SHARE = 0.005


def census_taker(answers: Mapping[str, Answer]) -> str | None:
    """Returns the address of the one member that emits these metrics, or None if no voter knows a leader.

    The follower whose address sorts first is preferred, because the leader is the busiest member.
    """
    statuses = {address: answer.status for address, answer in answers.items() if answer.status}
    voters = [address for address, status in statuses.items() if status.leader and not status.isLearner]
    followers = [address for address in voters if not leads(statuses[address])]
    return min(followers or voters, default=None)


def count_leases(etcd: Etcd) -> int:
    """Counts the leases by listing them.

    etcd's counters of grants and revocations miss the leases that a member loaded from its database.
    """
    return len(etcd.leases.LeaseLeases(pb.LeaseLeasesRequest(), timeout=REQUEST_TIMEOUT_SECONDS).leases)


def measure(etcd: Etcd, scratch: Path, quota_bytes: int) -> dict[Metric, float]:
    """Returns how many bytes the live keys and the history take.

    The sizes come from a snapshot, because range requests over all keys would use up etcd's memory.
    """
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        path = snapshot.take(etcd, Path(folder), SnapshotGuard(etcd, quota_bytes).check)
        live, history = keyspace.live_and_history_bytes(path)
    return {Metric.LIVE_BYTES: live, Metric.HISTORY_BYTES: history}


class Census:
    """Emits the lease count on every pass, and the sizes less often. Only one thread uses an instance."""

    def __init__(self, local: LocalMember, observer: Observer) -> None:
        self._local, self._observer = local, observer
        self._measure_at = time.monotonic() + SHORTEST_PAUSE_SECONDS

    def take(self) -> None:
        local = self._local
        if not local.running or census_taker(self._observer.answers) != local.me.address:
            return
        with local.connection() as etcd:
            emit(local.config.cluster, {Metric.LEASES: count_leases(etcd)})
            began = time.monotonic()
            # Measuring puts a snapshot on the disk, so it waits while a defragmentation or another duty,
            # such as a verification, needs the space.
            if began < self._measure_at or local.defragmenting or any(local.scratch.iterdir()):
                return
            try:
                emit(local.config.cluster, measure(etcd, local.scratch, local.config.quota_bytes))
            finally:
                elapsed = time.monotonic() - began
                self._measure_at = began + max(SHORTEST_PAUSE_SECONDS, elapsed / TIME_SHARE)
