"""Runs the change log, the snapshots and the replica's check for as long as this member leads."""

import threading
import time
from typing import NamedTuple

from etcd_agent.runtime.attempts import attempt
from etcd_agent.runtime.duties.replication import ReplicaChecker
from etcd_agent.runtime.duties.shipping import Shipper
from etcd_agent.runtime.duties.snapshots import Snapshotter
from etcd_agent.runtime.member.health import Health
from etcd_agent.runtime.member.local import LocalMember
from etcd_agent.runtime.member.observer import Observer
from etcd_agent.runtime.vault.bucket import Vault
from etcd_agent.runtime.vault.catalog import Snapshot
from etcd_agent.runtime.vault.record import Generation
from etcd_agent.runtime.vault.status import (
    REPORT_SECONDS,
    VERIFICATION_KEY,
    Verification,
    read_status,
    read_verification,
)

# Shipping counts as stalled when it has made no progress for this long.
STALLED_SECONDS = 10
# A retiring leader waits this long for the rest of the change log to be shipped, before it saves its disk.
FINISH_SECONDS = 5


class Term(NamedTuple):
    """The backup workers of one period in which this member leads. Each such period gets new workers."""

    generation: int
    shipper: Shipper
    snapshotter: Snapshotter
    replication: ReplicaChecker | None


class Backups:
    """Starts and ends each `Term`, and tells the other duties how far the backups have got."""

    def __init__(self, local: LocalMember, vault: Vault, observer: Observer, health: Health) -> None:
        self._local, self._vault, self._observer, self._health = local, vault, observer, health
        self.verification: Verification | None = None
        """The last verification. On a leader the snapshot thread writes it, and otherwise `follow` does."""
        self.corrupt_until = 0.0
        """The Unix time at which a CORRUPT alarm last ended. The corruption duty writes this field."""
        self._reported_revision = 0  # Only `follow` writes this field.
        self._inspected_at = 0.0  # Only the snapshot thread uses this field.
        # The fields below are written only under this lock, because `finish` ships from a second thread.
        self._lock = threading.Lock()
        self._term: Term | None = None
        self.complete_at = 0.0
        """The Unix time at which the vault last held every write."""
        self.complete_through = 0
        """The vault's last revision when this member last saw that the vault held every write, or zero."""

    @property
    def shipped_revision(self) -> int | None:
        """Returns the last shipped revision, or None if this member is not shipping or has stalled."""
        term = self._term
        if term is None:
            return None
        progress = term.shipper.progress
        return progress.revision if time.monotonic() - progress.advanced_at < STALLED_SECONDS else None

    @property
    def log_end(self) -> int:
        """Returns the last shipped revision, even if shipping has stalled.

        Until this member begins to ship, the revision comes from the previous leader's status report.
        """
        return term.shipper.progress.revision if (term := self._term) else self._reported_revision

    @property
    def needs_smaller_file(self) -> bool:
        """Returns whether a snapshot was just abandoned because writes had nearly filled the quota.

        Defragmenting the database then makes the next attempt quicker.
        """
        return term.snapshotter.needs_smaller_file if (term := self._term) else False

    @property
    def snapshot_at(self) -> float | None:
        """Returns the Unix time of the newest snapshot, or None on a follower or if there is no snapshot."""
        newest = term.snapshotter.newest if (term := self._term) else None
        return newest.time_ms / 1000 if newest else None

    @property
    def v2_index(self) -> int:
        """Returns the v2 store's index when this leader last uploaded the v2 keys, or zero."""
        term = self._term
        return (term.shipper.progress.v2_index or 0) if term else 0

    @property
    def replication(self) -> ReplicaChecker | None:
        return term.replication if (term := self._term) else None

    def follow(self) -> None:
        """Copies the state of the backups from the leader's status report, while this member follows.

        The member needs that state if it is elected while S3 is unreachable.
        """
        if not self._health.leading and (report := read_status(self._vault)):
            self.verification, self._reported_revision = report.verification, report.backed_up_revision
            with self._lock:
                self.complete_at = max(self.complete_at, report.backed_up_at)

    def ship(self) -> None:
        """Ships the new changes if this member leads. Begins or ends the term when leadership has moved."""
        with self._lock:
            disk, record = self._local.disk, self._observer.last_record
            # Just after a generation begins, the last record read may still end with the previous generation.
            # Shipping then waits until the record matches the disk.
            generation = record.history[-1] if record and record.history else None
            if not (self._health.leading and disk and generation and generation.number == disk.generation):
                generation = None
            if self._term and not (generation and self._term.generation == generation.number):
                self._term.shipper.reader.close()
                self._term = None
            if generation:
                self._term = self._term or self._begin_term(generation)
                shipper = self._term.shipper
                shipper.ship()
                progress = shipper.progress
                if self._term.snapshotter.covers(progress):
                    self.complete_at, self.complete_through = progress.as_of, progress.revision

    def finish(self) -> None:
        """Ships the rest of the change log, waiting at most `FINISH_SECONDS`, and then closes the watch."""
        last = threading.Thread(target=attempt, args=["shipping the change log", self.ship], daemon=True)
        last.start()
        last.join(FINISH_SECONDS)
        self.release()

    def release(self) -> None:
        """Closes the change log's watch, which would otherwise delay etcd's stop."""
        if term := self._term:
            term.shipper.reader.release()

    def snapshot_if_due(self) -> None:
        # Check leadership as well as the term, because `ship` ends the term only on its next pass.
        if self._health.leading and (term := self._term) and (record := self._observer.last_record):
            if time.monotonic() - self._inspected_at >= REPORT_SECONDS:
                self._inspected_at = time.monotonic()
                attempt("inspecting the newest snapshot", lambda: self._inspect(term))
                if term.replication:
                    attempt("checking the replica", term.replication.check)
            failed_at = self.verification.at if self.verification and self.verification.problem else 0
            with self._local.connection() as etcd:
                term.snapshotter.take_if_due(
                    etcd, lambda: term.shipper.progress, record, failed_at, self.corrupt_until
                )

    def _inspect(self, term: Term) -> None:
        """Reads the last verification, or stores a failed one if the newest snapshot was tampered with."""
        if problem := term.snapshotter.tampering():
            self.verification = Verification(
                generation=term.generation,
                revision=term.shipper.progress.revision,
                at=time.time(),
                member=self._local.me.name,
                problem=problem,
            )
            self._vault.put(VERIFICATION_KEY, self.verification.model_dump_json().encode())
        else:
            self.verification = read_verification(self._vault)

    def _begin_term(self, generation: Generation) -> Term:
        local, vault = self._local, self._vault
        snapshots = list(Snapshot.of(vault, generation))
        snapshotter = Snapshotter(local, vault, generation, snapshots[-1] if snapshots else None)
        replication = ReplicaChecker(vault, generation, snapshotter) if local.config.replicated else None
        return Term(generation.number, Shipper(local, vault, generation, snapshots), snapshotter, replication)
