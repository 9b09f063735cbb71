"""The agent's main loop. Each pass observes the cluster, chooses one action and carries it out."""

import functools
import signal
import time
from dataclasses import replace

from etcd_agent.runtime.attempts import outcome
from etcd_agent.runtime.control.actions import Actions
from etcd_agent.runtime.control.decision import IRREVERSIBLE, Action, Decision, confirmed, decide
from etcd_agent.runtime.control.start_limit import StartLimit
from etcd_agent.runtime.duties.schedule import Duties
from etcd_agent.runtime.log import log, log_change
from etcd_agent.runtime.member.health import Health
from etcd_agent.runtime.member.local import LocalMember
from etcd_agent.runtime.member.observation import Observation
from etcd_agent.runtime.member.observer import Observer

# The pause between passes, in seconds, is shortest after the decision has changed. While the decision
# repeats, the pause grows up to one of the three limits that follow.
SHORTEST_PAUSE = 0.05
WAITING_PAUSE = 0.3
SERVING_PAUSE = 1.0
FAILING_PAUSE = 2.0


class Agent:
    def __init__(
        self, local: LocalMember, observer: Observer, actions: Actions, health: Health, duties: Duties
    ) -> None:
        self._local, self._observer, self._actions = local, observer, actions
        self._health, self._upkeep = health, duties.upkeep
        self._notes = duties.notes
        self._start_limit = StartLimit(local, observer, duties.backups)
        self._told_to_stop_at: float | None = None
        self._pause = SHORTEST_PAUSE
        self._exit_status: int | None = None

    def run(self) -> int:
        """Runs passes until one decides to exit, and returns the agent's exit status."""
        signal.signal(signal.SIGTERM, self._on_sigterm)
        while self._exit_status is None:
            told_to_stop_at = self._told_to_stop_at
            if outcome("the loop", self._step):
                self._pause = FAILING_PAUSE
            until = time.monotonic() + self._pause
            # Sleep in short steps, so that SIGTERM ends the pause early.
            while time.monotonic() < until and self._told_to_stop_at == told_to_stop_at:
                time.sleep(SHORTEST_PAUSE)
        return self._exit_status

    def _on_sigterm(self, *_: object) -> None:
        self._told_to_stop_at = self._told_to_stop_at or time.monotonic()

    def _urgent(self) -> bool:
        """Returns whether the agent must act without waiting for AWS, either to stop or to restart etcd."""
        local = self._local
        down = local.disk is not None and not local.disk.retired and not local.running
        return self._told_to_stop_at is not None or down or self._health.hung

    def _observe(self) -> Observation:
        return replace(
            self._observer.observe(self._urgent),
            stopping_for=time.monotonic() - self._told_to_stop_at if self._told_to_stop_at else None,
            hung=self._health.hung,
            needs_defragmenting=self._upkeep.leader_needs_defragmenting,
            cannot_start=self._start_limit.cause,
        )

    def _step(self) -> None:
        observed = self._observe()
        decision = decide(observed)
        if decision.action in IRREVERSIBLE:
            observed = self._observe()
            decision = confirmed(decision, decide(observed))
        changed = log_change("decision", "decision", action=decision.action, reason=decision.reason)
        self._update_member_state(decision)
        steady = decision.action in (Action.SERVE, Action.STAND_BY)
        self._notes.stopping = observed.stopping_for is not None
        self._notes.decided(decision.action, decision.reason, steady=steady)
        perform = functools.partial(self._actions.perform, decision, observed, self._observer.versioned)
        error = outcome(decision.action, perform)
        self._start_limit.note(observed, decision, error)
        self._exit_status = {Action.EXIT: 0, Action.REFUSE: 1}.get(decision.action)
        if decision.action is Action.REFUSE:
            log("giving up", cause=decision.reason)

        if steady:
            longest_pause = SERVING_PAUSE
        elif error:
            longest_pause = FAILING_PAUSE
        else:
            longest_pause = WAITING_PAUSE
        self._pause = SHORTEST_PAUSE if changed else min(longest_pause, self._pause * 1.5)
        if decision.action in (Action.RESTART, Action.CUT_CONNECTIONS):
            self._pause = SERVING_PAUSE

    def _update_member_state(self, decision: Decision) -> None:
        """Notes whether this member stands by, and whether its etcd has now served as a voter."""
        self._health.standing_by = decision.action is Action.STAND_BY
        disk = self._local.disk
        answer = self._observer.answers.get(self._local.me.address)
        if disk and answer and answer.status and not answer.status.isLearner:
            self._local.crashes = self._local.failures = 0
            self._local.keep_reserve()
            if not disk.voted:
                self._local.save_disk_state(disk.replace(voted=True))
