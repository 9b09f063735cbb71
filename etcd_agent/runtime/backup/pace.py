"""Throttles a routine snapshot, so that it does not use up the CPU quota that the leader's etcd needs.

When a task has used its CPU quota, the kernel pauses the whole task until the next 100 ms period begins, and
every client request waits.
"""

import threading
import time
from collections.abc import Callable

import grpc

from etcd_agent.runtime.etcd.client import STATUS_TIMEOUT_SECONDS, Etcd

# The speed limit for each vCPU. At this speed, the default task reads and uploads 100 MB in 45 seconds.
BYTES_PER_PROCESSOR_SECOND = 10 << 20
# Throttling ends once clients' writes have filled this share of the database quota that was free at the start
# of the snapshot.
ROOM_SHARE = 1 / 8
CHECK_SECONDS = 0.5
# Sleeping costs CPU too, so delays shorter than this are added up into one sleep.
SHORTEST_SLEEP_SECONDS = 0.02


class Pace:
    """Throttles one snapshot. The upload's threads share the object, so `_lock` guards its state."""

    def __init__(self, etcd: Etcd, cpu_units: int, quota_bytes: int, log_has_gap: Callable[[], bool]) -> None:
        """Sets the speed limit from `cpu_units`, of which 1024 make a vCPU. Zero turns throttling off."""
        self._etcd, self._log_has_gap = etcd, log_has_gap
        self._lock = threading.Lock()
        self._bytes_per_second = BYTES_PER_PROCESSOR_SECOND * cpu_units / 1024
        status = etcd.status()
        self._term = status.raftTerm
        self._auth_version = etcd.auth_version()
        self._urgent_above_bytes = status.dbSizeInUse + ROOM_SHARE * (quota_bytes - status.dbSizeInUse)
        self._checked_at = time.monotonic()
        self._owed_seconds = self.slept_seconds = 0.0

    def advance(self, size: int) -> None:
        """Sleeps for as long as `size` bytes take at the speed limit. Lifts the limit if `_is_urgent`."""
        with self._lock:
            if not self._bytes_per_second:
                return
            self._owed_seconds += size / self._bytes_per_second
            if self._owed_seconds >= SHORTEST_SLEEP_SECONDS:
                time.sleep(self._owed_seconds)
                self.slept_seconds += self._owed_seconds
                self._owed_seconds = 0
            if time.monotonic() - self._checked_at >= CHECK_SECONDS:
                self._checked_at = time.monotonic()
                if self._is_urgent():
                    self._bytes_per_second = 0

    def _is_urgent(self) -> bool:
        """Returns whether the snapshot must now finish at full speed.

        The snapshot is urgent if clients' writes are filling the quota, or if the Raft term has changed, as
        when the leader is stopping. It is also urgent if another snapshot must follow, which happens after a
        gap in the change log or a change of users or roles.
        """
        try:
            status = self._etcd.status(STATUS_TIMEOUT_SECONDS)
            return (
                self._log_has_gap()
                or status.dbSizeInUse > self._urgent_above_bytes
                or status.raftTerm != self._term
                or self._etcd.auth_version() != self._auth_version
            )
        # etcd is stopping, or is blocked by a defragmentation that waits for this snapshot.
        except grpc.RpcError:
            return True
