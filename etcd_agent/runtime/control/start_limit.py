"""Counts the time in which a task fails to become a voter, so that a hopeless deployment ends soon."""

import time

from etcd_agent.runtime.control.decision import Action, Decision
from etcd_agent.runtime.duties.backups import Backups
from etcd_agent.runtime.errors import describe
from etcd_agent.runtime.member.local import LocalMember
from etcd_agent.runtime.member.observation import Observation
from etcd_agent.runtime.member.observer import Observer
from etcd_agent.runtime.vault.status import REPORT_SECONDS


class StartLimit:
    """Catching up, a recovery, a pause, and waiting for a member that answers may take any time."""

    def __init__(self, local: LocalMember, observer: Observer, backups: Backups) -> None:
        self._local, self._observer, self._backups = local, observer, backups
        self._noted_at = time.monotonic()
        self._failing_seconds = 0.0
        self.cause: str | None = None
        """Set once the limit is reached."""

    def note(self, seen: Observation, decision: Decision, error: Exception | None) -> None:
        seconds, self._noted_at = time.monotonic() - self._noted_at, time.monotonic()
        if self._local.disk and self._local.disk.voted:
            self._failing_seconds, self.cause = 0, None
        elif cause := self._failure(seen, decision, error):
            self._failing_seconds += seconds
            if self._failing_seconds >= self._local.config.start_seconds:
                self.cause = cause

    def _failure(self, seen: Observation, decision: Decision, error: Exception | None) -> str | None:
        record, action = seen.record, decision.action
        if record is None:
            return self._observer.record_failure
        if error and (action is Action.JOIN or (action is Action.BOOTSTRAP and not record.history)):
            return f"{action}: {describe(error)}"
        if action is Action.RESTART:
            return "etcd keeps exiting"
        # Backups that stay fresh show a leader, which this task cannot reach.
        led = time.time() - self._backups.complete_at < 3 * REPORT_SECONDS
        if action is Action.WAIT and led and not seen.answering:
            return decision.reason
        return None
