"""Limits how long a new task may fail to become a voter, so that a hopeless deployment ends soon."""

import time

from etcd_agent.runtime.control.decision import Action, Decision
from etcd_agent.runtime.duties.backups import Backups
from etcd_agent.runtime.errors import describe
from etcd_agent.runtime.member.local import LocalMember
from etcd_agent.runtime.member.observation import Observation
from etcd_agent.runtime.member.observer import Observer
from etcd_agent.runtime.vault.status import REPORT_SECONDS


class StartLimit:
    """Adds up the seconds that a new task spends failing, and sets `cause` once they reach `start_seconds`.

    Some states may rightly last any length of time, and do not count: catching up, recovering, waiting while
    recovery is paused, and waiting for a member that answers.
    """

    def __init__(self, local: LocalMember, observer: Observer, backups: Backups) -> None:
        self._local, self._observer, self._backups = local, observer, backups
        self._noted_at = time.monotonic()
        self._failing_seconds = 0.0
        self.cause: str | None = None
        """Why the task should give up. It is None until the limit is reached."""

    def note(self, observed: Observation, decision: Decision, error: Exception | None) -> None:
        seconds = time.monotonic() - self._noted_at
        self._noted_at = time.monotonic()
        if self._local.disk and self._local.disk.voted:
            self._failing_seconds, self.cause = 0, None
        elif cause := self._failure(observed, decision, error):
            self._failing_seconds += seconds
            if self._failing_seconds >= self._local.config.start_seconds:
                self.cause = cause

    def _failure(self, observed: Observation, decision: Decision, error: Exception | None) -> str | None:
        """Returns why this pass counts as a failure to start, or None if it does not."""
        record, action = observed.record, decision.action
        if record is None:
            return self._observer.record_failure
        first_start = action is Action.BOOTSTRAP and not record.history
        if error and (action is Action.JOIN or first_start):
            return f"{action}: {describe(error)}"
        if action is Action.RESTART:
            return "etcd keeps exiting"
        # Fresh backups prove that the cluster has a leader. If no member answers even so, the fault lies in
        # this task's connection to the members.
        leader_exists = time.time() - self._backups.complete_at < 3 * REPORT_SECONDS
        if action is Action.WAIT and leader_exists and not observed.answering:
            return decision.reason
        return None
