"""Tells an etcd that hangs from one that is slow, loading or defragmenting: those keep working."""

import time

from etcd_agent.runtime.etcd.process import Activity, Process
from etcd_agent.runtime.member.survey import Answer

HANG_SECONDS = 8
# Before etcd answers at all, it waits idly for each peer that is gone.
STARTING_HANG_SECONDS = 120
# Raft's heartbeats and the agent's questions take less of a processor than this.
IDLE_CPU_SHARE = 0.05
# A longer time between two checks means that the agent stood still too.
LONGEST_CHECK_SECONDS = 2.5


class Watchdog:
    """For one etcd process. The health thread owns its state."""

    def __init__(self, process: Process) -> None:
        self.process = process
        self.hung = False
        self._answered = False
        self._applied: int | None = None
        self._before: Activity | None = None
        self._checked_at = time.monotonic()
        self._idle_seconds = 0.0

    def note(self, answer: Answer | None, *, excused: bool) -> None:
        seconds, self._checked_at = time.monotonic() - self._checked_at, time.monotonic()
        self._answered |= answer is not None
        before, now = self._before, None if self._responds(answer) or excused else self.process.activity()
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
        if answer is None:
            return False
        if answer.status is None:
            return self._applied is None  # It serves clients only once it has found a quorum.
        status, before = answer.status, self._applied
        self._applied = status.raftAppliedIndex
        return not status.leader or self._applied != before or self._applied >= status.raftIndex
