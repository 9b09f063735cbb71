"""Works out a cluster's problems, and the next step for each, from what its agents wrote to the vault.

The leader writes a report on the whole cluster. An agent that waits or fails writes a note that says why.
"""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Self

from etcd_agent.runtime.control.decision import Action
from etcd_agent.runtime.names import (
    LOOKING_FOR_A_STALL,
    NEAR_QUOTA,
    RECENT_KILL_MINUTES,
    RUN_REPAIR,
    STALE_BACKUP_SECONDS,
)
from etcd_agent.runtime.vault.bucket import Vault
from etcd_agent.runtime.vault.catalog import Snapshot
from etcd_agent.runtime.vault.notes import Note, read_notes
from etcd_agent.runtime.vault.parsing import Unreadable
from etcd_agent.runtime.vault.record import Generation, Record
from etcd_agent.runtime.vault.status import REPORT_SECONDS, Status, load_status
from platform_app.cli.vault.cluster import Cluster, is_current

# A working leader writes its next report within this time of its last report.
OVERDUE_SECONDS = REPORT_SECONDS + 2
# An agent takes these actions only while its etcd is a member, so a note with one was written by a member.
MEMBERS_ACTIONS = (
    Action.SERVE,
    Action.PROMOTE,
    Action.OPEN_PORT,
    Action.UPDATE_ENTRY,
    Action.HAND_OVER,
    Action.LEAVE,
    Action.RETIRE,
    Action.SAVE,
)


class HealthProblem(NamedTuple):
    text: str
    """What is wrong. Users' scripts match this text in `status --json`, so do not reword it."""
    next_step: str


@dataclass(frozen=True)
class Findings:
    options: str
    """The command-line options that select this cluster, for commands that are suggested to the user."""
    record: Record
    last_report: Status | None
    notes: list[Note]
    vault_problem: str | None
    """The message for a deleted or overwritten record, or for a vault with no snapshot. Otherwise None."""
    report_error: str | None
    """Why the leader's report cannot be parsed. None if the report is sound or absent."""

    @classmethod
    def of(cls, cluster: Cluster) -> Self:
        record = cluster.record()
        notes = read_notes(cluster.vault)
        vault_problem = cluster.vault.read().slip or _missing_snapshot_problem(cluster.vault, record)
        try:
            report, report_error = load_status(cluster.vault), None
        except Unreadable as error:
            report, report_error = None, str(error)
        current = report if is_current(report, record) else None
        notes = [note for note in notes if not _has_left(note, record, current)]
        return cls(cluster.options, record, report, notes, vault_problem, report_error)

    @property
    def leaderless(self) -> bool:
        """Whether the leader's report is overdue, and agents confirm that there is no leader.

        There must be a note newer than the report, and every such note must agree. Notes alone are not
        enough, because a member that is only cut off also sees no leader.
        """
        since = self.last_report.written_at if self.last_report else 0
        newer = [note for note in self.notes if note.written_at > since]
        report_is_overdue = time.time() - since > OVERDUE_SECONDS
        return report_is_overdue and bool(newer) and not any(note.sees_leader for note in newer)

    @property
    def report(self) -> Status | None:
        """The leader's last report, or None if it is stale or the cluster has lost its leader since."""
        return self.last_report if is_current(self.last_report, self.record) and not self.leaderless else None

    @property
    def lossy_recovery(self) -> Generation | None:
        """The newest generation whose recovery may have lost writes, if there is one."""
        return next((each for each in reversed(self.record.history) if each.lossy), None)

    def problems(self) -> Iterator[HealthProblem]:
        record, report = self.record, self.report
        if report is None:
            step = "read what the agents say below, and stop no task: its disk may hold the newest writes"
            yield HealthProblem("no leader is reporting", f"{step} {_runbook('No leader')}")
        if self.vault_problem:
            yield HealthProblem(f"{self.vault_problem}: {RUN_REPAIR}", f"run {self._command('repair')}")
        if self.report_error:
            yield HealthProblem(
                self.report_error, f"run {self._command('status')} again in {REPORT_SECONDS} seconds"
            )
        if record.paused:
            yield HealthProblem(
                "automatic recovery is paused: run `resume`", f"run {self._command('resume')}"
            )
        if record.restore:
            cancel = self._command("restore --cancel")
            yield HealthProblem("a restore is under way", f"wait for it, or withdraw it with {cancel}")
        if prefix := record.restoring_prefix:
            cancel = self._command("restore --cancel")
            step = f"wait for the leader, which has passed {prefix.done:,} keys, or stop it with {cancel}"
            yield HealthProblem("a restore of a prefix is under way", step)
        if record.recently_lossy(time.time()):
            yield HealthProblem(
                "a recovery in the last hour may have lost writes",
                "tell the clients' owners which revision it reached, and find out why the members ended "
                + _runbook("Recovery may have lost writes"),
            )
        if killed := [note.name for note in self.notes if note.killed_for_memory_at]:
            yield HealthProblem(
                f"memory ran out on {', '.join(killed)} in the last {RECENT_KILL_MINUTES} minutes",
                "look for clients that read many keys at once, or raise etcd.memory_mib "
                + _runbook("Killed for memory"),
            )
        for note in self.notes:
            if LOOKING_FOR_A_STALL in note.failures:
                step = "wait: it is replaced unless it finishes loading or defragmenting its database"
                yield HealthProblem(f"{note.name} cannot serve while the other members can", step)
        if report:
            yield from _member_problems(report)
            yield from self._backup_problems(report)
            yield from map(_client_problem, report.client_problems)
            yield from self._database_problems(report)

    def _backup_problems(self, report: Status) -> Iterator[HealthProblem]:
        if report.written_at - report.backed_up_at > STALE_BACKUP_SECONDS:
            step = "check that the leader can write to the vault and use its KMS key"
            yield HealthProblem("the backup is stale", f"{step} {_runbook('Stale backup')}")
        if report.backup_problem:
            step = f"check the backups from here with {self._command('verify --all')}"
            yield HealthProblem(report.backup_problem, f"{step} {_runbook('Backup unproven')}")
        if report.replica_problem:
            step = f"until S3 catches up, keep a copy elsewhere with {self._command('export copy.db')}"
            yield HealthProblem(report.replica_problem, f"{step} {_runbook('Replica behind')}")

    def _database_problems(self, report: Status) -> Iterator[HealthProblem]:
        usage = self._command("usage")
        make_room = f"see what takes the space with {usage}, then delete keys or raise etcd.memory_mib"
        if report.database_bytes > NEAR_QUOTA * report.quota_bytes:
            yield HealthProblem(
                "the database is near its quota", f"{make_room} {_runbook('Database near quota')}"
            )
        for alarm in report.alarms:
            if alarm == "NOSPACE":
                step = f"{make_room} {_runbook('Full database refuses writes')}"
            else:
                step = "wait for the leader to replace the corrupt member, and restore if it fails at that"
                step += f" {_runbook('Corrupt data')}"
            yield HealthProblem(f"etcd has raised the {alarm} alarm", step)

    def _command(self, words: str) -> str:
        return f"`etcd-eks-platform {words} {self.options}`"


def _member_problems(report: Status) -> Iterator[HealthProblem]:
    if len(report.voters) < report.wanted:
        yield HealthProblem(
            f"{len(report.voters)} of {report.wanted} voters answer",
            "wait for new members, and if none starts, read the events of the ECS service or the pods "
            + _runbook("Too few voters"),
        )
    elif report.zone_holds_quorum:
        step = "check that each zone has room for a member, and the voters spread out by themselves"
        yield HealthProblem(
            "losing one zone would lose quorum", f"{step} {_runbook('Voters crowded in one zone')}"
        )


def _client_problem(text: str) -> HealthProblem:
    """Splits off the next step, which the leader puts after the last colon of each client problem."""
    return HealthProblem(text, text.rpartition(": ")[2])


def _runbook(heading: str) -> str:
    return f"(docs/runbook.md#{heading.lower().replace(' ', '-')})"


def _has_left(note: Note, record: Record, report: Status | None) -> bool:
    """Returns whether the note was written by a task that has since left the cluster.

    A task never deletes its last note, so `status` must ignore such notes itself.
    """
    entry = record.members.get(note.address)
    if entry and entry.name == note.name and not entry.stopped:
        return False
    if note.stopping:
        return True
    removed = report is not None and all(member.address != note.address for member in report.members)
    return removed and note.action in MEMBERS_ACTIONS


def _missing_snapshot_problem(vault: Vault, record: Record) -> str | None:
    """Returns a problem if the vault has no snapshot from which the newest generation could be recovered.

    A recovered generation can also use the snapshots of the generation that it was recovered from.
    """
    generation = record.history[-1]
    while not any(Snapshot.of(vault, generation)):
        if generation.continues is None:
            return "the vault has no snapshot to recover from"
        generation = record.find(generation.continues.generation)
    return None
