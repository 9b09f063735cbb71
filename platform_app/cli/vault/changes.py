"""Reads the changes under a prefix from the change log, and finds the gaps in that log, for `history`."""

import itertools
import math
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from etcd_agent.runtime.backup import changelog
from etcd_agent.runtime.backup.plan import Step
from etcd_agent.runtime.backup.present import known_end
from etcd_agent.runtime.backup.rebuild import Damage, Damaged, blaming
from etcd_agent.runtime.etcd.api import pb
from etcd_agent.runtime.names import RUN_REPAIR
from etcd_agent.runtime.vault.bucket import Vault
from etcd_agent.runtime.vault.catalog import Segment, Snapshot, require_id
from etcd_agent.runtime.vault.objects import Missing
from etcd_agent.runtime.vault.record import Generation, Record
from etcd_agent.runtime.vault.status import read_status
from platform_app.cli.terminal import progress
from platform_app.cli.terminal.text import moment
from platform_app.cli.vault.log_walk import LogWalk

SEGMENTS_AT_ONCE = 1000


class Change(NamedTuple):
    """One put or delete of one key."""

    generation: int
    revision: int
    time_ms: int
    """When the change was backed up, in milliseconds since 1970. etcd does not record a write's own time."""
    key: bytes
    size: int | None
    """The value's size in bytes, or None for a deletion."""
    dropped: bool
    """Whether the change was lost because a later recovery continued from an earlier revision."""


class Gap(NamedTuple):
    """The revisions `first` to `last`, both included, whose changes cannot be read from the log."""

    generation: int
    first: int
    last: int
    cause: str


HistoryRow = Change | Gap | Generation


class Period(NamedTuple):
    """A range of time in milliseconds since 1970. It excludes `after_ms` and includes `until_ms`."""

    after_ms: float = -math.inf
    until_ms: float = math.inf

    def holds(self, time_ms: float) -> bool:
        return self.after_ms < time_ms <= self.until_ms

    def overlaps(self, from_ms: float, to_ms: float) -> bool:
        return self.after_ms < to_ms and from_ms <= self.until_ms


class Changes:
    """The changes, gaps and starts of generations within a period, as an iterable in revision order.

    Segments of the log are downloaded into `folder`, which the caller deletes.
    """

    def __init__(self, vault: Vault, record: Record, prefix: bytes, period: Period, folder: Path) -> None:
        self._vault = vault
        self._record = record
        self._prefix = prefix
        self._period = period
        self._folder = folder
        self._fetched: dict[Segment, Path] = {}
        # Read the leader's report before listing the log. A later report could name a revision that was
        # stored after the listing, and that revision would look like a gap.
        self._report = read_status(vault)

    def __iter__(self) -> Iterator[HistoryRow]:
        history = self._record.history
        period = self._period
        # The leader prunes the log up to the oldest snapshot, so changes up to `floor` cannot be listed.
        oldest = next((each for generation in history for each in Snapshot.of(self._vault, generation)), None)
        floor = oldest.revision if oldest else history[0].start
        if oldest and floor > history[0].start and period.overlaps(history[0].began_ms, oldest.time_ms):
            cause = f"the log is pruned up to the oldest snapshot, of {moment(oldest.time_ms)}"
            yield Gap(oldest.generation, history[0].start + 1, floor, cause)
        for generation, following in itertools.zip_longest(history, history[1:]):
            if following and following.start <= floor:
                continue
            ended_ms = following.began_ms if following else math.inf
            if generation.start >= floor and period.holds(generation.began_ms):
                yield generation
            if period.overlaps(generation.began_ms, ended_ms):
                yield from self._of_generation(generation, max(floor, generation.start), ended_ms)

    def _of_generation(self, generation: Generation, start: int, ended_ms: float) -> Iterator[HistoryRow]:
        """Yields the generation's changes and gaps that come after revision `start` and lie in the period."""
        period = self._period
        with progress.step(f"Listing the log of generation {generation.number}"):
            snapshots = list(Snapshot.of(self._vault, generation))
            # Skip the log from before the period. Start at the second-last snapshot before the period,
            # because a segment can be stored after a snapshot that already holds its revisions.
            earlier = [each.revision for each in snapshots if each.time_ms <= period.after_ms]
            reached = earlier[-2] if len(earlier) > 1 else start
            walk = LogWalk(self._vault, generation, reached)
        reached_ms = generation.began_ms
        damaged: dict[Segment, str] = {}

        def gap(last: int, before_ms: float) -> Iterator[Gap]:
            """Yields a Gap for the revisions after `reached` up to `last`, if there are any.

            Those revisions were written no later than `before_ms`. The gap is left out if it lies outside the
            period, unless a damaged segment caused it.
            """
            covering = [each for each in snapshots if each.revision >= last]
            blamed = {
                each.key: why for each, why in damaged.items() if each.last > reached and each.first <= last
            }
            before_ms = min([before_ms, *(each.time_ms for each in covering)])
            if last > reached and (blamed or period.overlaps(reached_ms, before_ms)):
                yield Gap(generation.number, reached + 1, last, self._gap_cause(blamed, covering))

        for step in walk:
            segment = step.segment
            try:
                changes = self._read(step, walk) if period.holds(segment.time_ms) else []
            except Damaged as error:
                damaged[segment] = error.cause
                walk.reject(step)
                continue
            yield from gap(segment.first - 1, segment.time_ms)
            if segment.time_ms > period.until_ms:
                return
            yield from changes
            reached, reached_ms = segment.last, segment.time_ms

        # The log may end before the last revision that the generation is known to have reached.
        end = known_end(self._record, generation, snapshots, self._report)
        yield from gap(max([end, *(each.last for each in damaged)]), ended_ms)

    def _read(self, step: Step, walk: LogWalk) -> list[Change]:
        """Returns the step's changes under the prefix, or raises Damaged.

        The result is a list, so that no change is printed before the whole segment has proved sound.
        """
        segment, revisions = step
        if segment not in self._fetched:
            self._fetch([segment, *itertools.islice(walk.ahead, SEGMENTS_AT_ONCE - 1)])
        path = self._fetched[segment]
        kept_until = self._kept_until(segment.generation)
        with blaming(segment.key):
            if not path.exists():
                raise Missing(segment.key)
            header, events = changelog.decode(path.read_bytes(), segment)
            require_id(header.generation_id, self._record.find(segment.generation))
            return [
                Change(
                    segment.generation,
                    event.kv.mod_revision,
                    segment.time_ms,
                    event.kv.key,
                    size=len(event.kv.value) if event.type == pb.Event.PUT else None,
                    dropped=event.kv.mod_revision > kept_until,
                )
                for event in events
                if event.kv.key.startswith(self._prefix) and event.kv.mod_revision in revisions
            ]

    def _fetch(self, segments: list[Segment]) -> None:
        """Deletes the previous batch of downloads, and downloads those `segments` that lie in the period."""
        for path in self._fetched.values():
            path.unlink(missing_ok=True)
        wanted = (each for each in segments if self._period.holds(each.time_ms))
        self._fetched = {each: self._folder / str(place) for place, each in enumerate(wanted)}
        with progress.step(f"Reading the log from {moment(segments[0].time_ms)}"):
            self._vault.download_many({each.key: path for each, path in self._fetched.items()})

    def _kept_until(self, number: int) -> float:
        """Returns the revision after which recoveries dropped the changes of generation `number`.

        The result is infinity if no later recovery cut that generation short. A recovery drops every change
        after the revision that it continues from, even whole generations.
        """
        points = (each.continues for each in self._record.history if each.number > number)
        return min((each.revision for each in points if each and each.generation <= number), default=math.inf)

    def _gap_cause(self, blamed: Damage, covering: list[Snapshot]) -> str:
        if blamed:
            key, why = min(blamed.items())
            others = f", nor can {len(blamed) - 1} more" if len(blamed) > 1 else ""
            return f"{key} cannot be read ({why}){others}: {RUN_REPAIR}"
        if covering:
            return (
                "the log lacks these changes, "
                f"but their result is in the snapshot of revision {covering[0].revision}"
            )
        if self._vault.is_replica():
            return "that part of the log has not reached this replica"
        return f"that part of the log is missing: {RUN_REPAIR}"
