"""The leader ships the change log, and the v2 keys, to the vault."""

import time
from dataclasses import dataclass, field, replace

from etcd_agent.runtime.backup import changelog, plan, v2
from etcd_agent.runtime.etcd.client import Etcd
from etcd_agent.runtime.log import log
from etcd_agent.runtime.member.local import LocalMember
from etcd_agent.runtime.vault.bucket import Vault
from etcd_agent.runtime.vault.catalog import Segment, V2Dump, now_ms
from etcd_agent.runtime.vault.record import Generation, Point

# This bounds how long a recovery replays. A watch further behind would also cost etcd much memory.
LOG_REVISIONS = 100_000


@dataclass(frozen=True)
class Progress:
    revision: int
    """The last that was shipped or skipped."""
    as_of: float
    """When that was etcd's newest revision."""
    advanced_at: float = field(default_factory=time.monotonic)
    """When shipping last got anywhere."""
    skipped_through: int = 0
    """The end of the last gap in the log, which only a snapshot can cover."""
    total_bytes: int = 0


class Shipper:
    """For one term as leader. One thread at a time ships. Any may read `progress`: it is replaced whole."""

    def __init__(self, local: LocalMember, vault: Vault, generation: Generation, since: int) -> None:
        self._local, self._vault, self._generation = local, vault, generation.number
        steps = list(plan.follow(vault, Point(generation=generation.number, revision=since)))
        self.progress = Progress(
            revision=steps[-1].revisions[-1] if steps else since,
            as_of=max([generation.began_at, *(step.segment.time_ms / 1000 for step in steps)]),
        )
        self._v2_index = -1

    def ship(self, etcd: Etcd) -> None:
        began, head = time.time(), etcd.status().header.revision
        if self._local.config.v2 and v2.index(etcd) != self._v2_index:
            self._ship_v2(etcd)
        try:
            if head - self.progress.revision > LOG_REVISIONS:
                raise changelog.Compacted
            if head > self.progress.revision:
                self._ship_log(etcd, head)
        except changelog.Compacted:
            log("change log interrupted", after=self.progress.revision, until=head)
            self.progress = replace(self.progress, revision=head, skipped_through=head)
        self.progress = replace(self.progress, as_of=began, advanced_at=time.monotonic())

    def _ship_v2(self, etcd: Etcd) -> None:
        keys = v2.read(etcd)
        self._local.require_generation(self._generation)
        self._vault.put(V2Dump(self._generation, keys.index, now_ms()).key, keys.encode())
        self._v2_index = keys.index

    def _ship_log(self, etcd: Etcd, head: int) -> None:
        for changes in changelog.read(etcd, self.progress.revision + 1, head):
            before, last = self.progress, changes.events[-1].kv.mod_revision
            body = changelog.encode(changelog.describe(etcd, changes), changes)
            self._local.require_generation(self._generation)
            self._vault.put(Segment(self._generation, last, before.revision + 1, now_ms()).key, body)
            self.progress = replace(
                before,
                revision=last,
                advanced_at=time.monotonic(),
                total_bytes=before.total_bytes + changes.ByteSize(),
            )
