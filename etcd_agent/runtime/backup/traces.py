"""Reads the vault's old object versions, to learn which generations have run and to undelete backups."""

import itertools
from collections.abc import Iterator

from etcd_agent.runtime.names import RECORD_KEY
from etcd_agent.runtime.vault.bucket import Vault
from etcd_agent.runtime.vault.catalog import Backup, FullBackup, Segment, Snapshot
from etcd_agent.runtime.vault.objects import WRITTEN_FOR, Head, Versions
from etcd_agent.runtime.vault.record import Record
from etcd_agent.runtime.vault.status import STATUS_KEY, VERIFICATION_KEY


class Unlisted:
    """The backups, including deleted ones, of generations later than the last one in the record's history."""

    def __init__(self, vault: Vault, record: Record) -> None:
        self._vault, self._record = vault, record
        after = record.history[-1].number + 1 if record.history else 0
        self._versions = {
            each.key: each
            for kind in (Snapshot, Segment)
            for each in vault.versions(f"{kind.FOLDER}/", kind.before(after))
        }
        self._backups = [*Snapshot.parsed(self._versions), *Segment.parsed(self._versions)]

    @property
    def next_generation(self) -> int:
        """Returns a generation number higher than any that the record has reserved or a backup has used."""
        return 1 + max([self._record.generation, *(each.generation for each in self._backups)])

    def missed(self) -> list[Backup]:
        """Returns the backups of generations that this cluster ran but that the record does not list.

        If there are any, the record is out of date.
        """
        record = self._record
        since_ms = record.history[-1].began_ms if record.history else 0
        recent = [
            each for each in self._backups if each.stored_ms > since_ms and self._versions_of(each).stored
        ]
        missed: list[Backup] = []
        for number, group in itertools.groupby(sorted(recent, key=_generation), _generation):
            backups = list(group)
            # The numbers up to `record.generation` include failed starts, which can leave a snapshot behind.
            # For those numbers, only a segment of the change log proves that the generation served clients.
            if number > record.generation or any(isinstance(each, Segment) for each in backups):
                latest = max(backups, key=lambda each: each.stored_ms)
                written_for = self.head(latest).metadata.get(WRITTEN_FOR)
                # Backups that were written for another bucket belong to another cluster.
                if written_for is None or record.vault in (None, written_for):
                    missed += backups
        return missed

    def head(self, backup: Backup) -> Head:
        """Returns the S3 metadata of the backup's first version."""
        return self._vault.head(backup.key, self._versions_of(backup).stored[-1])

    def _versions_of(self, backup: Backup) -> Versions:
        return self._versions[backup.key]


def _generation(backup: Backup) -> int:
    return backup.generation


def has_run(vault: Vault, record: Record) -> bool:
    """Returns whether a cluster has ever served from this vault. Deleted objects count as evidence too.

    Call this only if the record lists no generation.
    """
    # Only a cluster that has served writes these objects. A failed first start reserves a generation in the
    # record and may leave a snapshot. So the record and snapshots count only if no generation is reserved.
    traces = [f"{Segment.FOLDER}/", STATUS_KEY, VERIFICATION_KEY]
    if record.generation == 0:
        traces += [RECORD_KEY, f"{Snapshot.FOLDER}/"]
    return any(any(vault.versions(key, limit=1)) for key in traces)


def bring_back(vault: Vault, record: Record, kind: type[Backup], after: str) -> list[str]:
    """Restores the deleted or overwritten backups whose keys sort after `after`, and returns their keys.

    For snapshots and v2 dumps, only the newest is restored. `after` must lie among the latest backups, which
    pruning never deletes. An earlier `after` would bring back pruned backups too.
    """
    harmed = {
        each.key: each.stored[-1]  # No backup's key is used twice, so the oldest version is the original.
        for each in vault.versions(f"{kind.FOLDER}/", after)
        if each.stored and (each.deleted or each.overwritten)
    }
    keys = [each.key for each in _of_history(record, kind.parsed(harmed))]
    if issubclass(kind, FullBackup):
        keys = keys[-1:]
    for key in keys:
        vault.store_again(key, harmed[key])
    return keys


def _of_history(record: Record, backups: Iterator[Backup]) -> Iterator[Backup]:
    """Yields the backups whose generation is in the record's history and began no later than the backup."""
    began_ms = {each.number: each.began_ms for each in record.history}
    return (
        each
        for each in backups
        if each.generation in began_ms and each.stored_ms >= began_ms[each.generation]
    )
