"""Walks a generation's change log to its end, past any gap, in memory that does not grow with the log."""

import itertools
from collections import deque
from collections.abc import Iterator

from etcd_agent.runtime.backup.plan import Step
from etcd_agent.runtime.vault.catalog import Listing, Segment
from etcd_agent.runtime.vault.record import Generation

# How many segments the walk looks ahead for the next revision. S3 lists segments by their last revision, so
# a long segment that holds the next revision can be listed after many shorter ones.
LOOKAHEAD = 5000


class LogWalk:
    """Yields the log after revision `reached` as steps: each is a segment and the revisions to take from it.

    Each revision comes once, in order. Where segments overlap, the walk picks the one that a recovery would.
    """

    def __init__(self, vault: Listing, generation: Generation, reached: int) -> None:
        self._reached = reached
        self._listing = Segment.of(vault, generation, since=reached + 1)
        self.ahead = deque(itertools.islice(self._listing, LOOKAHEAD))
        """The next segments in the listing that have not been walked yet."""

    def __iter__(self) -> Iterator[Step]:
        while self.ahead:
            adjoining = (each for each in self.ahead if each.first <= self._reached + 1)
            segment = next(adjoining, None) or min(self.ahead, key=lambda each: each.first)
            self.ahead.remove(segment)
            self.ahead.extend(itertools.islice(self._listing, 1))
            if revisions := range(max(self._reached + 1, segment.first), segment.last + 1):
                self._reached = segment.last
                yield Step(segment, revisions)

    def reject(self, step: Step) -> None:
        """Undoes the last step, whose segment is damaged, because another segment may hold its revisions."""
        self._reached = step.revisions.start - 1
