"""Deletes the backups that no restore within the retention period needs."""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Protocol, TypeVar

from etcd_agent.runtime.names import PRUNED_TAG
from etcd_agent.runtime.vault.catalog import UPLOADS, Listed, Listing, Segment, Snapshot, V2Dump
from etcd_agent.runtime.vault.record import Record

HOUR_MS = 3_600_000
Whole = TypeVar("Whole", Snapshot, V2Dump)


class Prunable(Listing, Protocol):
    def tag(self, key: str, tags: Mapping[str, str]) -> None: ...

    def delete(self, keys: Iterable[str]) -> int: ...


class Pruner:
    """For one term as leader. It remembers what it has settled, so that a run costs what it deletes."""

    def __init__(self, vault: Prunable, retention_seconds: int, *, replicated: bool = False) -> None:
        self._vault, self._retention_ms, self._replicated = vault, retention_seconds * 1000, replicated
        self._bridges: set[Snapshot] = set()
        self._dumps: list[V2Dump] = []

    def prune(self, record: Record, now: int) -> int:
        """`now` is the newest snapshot's time, so a cluster that is down loses nothing, however long."""
        vault = self._vault
        cutoff, last = now - self._retention_ms, record.history[-1].number
        # A restore that was withdrawn leaves a snapshot that nothing recovers from.
        snapshots = [each for each in Snapshot.listed(vault) if each.generation <= last]
        listed = Listed(each.key for each in snapshots)
        retained = _from([each for begun in record.history for each in Snapshot.of(listed, begun)], cutoff)
        # The log goes first, so the oldest snapshot always marks where the last run left it.
        oldest = (retained[0].generation, retained[0].revision)
        log = Segment.listed_from(vault, snapshots[0].generation, snapshots[0].revision)
        count = vault.delete(
            each.key for each in itertools.takewhile(lambda each: (each.generation, each.last) <= oldest, log)
        )
        doomed = sorted(set(snapshots) - set(self._needed(record, retained, now)))
        for each in doomed if self._replicated else ():
            vault.tag(each.key, PRUNED_TAG)
        count += vault.delete(each.key for each in doomed)
        uploads = (key for key in vault.keys(UPLOADS) if key < f"{UPLOADS}{cutoff - 24 * HOUR_MS}")
        return count + vault.delete(uploads) + self._prune_dumps(cutoff, now)

    def _needed(self, record: Record, snapshots: Sequence[Snapshot], now: int) -> Iterator[Snapshot]:
        """The thinned ones, and each that holds what the log does not: a gap, or other users and roles."""
        thinned = set(_thinned(snapshots, now))
        yield snapshots[0]
        for before, each in itertools.pairwise(snapshots):
            if each in thinned or each in self._bridges:
                yield each
            elif each.auth != before.auth or not self._log_joins(record, before, each):
                self._bridges.add(each)
                yield each

    def _log_joins(self, record: Record, before: Snapshot, after: Snapshot) -> bool:
        """Whether the log runs unbroken from one snapshot to the other."""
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
        kept = set(_thinned(_from(dumps, cutoff), now))
        count = self._vault.delete(each.key for each in dumps if each not in kept)
        self._dumps = sorted(kept)
        return count


def _from(backups: Sequence[Whole], cutoff: int) -> Sequence[Whole]:
    """From the last one before the cutoff, which restores the cutoff itself, and never fewer than two."""
    old = [position for position, each in enumerate(backups[:-1]) if each.time_ms <= cutoff]
    return backups[max(old, default=0) :]


def _thinned(backups: Sequence[Whole], now: int) -> Iterator[Whole]:
    """Those of the last hour, the first and last of every earlier hour, and each generation's last two."""
    for _, group in itertools.groupby(backups, lambda each: each.generation):
        generation = list(group)
        yield from generation[-2:]
        yield from (each for each in generation if now - each.time_ms < HOUR_MS)
        for _, same_hour in itertools.groupby(generation, lambda each: each.time_ms // HOUR_MS):
            hour = list(same_hour)
            yield from (hour[0], hour[-1])
