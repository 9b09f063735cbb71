"""Keeps the backups going for as long as this member leads."""

import contextlib
import threading
import time
from typing import NamedTuple

from etcd_agent.runtime.duties.shipping import Shipper
from etcd_agent.runtime.duties.snapshots import Snapshotter
from etcd_agent.runtime.member.health import Health
from etcd_agent.runtime.member.local import LocalMember
from etcd_agent.runtime.member.observer import Observer
from etcd_agent.runtime.vault.bucket import Missing, Vault
from etcd_agent.runtime.vault.catalog import Snapshot
from etcd_agent.runtime.vault.record import Generation
from etcd_agent.runtime.vault.status import STATUS_KEY, Status

STALLED_SECONDS = 10


class Term(NamedTuple):
    generation: int
    shipper: Shipper
    snapshotter: Snapshotter


class Backups:
    def __init__(self, local: LocalMember, vault: Vault, observer: Observer, health: Health) -> None:
        self._local, self._vault, self._observer, self._health = local, vault, observer, health
        # The loop ships too, before it stops etcd. The fields below are written only under this lock.
        self._lock = threading.Lock()
        self._term: Term | None = None
        self.complete_at = 0.0
        """When the vault last held every write."""

    @property
    def shipped_revision(self) -> int | None:
        """None unless shipping works."""
        progress = (term := self._term) and term.shipper.progress
        return (
            progress.revision
            if progress and time.monotonic() - progress.advanced_at < STALLED_SECONDS
            else None
        )

    def follow(self) -> None:
        """Learns the backup's age from the leader, in case of an election while S3 is out of reach."""
        if not self._health.leading:
            with contextlib.suppress(Missing):
                report = Status.model_validate_json(self._vault.get(STATUS_KEY))
                with self._lock:
                    self.complete_at = max(self.complete_at, report.backed_up_at)

    def ship(self) -> None:
        with self._lock:
            disk, record = self._local.disk, self._observer.last_record
            # Just after a generation begins, the record that was last read does not list it yet.
            generation = record.history[-1] if record and record.history else None
            if not (self._health.leading and disk and generation and generation.number == disk.generation):
                self._term = None
                return
            if self._term is None or self._term.generation != disk.generation:
                self._term = self._begin_term(generation)
            _, shipper, snapshotter = self._term
            with self._local.connect() as etcd:
                shipper.ship(etcd)
            if snapshotter.covers(shipper.progress):
                self.complete_at = shipper.progress.as_of

    def snapshot_if_due(self) -> None:
        if (term := self._term) and (record := self._observer.last_record):
            with self._local.connect() as etcd:
                term.snapshotter.take_if_due(etcd, term.shipper.progress, record.snapshot_through)

    def _begin_term(self, generation: Generation) -> Term:
        snapshots = list(Snapshot.listed(self._vault, generation.number))
        # From the snapshot before the newest, so that the log can stand in for a damaged one.
        since = snapshots[-2].revision if len(snapshots) > 1 else generation.start
        return Term(
            generation.number,
            Shipper(self._local, self._vault, generation, since),
            Snapshotter(self._local, self._vault, generation.number, snapshots[-1] if snapshots else None),
        )
