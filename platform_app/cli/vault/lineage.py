"""Works out from the backups which generations a record lacks, when no version of it has them."""

import itertools
from collections.abc import Iterator, Sequence

from etcd_agent.runtime.backup.traces import Unlisted
from etcd_agent.runtime.vault.bucket import Vault
from etcd_agent.runtime.vault.catalog import GENERATION_ID, Backup, Segment, Snapshot
from etcd_agent.runtime.vault.record import Generation, Record

UNKNOWN = "unknown"


def completed(vault: Vault, record: Record) -> Record:
    """The record, with the generations that began after it was written."""
    unlisted = Unlisted(vault, record)
    by_generation = itertools.groupby(_last_cluster(unlisted.missed()), lambda each: each.generation)
    added = [_generation(list(backups), unlisted) for _, backups in by_generation][::-1]
    if not added:
        return record
    return record.replace(
        generation=max(record.generation, added[-1].number), history=(*record.history, *added)
    )


def _last_cluster(backups: Sequence[Backup]) -> Iterator[Backup]:
    """Goes back in time until the generations' numbers rise, or a first start has been passed."""
    later = None
    for each in sorted(backups, key=lambda each: each.stored_ms, reverse=True):
        if later and each.generation > later.generation:
            return
        if later and _is_first_start(later) and not _is_first_start(each):
            return
        yield (later := each)


def _is_first_start(backup: Backup) -> bool:
    return isinstance(backup, Snapshot) and backup.revision == 1


def _generation(newest_first: Sequence[Backup], unlisted: Unlisted) -> Generation:
    """One that has only a log cannot be rebuilt, but listing it keeps its number and revisions from reuse."""
    oldest = newest_first[-1]
    snapshots = [each for each in newest_first if isinstance(each, Snapshot)]
    revisions = [each.revision for each in snapshots] or [
        each.first - 1 for each in newest_first if isinstance(each, Segment)
    ]
    return Generation(
        number=oldest.generation,
        id=unlisted.head(snapshots[0]).metadata.get(GENERATION_ID) if snapshots else None,
        began_at=oldest.stored_ms / 1000,
        start=min(revisions),
        reason=UNKNOWN,
    )
