"""Chooses the snapshot and the log segments that rebuild a point in history."""

import sys
from collections.abc import Iterator, Set
from dataclasses import dataclass
from typing import NamedTuple

from etcd_agent.runtime.errors import AgentError
from etcd_agent.runtime.names import RUN_REPAIR
from etcd_agent.runtime.vault.bucket import Vault
from etcd_agent.runtime.vault.catalog import Segment, Snapshot
from etcd_agent.runtime.vault.record import Generation, Point, Record

END = sys.maxsize


class NoBackup(AgentError):
    """The vault cannot rebuild what was asked for."""


class Step(NamedTuple):
    """The part of a segment to replay."""

    segment: Segment
    revisions: range


@dataclass(frozen=True)
class Plan:
    snapshot: Snapshot
    steps: tuple[Step, ...]
    reaches: Point

    @property
    def time_ms(self) -> int:
        return max([self.snapshot.time_ms, *(step.segment.time_ms for step in self.steps)])


def follow(
    vault: Vault, generation: Generation, reached: int, until: int = END, bad: Set[str] = frozenset()
) -> Iterator[Step]:
    """The log after revision `reached`, up to its first gap. Segments overlap after a change of leader."""
    if reached >= until:
        return
    for segment in Segment.of(vault, generation, since=reached + 1):
        if segment.first <= reached + 1 <= segment.last and segment.key not in bad:
            step = Step(segment, range(reached + 1, min(segment.last, until) + 1))
            yield step
            if (reached := step.revisions[-1]) >= until:
                return


def choose(vault: Vault, record: Record, target: Point, bad: Set[str] = frozenset()) -> Plan:
    """The plan that gets nearest to the target without passing it."""
    generation = record.find(target.generation)
    snapshots = [
        each
        for each in Snapshot.of(vault, generation)
        if each.revision <= target.revision and each.key not in bad
    ]
    if snapshots:
        base = Plan(snapshots[-1], (), target.replace(revision=snapshots[-1].revision))
        start = base.reaches
    elif generation.continues:
        base = choose(vault, record, generation.continues, bad)
        if base.reaches != generation.continues:
            return base  # This generation's log would skip what its parent has lost since.
        start = target.replace(revision=generation.start)
    else:
        raise NoBackup(f"the vault has no usable snapshot for generation {target.generation}: {RUN_REPAIR}")
    steps = tuple(follow(vault, generation, start.revision, target.revision, bad))
    reaches = start.replace(revision=steps[-1].revisions[-1]) if steps else start
    return Plan(base.snapshot, base.steps + steps, reaches)


def newest(record: Record) -> Point:
    return Point(generation=record.history[-1].number, revision=END)
