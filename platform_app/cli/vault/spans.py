"""Works out from the backups' names which stretches of history can be restored."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from etcd_agent.runtime.vault.bucket import Vault
from etcd_agent.runtime.vault.catalog import Snapshot, V2Dump
from etcd_agent.runtime.vault.record import Generation, Record
from platform_app.cli.vault import past
from platform_app.cli.vault.log_walk import LogWalk


class Span(NamedTuple):
    """A range of one generation in which every revision and time can be restored, both ends included."""

    generation: int
    first: int
    last: int
    first_ms: int
    last_ms: int

    def holds(self, revision: int) -> bool:
        return self.first <= revision <= self.last


def restorable(vault: Vault, record: Record) -> Iterator[Span]:
    v3_spans: list[Span] = []
    has_v2 = any(V2Dump.listed(vault))
    for generation, following in itertools.zip_longest(record.history, record.history[1:]):
        spans = _of_generation(vault, generation, v3_spans)
        v3_spans += spans
        # End each span at the last whole second before the next generation began. Times are printed rounded
        # up, and a later time would select the next generation.
        latest_ms = (following.began_ms - 1) // 1000 * 1000 if following else math.inf
        complete_spans = _with_v2_keys(vault, generation, spans) if has_v2 else spans
        for span in complete_spans:
            yield span._replace(last_ms=max(span.first_ms, int(min(span.last_ms, latest_ms))))


def _of_generation(vault: Vault, generation: Generation, earlier: Sequence[Span]) -> list[Span]:
    """Returns the spans in which the generation's v3 keys can be restored.

    A span runs from a snapshot to the next gap in the change log. A recovered generation needs no snapshot
    for its first span if one of the `earlier` spans holds the revision that it was recovered from.
    """
    starts = [
        (each.revision, max(each.time_ms, generation.began_ms)) for each in Snapshot.of(vault, generation)
    ]
    if (point := generation.continues) and any(each.holds(point.revision) for each in earlier):
        starts.insert(0, (generation.start, generation.began_ms))
    runs = _unbroken_runs(vault, generation, after=starts[0][0]) if starts else []
    spans: list[Span] = []
    for revision, time_ms in starts:
        _extend(spans, Span(generation.number, revision, revision, time_ms, time_ms))
        for run in runs:
            if run.holds(revision + 1):
                _extend(spans, run)
    return spans


def _unbroken_runs(vault: Vault, generation: Generation, after: int) -> list[Span]:
    runs: list[Span] = []
    for segment, revisions in LogWalk(vault, generation, after):
        _extend(runs, Span(generation.number, revisions[0], revisions[-1], segment.time_ms, segment.time_ms))
    return runs


def _extend(spans: list[Span], later: Span) -> None:
    """Merges `later` into the last span if their revisions adjoin or overlap, and otherwise appends it."""
    if spans and later.first <= spans[-1].last + 1:
        span = spans[-1]
        spans[-1] = span._replace(last=max(span.last, later.last), last_ms=max(span.last_ms, later.last_ms))
    else:
        spans.append(later)


def _with_v2_keys(vault: Vault, generation: Generation, spans: Sequence[Span]) -> Iterator[Span]:
    """Yields the parts of the spans for which the vault also has v2 keys, which a restore needs too.

    v2 backups are pruned separately, so the part of a span before the oldest v2 backup is cut off. A v2 write
    makes no new revision, so the last span's end time is extended to the newest v2 backup.
    """
    times = [each.time_ms for each in V2Dump.of(vault, generation)]
    if not (times and spans):
        return
    first_ms = min(times)
    first = past.backed_up_by(vault, generation, first_ms)
    for span in (*spans[:-1], spans[-1]._replace(last_ms=max(spans[-1].last_ms, *times))):
        if span.last >= first:
            yield span._replace(first=max(span.first, first), first_ms=max(span.first_ms, first_ms))
