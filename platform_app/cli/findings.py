"""What the vault says of a cluster's health."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

from etcd_agent.runtime.names import RUN_REPAIR, STALE_BACKUP_SECONDS
from etcd_agent.runtime.vault.bucket import Vault
from etcd_agent.runtime.vault.catalog import Snapshot
from etcd_agent.runtime.vault.notes import Note, read_notes
from etcd_agent.runtime.vault.parsing import Unreadable
from etcd_agent.runtime.vault.record import Generation, Record
from etcd_agent.runtime.vault.status import REPORT_SECONDS, Status, load_status
from platform_app.cli.cluster import Cluster, is_current

NEAR_QUOTA = 0.8
# By then a leader would have written its next report.
OVERDUE_SECONDS = REPORT_SECONDS + 2


@dataclass(frozen=True)
class Findings:
    record: Record
    last_report: Status | None
    notes: list[Note]
    slip: str | None
    """What was deleted or overwritten in the vault, and is not back yet."""
    damage: str | None = None
    """Why there is no report."""

    @classmethod
    def of(cls, cluster: Cluster) -> Self:
        record, notes = cluster.record(), read_notes(cluster.vault)
        slip = cluster.vault.read().slip or _unrecoverable(cluster.vault, record)
        try:
            return cls(record, load_status(cluster.vault), notes, slip)
        except Unreadable as error:
            return cls(record, None, notes, slip, str(error))

    @property
    def leaderless(self) -> bool:
        """Whether the agents say so. A member that is only cut off says so too, but the reports go on."""
        since = self.last_report.written_at if self.last_report else 0
        newer = [note for note in self.notes if note.written_at > since]
        return time.time() - since > OVERDUE_SECONDS and bool(newer) and not any(n.sees_leader for n in newer)

    @property
    def report(self) -> Status | None:
        """The last report, unless it is stale."""
        return self.last_report if is_current(self.last_report, self.record) and not self.leaderless else None

    @property
    def lossy_recovery(self) -> Generation | None:
        return next((each for each in reversed(self.record.history) if each.lossy), None)

    def problems(self) -> Iterator[str]:
        record, report = self.record, self.report
        if report is None:
            yield "no leader is reporting"
        if self.slip:
            yield f"{self.slip}: {RUN_REPAIR}"
        if self.damage:
            yield self.damage
        if record.paused:
            yield "automatic recovery is paused: run `resume`"
        if record.restore:
            yield "a restore is under way"
        if record.recently_lossy(time.time()):
            yield "a recovery in the last hour may have lost writes"
        if report is None:
            return
        if len(report.voters) < report.wanted:
            yield f"{len(report.voters)} of {report.wanted} voters answer"
        elif report.zone_holds_quorum:
            yield "losing one zone would lose quorum"
        if report.written_at - report.backed_up_at > STALE_BACKUP_SECONDS:
            yield "the backup is stale"
        if report.backup_problem:
            yield report.backup_problem
        if report.replica_problem:
            yield report.replica_problem
        yield from report.client_problems
        if report.database_bytes > NEAR_QUOTA * report.quota_bytes:
            yield "the database is near its quota"
        for alarm in report.alarms:
            yield f"etcd has raised the {alarm} alarm"


def _unrecoverable(vault: Vault, record: Record) -> str | None:
    """Until a recovered generation has a snapshot of its own, the one that it continues stands in."""
    generation = record.history[-1]
    while not any(Snapshot.of(vault, generation)):
        if generation.continues is None:
            return "the vault has no snapshot to recover from"
        generation = record.find(generation.continues.generation)
    return None
