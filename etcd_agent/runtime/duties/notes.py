"""Publishes this agent's note: an object in the vault from which `status` learns what troubles the agent."""

import time

from etcd_agent.runtime.attempts import forget_failures, standing_failures
from etcd_agent.runtime.member.local import LocalMember
from etcd_agent.runtime.member.memory import MemoryKills
from etcd_agent.runtime.member.observer import Observer
from etcd_agent.runtime.member.survey import leads
from etcd_agent.runtime.names import RECENT_KILL_MINUTES
from etcd_agent.runtime.vault.bucket import Vault
from etcd_agent.runtime.vault.notes import Note, note_key
from etcd_agent.runtime.vault.status import REPORT_SECONDS

PUBLISHING = "publishing the agent's note"


class Notes:
    """Keeps a note in the vault while the agent waits or fails, and after a recent kill for memory."""

    def __init__(self, local: LocalMember, vault: Vault, observer: Observer, kills: MemoryKills) -> None:
        self._me, self._vault, self._observer, self._kills = local.me, vault, observer, kills
        # The last decision, as (action, reason, steady). The loop's thread replaces the tuple in one step.
        self._decision = ("wait", "the agent is starting", False)
        self.stopping = False
        """Whether the agent has been told to stop. The loop's thread writes this field."""
        self._actions: set[str] = set()  # Every action decided so far. Only the loop's thread uses the set.
        self._published: Note | None = None  # Only the thread that calls `publish` uses this field.

    def decided(self, action: str, reason: str, *, steady: bool) -> None:
        """Records the loop's decision. `steady` means that the action is `serve` or `stand_by`."""
        self._decision = action, reason, steady
        self._actions.add(action)
        if steady:  # The agent will not retry its earlier actions, so their failures no longer matter.
            forget_failures(self._actions - {action})

    def publish(self) -> None:
        """Writes or refreshes the note, or deletes it once there is nothing to report."""
        action, reason, steady = self._decision
        before, me = self._published, self._me
        failures = {task: error for task, error in standing_failures().items() if task != PUBLISHING}
        killed_at = self._kills.last_at
        recently_killed = killed_at is not None and time.time() - killed_at < 60 * RECENT_KILL_MINUTES
        if steady and not failures and not recently_killed:
            if before:
                self._vault.delete([note_key(me.address)])
                self._published = None
            return
        note = Note(
            written_at=time.time(),
            name=me.name,
            address=me.address,
            zone=me.zone,
            action=action,
            reason=reason,
            failures=failures,
            sees_leader=any(leads(answer.status) for answer in self._observer.answers.values()),
            stopping=self.stopping,
            killed_for_memory_at=killed_at if recently_killed else None,
        )
        if before and before == note.replace(written_at=before.written_at):
            # Even an unchanged note is rewritten every REPORT_SECONDS, because readers ignore stale notes.
            age = note.written_at - before.written_at
            if age < REPORT_SECONDS:
                return
        self._vault.put(note_key(me.address), note.model_dump_json().encode())
        self._published = note
