"""What the vault's old versions tell a recovery: which generations have run, and what was deleted."""

import itertools
from collections.abc import Iterator

from etcd_agent.runtime.names import RECORD_KEY
from etcd_agent.runtime.vault.bucket import Vault
from etcd_agent.runtime.vault.catalog import Backup, FullBackup, Segment, Snapshot
from etcd_agent.runtime.vault.objects import WRITTEN_FOR, Head, Versions
from etcd_agent.runtime.vault.record import Record
from etcd_agent.runtime.vault.status import STATUS_KEY, VERIFICATION_KEY


class Unlisted:
    """The backups, deleted ones too, of the generations after the last one in a record's history."""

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
        """A number that no claim and no backup has had."""
        return 1 + max([self._record.generation, *(each.generation for each in self._backups)])

    def missed(self) -> list[Backup]:
        """Those of generations that this cluster ran after the record was written."""
        record = self._record
        since_ms = record.history[-1].began_ms if record.history else 0
        recent = [each for each in self._backups if each.stored_ms > since_ms and self._stored(each).stored]
        missed: list[Backup] = []
        for number, group in itertools.groupby(sorted(recent, key=_generation), _generation):
            backups = list(group)
            # A claim that failed can leave a snapshot, but only a generation that served has a log.
            if number > record.generation or any(isinstance(each, Segment) for each in backups):
                written_for = self.head(max(backups, key=lambda each: each.stored_ms)).metadata.get(
                    WRITTEN_FOR
                )
                if written_for is None or record.vault in (None, written_for):
                    missed += backups
        return missed

    def head(self, backup: Backup) -> Head:
        return self._vault.head(backup.key, self._stored(backup).stored[-1])

    def _stored(self, backup: Backup) -> Versions:
        return self._versions[backup.key]


def _generation(backup: Backup) -> int:
    return backup.generation


def has_run(vault: Vault, record: Record) -> bool:
    """Whether a cluster has served from a vault whose record has no history. Deleted objects count."""
    # A first start that failed leaves its claim and perhaps a snapshot, but none of these.
    traces = [f"{Segment.FOLDER}/", STATUS_KEY, VERIFICATION_KEY]
    if record.generation == 0:
        traces += [RECORD_KEY, f"{Snapshot.FOLDER}/"]
    return any(any(vault.versions(key, limit=1)) for key in traces)


def bring_back(vault: Vault, record: Record, kind: type[Backup], after: str) -> list[str]:
    """Undoes the deletion or overwriting of backups that follow the key `after`. Returns their keys.

    Call it for the end of the backups, which pruning never deletes.
    """
    harmed = {
        each.key: each.stored[-1]  # No backup is written twice, so its first version is the right one.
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
    began_ms = {each.number: each.began_ms for each in record.history}
    return (
        each
        for each in backups
        if each.generation in began_ms and each.stored_ms >= began_ms[each.generation]
    )
