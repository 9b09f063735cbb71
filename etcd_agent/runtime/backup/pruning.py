"""Deletes the backups that no restore within the retention period needs.

An S3 lifecycle rule cannot do this job, because a stopped cluster must keep its last backups however old they
become.
"""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Protocol, TypeVar

from etcd_agent.runtime.names import PRUNED_TAG
from etcd_agent.runtime.vault.catalog import UPLOADS, Listed, Listing, Segment, Snapshot, V2Dump
from etcd_agent.runtime.vault.record import Record

HOUR_MS = 3_600_000
Full = TypeVar("Full", Snapshot, V2Dump)


class Prunable(Listing, Protocol):
    def tag(self, key: str, tags: Mapping[str, str]) -> None: ...

    def delete(self, keys: Iterable[str]) -> int: ...


class Pruner:
    """Prunes the vault for as long as this member stays the leader.

    The pruner remembers which snapshots and v2 dumps it has decided to keep. So the S3 requests of a run grow
    with what the run deletes, not with what the vault retains.
    """

    def __init__(self, vault: Prunable, retention_seconds: int, *, replicated: bool = False) -> None:
        self._vault, self._retention_ms, self._replicated = vault, retention_seconds * 1000, replicated
        self._bridges: set[Snapshot] = set()
        """The snapshots already found to hold something that the change log lacks."""
        self._dumps: list[V2Dump] = []
        """The v2 dumps that the last run kept, oldest first."""

    def prune(self, record: Record, now: int) -> int:
        """Deletes the backups that are no longer needed, and returns how many objects it deleted.

        `now` is the newest snapshot's time in milliseconds, not the clock's. So a cluster loses no backup
        while it is down, however long that lasts.
        """
        vault = self._vault
        cutoff = now - self._retention_ms
        last = record.history[-1].number
        # Ignore snapshots of generations after the record's last. A withdrawn restore leaves such a snapshot,
        # and no recovery uses it.
        snapshots = [each for each in Snapshot.listed(vault) if each.generation <= last]
        listed = Listed(each.key for each in snapshots)
        in_history = [each for generation in record.history for each in Snapshot.of(listed, generation)]
        retained = _since_cutoff(in_history, cutoff)
        # Delete segments before snapshots. Then, even after an interrupted run, no segment is left before the
        # oldest snapshot, and the next run can start listing the change log there.
        oldest = (retained[0].generation, retained[0].revision)
        log = Segment.listed_from(vault, snapshots[0].generation, snapshots[0].revision)
        count = vault.delete(
            each.key for each in itertools.takewhile(lambda each: (each.generation, each.last) <= oldest, log)
        )
        unneeded = sorted(set(snapshots) - set(self._needed(record, retained, now)))
        if self._replicated:
            # S3 replicates tags but not deletions. The replica's lifecycle rule expires tagged snapshots.
            for each in unneeded:
                vault.tag(each.key, PRUNED_TAG)
        count += vault.delete(each.key for each in unneeded)
        uploads = (key for key in vault.keys(UPLOADS) if key < f"{UPLOADS}{cutoff - 24 * HOUR_MS}")
        return count + vault.delete(uploads) + self._prune_dumps(cutoff, now)

    def _needed(self, record: Record, snapshots: Sequence[Snapshot], now: int) -> Iterator[Snapshot]:
        """Yields the snapshots to keep.

        The oldest snapshot stays, and so do the snapshots that `_thinned` selects. A snapshot also stays if
        it holds something that the change log lacks: the revisions in a gap, or a change of users or roles.
        """
        thinned = set(_thinned(snapshots, now))
        yield snapshots[0]
        for before, snapshot in itertools.pairwise(snapshots):
            if snapshot in thinned or snapshot in self._bridges:
                yield snapshot
            elif snapshot.auth != before.auth or not self._log_is_unbroken(record, before, snapshot):
                self._bridges.add(snapshot)
                yield snapshot

    def _log_is_unbroken(self, record: Record, before: Snapshot, after: Snapshot) -> bool:
        """Returns whether the change log holds every revision between the two snapshots."""
        reached = before.revision
        for segment in Segment.of(self._vault, record.find(before.generation), since=reached + 1):
            if reached >= after.revision or segment.first > reached + 1:
                break
            reached = segment.last
        return reached >= after.revision

    def _prune_dumps(self, cutoff: int, now: int) -> int:
        known = self._dumps
        last = (known[-1].generation, known[-1].index) if known else (0, 0)
        dumps = sorted({*known, *V2Dump.listed_from(self._vault, *last)})
        kept = set(_thinned(_since_cutoff(dumps, cutoff), now))
        count = self._vault.delete(each.key for each in dumps if each not in kept)
        self._dumps = sorted(kept)
        return count


def _since_cutoff(backups: Sequence[Full], cutoff: int) -> Sequence[Full]:
    """Returns the backups that a restore to the cutoff or to any later time needs.

    The result begins with the last backup before the cutoff, and always includes the newest two backups.
    """
    old = [position for position, each in enumerate(backups[:-1]) if each.time_ms <= cutoff]
    return backups[max(old, default=0) :]


def _thinned(backups: Sequence[Full], now: int) -> Iterator[Full]:
    """Yields the backups to keep from each generation, some of them more than once.

    It keeps the last two backups, every backup of the last hour, and the first and last of each earlier hour.
    """
    for _, group in itertools.groupby(backups, lambda each: each.generation):
        generation = list(group)
        yield from generation[-2:]
        yield from (each for each in generation if now - each.time_ms < HOUR_MS)
        for _, same_hour in itertools.groupby(generation, lambda each: each.time_ms // HOUR_MS):
            hour = list(same_hour)
            yield from (hour[0], hour[-1])
