"""Keeps the backups going for as long as this member leads."""

import threading
import time
from typing import NamedTuple

from etcd_agent.runtime.duties.shipping import Shipper
from etcd_agent.runtime.duties.snapshots import Snapshotter
from etcd_agent.runtime.member.health import Health
from etcd_agent.runtime.member.local import LocalMember
from etcd_agent.runtime.member.observer import Observer
from etcd_agent.runtime.vault.bucket import Vault
from etcd_agent.runtime.vault.catalog import Snapshot
from etcd_agent.runtime.vault.record import Generation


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
        self.complete_at = time.time()
        """When the vault last held every write."""

    @property
    def shipped_revision(self) -> int | None:
        term = self._term
        return term.shipper.progress.revision if term else None

    def ship(self) -> None:
        with self._lock:
            disk, record = self._local.disk, self._observer.last_record
            if not (self._health.leading and disk and record):
                self._term, self.complete_at = None, time.time()
                return
            if self._term is None or self._term.generation != disk.generation:
                self._term = self._begin_term(record.find(disk.generation))
                self.complete_at = self._term.shipper.progress.as_of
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
