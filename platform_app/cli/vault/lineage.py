"""Finds the generations that are missing from the record, and infers their entries from their backups."""

import itertools
from collections.abc import Iterator, Sequence

from etcd_agent.runtime.backup.traces import Unlisted
from etcd_agent.runtime.vault.bucket import Vault
from etcd_agent.runtime.vault.catalog import GENERATION_ID, Backup, Segment, Snapshot
from etcd_agent.runtime.vault.record import Generation, Record

# The `reason` of an inferred generation: backups do not say why their generation began.
UNKNOWN = "unknown"


def completed(vault: Vault, record: Record) -> Record:
    """Returns the record plus any later generations that the backups reveal."""
    unlisted = Unlisted(vault, record)
    by_generation = itertools.groupby(
        _backups_of_last_cluster(unlisted.missed()), lambda each: each.generation
    )
    added = [_inferred_generation(list(backups), unlisted) for _, backups in by_generation]
    added.reverse()  # The record lists its oldest generation first.
    if not added:
        return record
    return record.replace(
        generation=max(record.generation, added[-1].number), history=(*record.history, *added)
    )


def _backups_of_last_cluster(backups: Sequence[Backup]) -> Iterator[Backup]:
    """Yields the backups of the last cluster that used the bucket, newest first.

    A replica can also hold an earlier cluster's backups. To leave them out, the walk back in time stops after
    a cluster's very first snapshot, or when an older backup has a higher generation number.
    """
    later = None
    for backup in sorted(backups, key=lambda backup: backup.stored_ms, reverse=True):
        if later and backup.generation > later.generation:
            return
        if later and _is_first_start(later) and not _is_first_start(backup):
            return
        later = backup
        yield backup


def _is_first_start(backup: Backup) -> bool:
    return isinstance(backup, Snapshot) and backup.revision == 1


def _inferred_generation(newest_first: Sequence[Backup], unlisted: Unlisted) -> Generation:
    """Returns the record's entry for the generation that made these backups.

    A generation with a log but no snapshot cannot be rebuilt. It is listed all the same, so that its number
    and its revisions are not used again.
    """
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
