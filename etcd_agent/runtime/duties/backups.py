"""What the leader puts in the vault: the change log, snapshots and the v2 keys."""

import tempfile
import threading
import time
from pathlib import Path

from etcd_agent.runtime.backup import changelog, plan, snapshot, v2
from etcd_agent.runtime.backup.pruning import prune
from etcd_agent.runtime.etcd.api import pb
from etcd_agent.runtime.etcd.client import Etcd
from etcd_agent.runtime.log import log
from etcd_agent.runtime.member.local import LocalMember
from etcd_agent.runtime.vault.bucket import Vault
from etcd_agent.runtime.vault.catalog import Segment, Snapshot, V2Dump, now_ms
from etcd_agent.runtime.vault.record import Generation, Point

# These bound how long a recovery replays. A watch further behind than that would also cost etcd much memory.
LOG_REVISIONS = 100_000
LOG_BYTES = 64 << 20
# Snapshots that are due only by the log's size take at most a tenth of the time.
REST = 9


class Backups:
    """The state of one spell of leadership. `ship` and `snapshot_if_due` run in different threads."""

    def __init__(self, local: LocalMember, vault: Vault, generation: Generation) -> None:
        self._local, self._vault = local, vault
        self.generation = generation.number
        snapshots = list(Snapshot.listed(vault, self.generation))
        self._newest = snapshots[-1] if snapshots else None
        # From the snapshot before the newest, so that the log can stand in for a damaged one.
        since = snapshots[-2].revision if len(snapshots) > 1 else generation.start
        steps = list(plan.follow(vault, Point(generation=self.generation, revision=since)))
        self.shipped = steps[-1].revisions[-1] if steps else since
        self._gap_until = 0
        self._log_bytes = 0
        self._rest_until = 0.0
        self._v2_index = -1
        self._shipping = threading.Lock()
        self.complete_at = max([generation.began_at, *(step.segment.time_ms / 1000 for step in steps)])
        """When the vault last held every write."""
        self._auth_saved = True

    def ship(self, etcd: Etcd) -> None:
        with self._shipping:
            began, head = time.time(), etcd.status().header.revision
            if self._local.config.v2 and v2.index(etcd) != self._v2_index:
                self._ship_v2(etcd)
            try:
                if head - self.shipped > LOG_REVISIONS:
                    raise changelog.Compacted
                if head > self.shipped:
                    self._ship_log(etcd, head)
            except changelog.Compacted:
                log("change log interrupted", after=self.shipped, until=head)
                self._gap_until = self.shipped = head
            if self._auth_saved and self._gap_until <= (self._newest.revision if self._newest else 0):
                self.complete_at = began

    def _ship_v2(self, etcd: Etcd) -> None:
        keys = v2.read(etcd)
        self._local.require_generation(self.generation)
        self._vault.put(V2Dump(self.generation, keys.index, now_ms()).key, keys.encode())
        self._v2_index = keys.index

    def _ship_log(self, etcd: Etcd, head: int) -> None:
        for changes in changelog.read(etcd, self.shipped + 1, head):
            last = changes.events[-1].kv.mod_revision
            body = changelog.encode(changelog.describe(etcd, changes), changes)
            self._local.require_generation(self.generation)
            self._vault.put(Segment(self.generation, last, self.shipped + 1, now_ms()).key, body)
            self.shipped = last
            self._log_bytes += changes.ByteSize()

    def snapshot_if_due(self, etcd: Etcd, asked_through: int) -> None:
        status, auth = etcd.status(), etcd.auth_version()
        self._auth_saved = self._newest is None or auth <= self._newest.auth
        reason = self._due(status.header.revision, status.dbSizeInUse, asked_through)
        if not reason:
            return
        if any(alarm.alarm == pb.CORRUPT for alarm in etcd.alarms()):
            raise OSError("etcd reports corruption, so no snapshot is taken")
        began, self._log_bytes = time.monotonic(), 0
        with tempfile.TemporaryDirectory(dir=self._local.scratch) as folder:
            etcd.save(path := Path(folder, "snapshot.db"))
            time_ms = now_ms()
            snapshot.verify(path)
            revision = max(status.header.revision, snapshot.revision(path))
            taken = Snapshot(self.generation, revision, auth, time_ms)
            self._local.require_generation(self.generation)
            self._vault.upload(path, taken.key)
        self._newest, self._auth_saved = taken, True
        self._rest_until = time.monotonic() + REST * (time.monotonic() - began)
        log("snapshot taken", reason=reason, generation=self.generation, revision=revision)
        if count := prune(self._vault, self._local.config.retention_seconds):
            log("backups pruned", objects=count)

    def _due(self, revision: int, database_bytes: int, asked_through: int) -> str | None:
        newest = self._newest
        if newest is None:
            return "the generation has none"
        if newest.revision < self._gap_until:
            return "the change log has a gap"
        if not self._auth_saved:
            return "users or roles changed"
        if newest.revision < min(asked_through, revision):
            return "an operator asked"
        if time.time() - newest.time_ms / 1000 > self._local.config.snapshot_seconds:
            return "age"
        long = revision - newest.revision > LOG_REVISIONS or self._log_bytes > max(
            LOG_BYTES, database_bytes / 2
        )
        return "the change log is long" if long and time.monotonic() > self._rest_until else None
