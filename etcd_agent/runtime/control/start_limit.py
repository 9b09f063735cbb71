"""Counts the time in which a task fails to become a voter, so that a hopeless deployment ends soon."""

import time

from etcd_agent.runtime.control.decision import Action, Decision
from etcd_agent.runtime.errors import describe
from etcd_agent.runtime.member.local import LocalMember
from etcd_agent.runtime.member.observation import Observation
from etcd_agent.runtime.member.observer import Observer


class StartLimit:
    """Catching up, a recovery, a pause, and waiting for a member that answers may take any time."""

    def __init__(self, local: LocalMember, observer: Observer) -> None:
        self._local, self._observer = local, observer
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
        building = not record.history or record.generation > record.history[-1].number
        if action is Action.WAIT and not (seen.answering or building or record.paused or record.restore):
            return decision.reason
        return None
