"""Deletes the backups that no restore within the retention period needs."""

import itertools
from collections.abc import Iterator, Sequence
from typing import TypeVar

from etcd_agent.runtime.vault.bucket import Vault
from etcd_agent.runtime.vault.catalog import UPLOADS, Segment, Snapshot, V2Dump, now_ms

HOUR_MS = 3_600_000
Whole = TypeVar("Whole", Snapshot, V2Dump)


def prune(vault: Vault, retention_seconds: int) -> int:
    """Call it only after taking a snapshot. A cluster that is down loses nothing, however long it is."""
    now = now_ms()
    cutoff = now - retention_seconds * 1000
    snapshots, dumps = list(Snapshot.listed(vault)), list(V2Dump.listed(vault))
    kept = _from(snapshots, cutoff)
    oldest = (kept[0].generation, kept[0].revision)
    segments = itertools.takewhile(lambda each: (each.generation, each.last) <= oldest, Segment.listed(vault))
    doomed = [
        *sorted(set(snapshots) - set(_thinned(kept, now))),
        *sorted(set(dumps) - set(_thinned(_from(dumps, cutoff), now))),
    ]
    uploads = (key for key in vault.keys(UPLOADS) if key < f"{UPLOADS}{cutoff - 24 * HOUR_MS}")
    return vault.delete(itertools.chain((each.key for each in itertools.chain(doomed, segments)), uploads))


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
