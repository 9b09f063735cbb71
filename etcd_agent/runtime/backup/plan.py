"""Chooses the snapshot and the change log segments from which to rebuild a given revision."""

import sys
from collections.abc import Iterator, Set
from dataclasses import dataclass
from typing import NamedTuple

from etcd_agent.runtime.errors import AgentError
from etcd_agent.runtime.names import RUN_REPAIR
from etcd_agent.runtime.vault.bucket import Vault
from etcd_agent.runtime.vault.catalog import Segment, Snapshot
from etcd_agent.runtime.vault.record import Generation, Point, Record

# As a target revision, this means "as far as the backups go".
END = sys.maxsize


class NoBackup(AgentError):
    """The vault lacks the backups that are needed to rebuild the requested state."""


class Step(NamedTuple):
    """A segment of the change log, and which of its revisions to replay."""

    segment: Segment
    revisions: range


@dataclass(frozen=True)
class Plan:
    """A snapshot, the segments to replay on top of it, and the point in history that the result reaches."""

    snapshot: Snapshot
    steps: tuple[Step, ...]
    reaches: Point

    @property
    def time_ms(self) -> int:
        """Returns the time of the newest backup in the plan, in milliseconds since 1970."""
        return max([self.snapshot.time_ms, *(step.segment.time_ms for step in self.steps)])


def follow(
    vault: Vault, generation: Generation, reached: int, until: int = END, bad: Set[str] = frozenset()
) -> Iterator[Step]:
    """Yields the steps that replay the change log after revision `reached`, up to `until` or the first gap.

    Segments whose keys are in `bad` are not used. A step can cover only part of its segment, because segments
    overlap after a change of leader.
    """
    if reached >= until:
        return
    for segment in Segment.of(vault, generation, since=reached + 1):
        if segment.first <= reached + 1 <= segment.last and segment.key not in bad:
            step = Step(segment, range(reached + 1, min(segment.last, until) + 1))
            yield step
            reached = step.revisions[-1]
            if reached >= until:
                return


def choose(vault: Vault, record: Record, target: Point, bad: Set[str] = frozenset()) -> Plan:
    """Returns the plan that gets nearest to the target without passing it, and uses no object in `bad`.

    If a recovered generation has no usable snapshot, the plan begins in the generation that was recovered.
    """
    generation = record.find(target.generation)
    snapshots = [
        snapshot
        for snapshot in Snapshot.of(vault, generation)
        if snapshot.revision <= target.revision and snapshot.key not in bad
    ]
    if snapshots:
        base = Plan(snapshots[-1], (), target.replace(revision=snapshots[-1].revision))
        start = base.reaches
    elif generation.continues:
        base = choose(vault, record, generation.continues, bad)
        if base.reaches != generation.continues:
            # The earlier generation's backups no longer reach the state that this generation began with.
            # Replaying this generation's change log on top of them would skip the missing writes.
            return base
        start = target.replace(revision=generation.start)
    else:
        raise NoBackup(f"the vault has no usable snapshot for generation {target.generation}: {RUN_REPAIR}")
    steps = tuple(follow(vault, generation, start.revision, target.revision, bad))
    reaches = start.replace(revision=steps[-1].revisions[-1]) if steps else start
    return Plan(base.snapshot, base.steps + steps, reaches)


def newest(record: Record) -> Point:
    """Returns the target that stands for the end of the newest generation's backups."""
    return Point(generation=record.history[-1].number, revision=END)
