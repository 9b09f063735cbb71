"""The leader compacts early when history would fill the quota before etcd's own compaction removes it."""

import itertools
import time
from collections.abc import Sequence
from typing import NamedTuple

from etcd_agent.runtime.duties.backups import Backups
from etcd_agent.runtime.etcd.api import pb
from etcd_agent.runtime.log import log
from etcd_agent.runtime.member.health import Health
from etcd_agent.runtime.member.local import LocalMember
from etcd_agent.runtime.member.observer import Observer

# The leader compacts early only if the pages in use are about to pass this share of the quota. The share is
# low enough to keep the alarm "Database near quota" off. That alarm goes by the file's size, and large values
# make the file a fifth larger than its pages in use.
COMPACT_ABOVE = 0.6
# The leader plans for this many more seconds of writes at the recent rate, because etcd cannot reuse freed
# pages while it sends a snapshot.
LOOKAHEAD_SECONDS = 15
# Growth is recorded in steps, and this many are kept. The steps are large enough to cover the whole quota.
STEPS_PER_QUOTA = 200


class Growth(NamedTuple):
    """One step of the database's growth: by `revision`, the bytes in use had grown by `added` to `used`."""

    at: float
    revision: int
    added: int
    used: int


def compaction_point(
    history: Sequence[Growth], *, used: int, quota: int, needed_after: int, now: float
) -> int | None:
    """Returns the revision to compact to, which drops the older half of the history. None means not now.

    `history` is the growth since the last compaction, oldest first. `used` and `quota` are in bytes. The
    revisions after `needed_after` are still needed, mainly by the change log, and are spared if possible.

    The growth may be mostly live keys, which no compaction frees and which etcd does not report. A few
    compactions then use up `history`, and no more follow until the database grows again.
    """
    total = sum(step.added for step in history)
    expected = used + sum(step.added for step in history if now - step.at < LOOKAHEAD_SECONDS)
    room_left = quota - expected
    if expected < COMPACT_ABOVE * quota or 2 * total < room_left:
        return None
    # Spare the unshipped history only while it is no larger than the free part of the quota. Beyond that,
    # shipping has failed or cannot keep up, and serving must not depend on shipping. The unshipped history
    # is then compacted too, and a snapshot covers the gap in the change log.
    needed = sum(step.added for step in history if step.revision > needed_after)
    if needed <= quota - used:
        history = [step for step in history if step.revision <= needed_after]
    dropped = itertools.accumulate(step.added for step in history)
    halfway = (step for step, size in zip(history, dropped, strict=True) if 2 * size >= total)
    return next(halfway, history[-1]).revision if history else None


class Compactor:
    """Tracks the database's growth on every member, and compacts early on the leader.

    Only the compaction thread writes the fields. Any thread may call `peak`, because `_growth` is replaced
    and never changed in place.
    """

    def __init__(self, local: LocalMember, observer: Observer, health: Health, backups: Backups) -> None:
        self._local, self._observer, self._health, self._backups = local, observer, health, backups
        self._growth: tuple[Growth, ...] = ()
        self._used: int | None = None
        self._compacted = self._head_at_compaction = 0

    def peak(self, seconds: float) -> int:
        """Returns the peak of the bytes in use in the last `seconds`, or zero if they did not grow."""
        return max((step.used for step in self._growth if time.monotonic() - step.at < seconds), default=0)

    def compact_if_due(self) -> None:
        if not self._health.leading:
            # A follower tracks the growth too, so that it can compact as soon as it becomes the leader.
            if (answer := self._observer.answers.get(self._local.me.address)) and answer.status:
                self._note(answer.status)
            return
        # The leader asks etcd itself, because the observer's answers are late while AWS is slow.
        with self._local.connection() as etcd:
            status = etcd.status()
            self._note(status)
            head = status.header.revision
            if head == self._head_at_compaction:
                # Nothing was written since the last compaction. `dbSizeInUse` is out of date, because etcd
                # counts the freed pages only at its next write.
                return
            revision = compaction_point(
                [step for step in self._growth if step.revision > self._compacted],
                used=status.dbSizeInUse,
                quota=self._local.config.quota_bytes,
                needed_after=self._needed_after(),
                now=time.monotonic(),
            )
            if revision:
                if etcd.compact(revision, physical=True):
                    log("compacted early", revision=revision, revisions_kept=head - revision)
                self._compacted, self._head_at_compaction = revision, head

    def _note(self, status: pb.StatusResponse) -> None:
        used = status.dbSizeInUse
        if self._used is None:
            self._used = used
            return
        added = used - self._used
        if abs(added) >= self._local.config.quota_bytes / STEPS_PER_QUOTA:
            self._used = used
            if added > 0:
                growth = Growth(time.monotonic(), status.header.revision, added, used)
                self._growth = (*self._growth, growth)[-STEPS_PER_QUOTA:]

    def _needed_after(self) -> int:
        """Returns the revision after which history is still needed.

        The change log needs every revision that is not yet shipped. A running prefix restore needs the
        revisions since its last checkpoint, in case another leader has to resume it.
        """
        record, shipped = self._observer.last_record, self._backups.log_end
        restore = record.restoring_prefix if record else None
        return min(shipped, restore.noted_after) if restore and restore.noted_after else shipped
