"""Detects a hung etcd, which neither responds nor does any work.

An etcd that is slow, loading or defragmenting may not respond either, but it uses the CPU or the disk.
"""

import time

from etcd_agent.runtime.etcd.process import Activity, Process
from etcd_agent.runtime.member.survey import Answer

# etcd counts as hung after it has been unresponsive and idle for this long.
HANG_SECONDS = 8
# This limit applies until etcd first answers, because a starting etcd waits idly for each peer that is gone.
STARTING_HANG_SECONDS = 120
# etcd is idle below this share of a processor, which covers Raft's heartbeats and the agent's own requests.
IDLE_CPU_SHARE = 0.05
# One check adds at most this much idle time. A longer gap between checks means that the agent was frozen too.
LONGEST_CHECK_SECONDS = 2.5


class Watchdog:
    """Watches one etcd process and sets `hung`. Only the health check's thread changes the fields."""

    def __init__(self, process: Process) -> None:
        self.process = process
        self.hung = False
        self._answered = False
        self._applied: int | None = None
        self._before: Activity | None = None
        self._checked_at = time.monotonic()
        self._idle_seconds = 0.0

    def note(self, answer: Answer | None, *, excused: bool) -> None:
        """Updates `hung` from etcd's latest answer. `excused` means that etcd has a reason not to respond."""
        seconds = time.monotonic() - self._checked_at
        self._checked_at = time.monotonic()
        self._answered |= answer is not None
        before = self._before
        now = None if self._responds(answer) or excused else self.process.activity()
        self._before = now
        if (
            before
            and now
            and not now.busy
            and now.cpu_seconds - before.cpu_seconds < IDLE_CPU_SHARE * seconds
        ):
            self._idle_seconds += min(seconds, LONGEST_CHECK_SECONDS)
            limit = HANG_SECONDS if self._answered or now.stopped else STARTING_HANG_SECONDS
            self.hung = self._idle_seconds >= limit
        else:
            self._idle_seconds, self.hung = 0, False

    def _responds(self, answer: Answer | None) -> bool:
        """Returns whether etcd answers and, if it has a leader and a backlog, is applying entries."""
        if answer is None:
            return False
        if answer.status is None:
            # An etcd that has never given a status is waiting for a quorum, and need only answer its peers.
            return self._applied is None
        status, before = answer.status, self._applied
        self._applied = status.raftAppliedIndex
        return not status.leader or self._applied != before or self._applied >= status.raftIndex
