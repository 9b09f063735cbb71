"""The leader ships the change log, and the v2 keys, to the vault."""

import itertools
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from etcd_agent.runtime.backup import changelog, plan, v2
from etcd_agent.runtime.backup.watch import Reader
from etcd_agent.runtime.etcd.api import pb
from etcd_agent.runtime.etcd.client import REQUEST_TIMEOUT_SECONDS, Etcd
from etcd_agent.runtime.etcd.storage.v2_hidden import HiddenKeys
from etcd_agent.runtime.log import log
from etcd_agent.runtime.member.local import LocalMember
from etcd_agent.runtime.vault.bucket import Vault
from etcd_agent.runtime.vault.catalog import Segment, Snapshot
from etcd_agent.runtime.vault.record import Generation

# The change log skips ahead if it lags by more than this. Catching up would use too much of etcd's memory.
LONGEST_LAG_REVISIONS = 100_000
# A lease can expire before its TTL is read. The change log then gives it this TTL, in seconds, and records
# the deletion of its keys later.
SHORTEST_TTL = 2
LEASES_AT_ONCE = 200


@dataclass(frozen=True)
class Progress:
    """How far the change log has been shipped."""

    revision: int
    """The last revision that was shipped or skipped."""
    as_of: float
    """The Unix time at which the change log last caught up with etcd."""
    advanced_at: float = field(default_factory=time.monotonic)
    """The monotonic time at which shipping last stored a segment or finished a pass."""
    skipped_through: int = 0
    """The last revision of the latest gap in the change log. Only a snapshot can cover a gap."""
    total_bytes: int = 0
    """The size of all changes that this member has shipped since it became the leader."""
    v2_index: int | None = None
    """The v2 store's index at the last upload of its keys."""


class Shipper:
    """Uploads etcd's changes to the vault as segments of the change log, for one term as leader.

    Only one thread at a time may call `ship`. Any thread may read `progress`, which is immutable.
    """

    def __init__(
        self, local: LocalMember, vault: Vault, generation: Generation, snapshots: Sequence[Snapshot]
    ) -> None:
        self._local, self._vault, self._generation = local, vault, generation
        self.reader = Reader(local.connect, local.scratch)
        self._hidden = HiddenKeys(local.data)

        def log_after(revision: int) -> list[plan.Step]:
            return list(plan.follow(vault, generation, revision))

        # Resume at the end of the log that follows the newest snapshot. If there is no such log, continue the
        # previous snapshot's log, so that a recovery can use that snapshot if the newest is damaged. The
        # start of the generation stands in for a snapshot that does not exist yet.
        starts = [generation.start, *(snapshot.revision for snapshot in snapshots)][-2:]
        previous, newest = starts[0], starts[-1]
        steps = log_after(newest) or log_after(previous)
        self._snapshot_revision = newest
        # If shipping resumes directly at a snapshot other than the oldest, the log may lack earlier
        # revisions. The next segment's header then says so.
        self._after_gap = not steps and bool(snapshots) and previous > snapshots[0].revision
        self.progress = Progress(
            revision=steps[-1].revisions[-1] if steps else previous,
            as_of=max([generation.began_at, *(step.segment.time_ms / 1000 for step in steps)]),
        )

    def ship(self) -> None:
        try:
            self._ship(self.reader.etcd)
        except Exception:
            self.reader.close()
            raise

    def _ship(self, etcd: Etcd) -> None:
        began, status = time.time(), etcd.status()
        head = status.header.revision
        if self._local.config.v2 and v2.index(etcd) != self.progress.v2_index:
            self._ship_v2(etcd)
        try:
            if head - self.progress.revision > LONGEST_LAG_REVISIONS:
                raise changelog.Gap("the log is too far behind")
            self._ship_log(etcd, status)
        except changelog.Gap as gap:
            self.reader.close()
            self._after_gap = True
            if self.progress.revision < self._snapshot_revision:
                # An earlier leader's snapshot already covers this gap, so resume from that snapshot.
                self.progress = replace(self.progress, revision=self._snapshot_revision)
                return
            # Read the head revision again: the gap may reach past the earlier reading, and the next snapshot
            # must cover all of the gap.
            head = self.reader.etcd.status().header.revision
            log("change log interrupted", after=self.progress.revision, until=head, cause=str(gap))
            self.progress = replace(self.progress, revision=head, skipped_through=head)
        self.progress = replace(self.progress, as_of=began, advanced_at=time.monotonic())

    def _ship_v2(self, etcd: Etcd) -> None:
        keys = v2.read(etcd, self._hidden)
        self._local.require_generation(self._generation.number)
        v2.store(self._vault, self._generation, keys)
        self.progress = replace(self.progress, v2_index=keys.index)

    def _ship_log(self, etcd: Etcd, status: pb.StatusResponse) -> None:
        first, generation = self.progress.revision + 1, self._generation
        for draft in changelog.drafts(self.reader.read(first, status), first):
            before = self.progress
            header = changelog.Header(
                leases=_ttls(etcd, draft.leases), generation_id=generation.id, after_gap=self._after_gap
            )
            self._local.require_generation(generation.number)
            segment = Segment(generation.number, draft.last, draft.first, generation.now_ms())
            self._vault.put(segment.key, draft.encode(header))
            self._after_gap = False
            self.progress = replace(
                before,
                revision=draft.last,
                advanced_at=time.monotonic(),
                total_bytes=before.total_bytes + draft.size,
            )


def _ttls(etcd: Etcd, leases: Iterable[int]) -> dict[int, int]:
    """Returns each lease's granted TTL in seconds, by lease id."""
    ttls, remaining = {}, iter(leases)
    ask = etcd.leases.LeaseTimeToLive.future
    while batch := list(itertools.islice(remaining, LEASES_AT_ONCE)):
        asked = [ask(pb.LeaseTimeToLiveRequest(ID=lease), timeout=REQUEST_TIMEOUT_SECONDS) for lease in batch]
        for lease, reply in zip(batch, asked, strict=True):
            ttls[lease] = reply.result().grantedTTL or SHORTEST_TTL
    return ttls
