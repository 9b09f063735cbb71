"""The leader takes snapshots when they are due, and prunes old backups after each snapshot."""

import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from etcd_agent.runtime.backup import snapshot
from etcd_agent.runtime.backup.pace import Pace
from etcd_agent.runtime.backup.pruning import Pruner
from etcd_agent.runtime.duties.shipping import Progress
from etcd_agent.runtime.errors import AgentError
from etcd_agent.runtime.etcd.api import pb
from etcd_agent.runtime.etcd.client import Etcd
from etcd_agent.runtime.etcd.storage.database import Database
from etcd_agent.runtime.log import log
from etcd_agent.runtime.member.local import LocalMember
from etcd_agent.runtime.member.quota import SnapshotAbandoned, SnapshotGuard
from etcd_agent.runtime.names import RECORD_KEY, RUN_REPAIR
from etcd_agent.runtime.vault.bucket import Vault
from etcd_agent.runtime.vault.catalog import Snapshot, snapshot_metadata
from etcd_agent.runtime.vault.notes import delete_stale_notes
from etcd_agent.runtime.vault.record import Generation, Record

# A snapshot is due once the change log has grown by this much, or by half of the database if that is more.
# That bounds the log that a recovery replays. The snapshot is due sooner if little of the quota is free.
LOG_BYTES = 64 << 20
# A long change log causes the next snapshot only after a pause, which is this many times as long as the work
# on the last snapshot. Such snapshots therefore take at most a tenth of the time.
PAUSE_PER_SNAPSHOT_SECOND = 9
# After a snapshot is abandoned, the next attempt waits this long. A defragmentation can shrink the database
# file meanwhile, which makes that attempt quicker.
SHRINK_SECONDS = 20
# These are the two routine reasons for a snapshot. Nothing waits for a routine snapshot, so the leader takes
# it slowly to leave the CPU to etcd.
AGE = "age"
LONG_LOG = "the change log is long"


class Snapshotter:
    """Decides when a snapshot is due, takes it and uploads it, for one term as leader.

    Only the snapshot thread writes the fields, and any thread may read them.
    """

    def __init__(
        self, local: LocalMember, vault: Vault, generation: Generation, newest: Snapshot | None
    ) -> None:
        self._local, self._vault, self._generation, self._newest = local, vault, generation, newest
        self._pruner = Pruner(vault, local.config.retention_seconds, replicated=local.config.replicated)
        self._etag = newest and vault.etag(newest.key)
        self._auth_saved = True
        """Whether the newest snapshot holds etcd's current users and roles."""
        self._abandoned_at: float | None = None
        """The monotonic time at which a snapshot was last abandoned. None once a later snapshot succeeds."""
        self._log_bytes_before = 0
        self._paused_until = 0.0

    def covers(self, shipped: Progress) -> bool:
        """Returns whether the newest snapshot holds what the change log lacks: its gaps, users and roles."""
        newest = self._newest
        return self._auth_saved and shipped.skipped_through <= (newest.revision if newest else 0)

    def tampering(self) -> str | None:
        """Returns a message if the newest snapshot has been overwritten or deleted, and otherwise None."""
        if self._newest is None or (etag := self._vault.etag(self._newest.key)) == self._etag:
            return None
        return f"{self._newest.key} was {'overwritten' if etag else 'deleted'}: {RUN_REPAIR}"

    @property
    def newest(self) -> Snapshot | None:
        return self._newest

    @property
    def needs_smaller_file(self) -> bool:
        abandoned_at = self._abandoned_at
        return abandoned_at is not None and time.monotonic() < abandoned_at + SHRINK_SECONDS

    def stored_again(self, key: str) -> None:
        """Refreshes the newest snapshot's ETag after the agent itself has stored the object `key` again.

        Under KMS encryption the new version has a different ETag, which `tampering` would otherwise report.
        """
        if self._newest and self._newest.key == key:
            self._etag = self._vault.etag(key)

    def take_if_due(
        self,
        etcd: Etcd,
        progress: Callable[[], Progress],
        record: Record,
        failed_at: float,
        corrupt_until: float,
    ) -> None:
        """Takes and uploads a snapshot if one is due, and then prunes old backups and stale notes.

        `failed_at` is the Unix time of the last failed verification, and `corrupt_until` is when the last
        CORRUPT alarm ended. A snapshot is due if the newest one is older than either.
        """
        shipped = progress()
        status = etcd.status()
        auth = etcd.auth_version()
        self._auth_saved = self._newest is None or auth <= self._newest.auth
        reason = self._due(status, shipped, failed_at, corrupt_until)
        if not reason:
            return
        if self.needs_smaller_file:
            raise SnapshotAbandoned
        self._vault.etag(RECORD_KEY)  # If S3 is unreachable, fail here, before etcd sends a snapshot in vain.
        if any(alarm.alarm == pb.CORRUPT for alarm in etcd.alarms()):
            raise AgentError("etcd reports corruption, so no snapshot is taken")
        began, generation, config = time.monotonic(), self._generation, self._local.config
        routine = reason in (AGE, LONG_LOG) and self._abandoned_at is None
        pace = Pace(
            etcd,
            config.cpu_units if routine else 0,
            config.quota_bytes,
            log_has_gap=lambda: not self.covers(progress()),
        )
        with tempfile.TemporaryDirectory(dir=self._local.scratch) as folder:
            path = self._take(etcd, Path(folder), pace)
            time_ms = generation.now_ms()
            with Database(path) as database:
                taken = Snapshot(generation.number, database.revision, database.auth_version, time_ms)
            self._local.require_generation(generation.number)
            self._vault.upload(path, taken.key, snapshot_metadata(generation), pace.advance)
        etag = self._vault.etag(taken.key)
        self._newest = taken
        self._auth_saved = True
        self._etag = etag
        self._log_bytes_before = shipped.total_bytes
        self._abandoned_at = None
        worked = time.monotonic() - began - pace.slept_seconds
        self._paused_until = time.monotonic() + PAUSE_PER_SNAPSHOT_SECOND * worked
        log("snapshot taken", reason=reason, generation=generation.number, revision=taken.revision)
        if count := self._pruner.prune(record, taken.time_ms):
            log("backups pruned", objects=count)
        delete_stale_notes(self._vault)

    def _take(self, etcd: Etcd, folder: Path, pace: Pace) -> Path:
        guard = SnapshotGuard(etcd, self._local.config.quota_bytes)
        try:
            return snapshot.take(etcd, folder, guard.check, pace.advance)
        except SnapshotAbandoned:
            self._abandoned_at = time.monotonic()
            raise

    def _due(
        self,
        status: pb.StatusResponse,
        shipped: Progress,
        failed_at: float,
        corrupt_until: float,
    ) -> str | None:
        """Returns the reason why a snapshot is due, or None if none is due."""
        newest = self._newest
        if newest is None:
            return "the generation has no snapshot"
        if newest.revision < shipped.skipped_through:
            return "the change log has a gap"
        if not self._auth_saved:
            return "users or roles changed"
        if newest.time_ms < failed_at * 1000:
            return "a verification failed"
        if newest.time_ms < corrupt_until * 1000:
            return "a corrupt member may have taken the last snapshot"
        if self._local.config.replicated and newest.time_ms < self._local.started_at * 1000:
            # A deployment may have changed the replica. S3 still reports the newest snapshot as replicated
            # if it went to the previous replica, so only a new snapshot is sure to reach the current one.
            return "the replica may be new"
        if time.time() - newest.time_ms / 1000 > self._local.config.snapshot_seconds:
            return AGE
        logged = shipped.total_bytes - self._log_bytes_before
        quota = self._local.config.quota_bytes
        # A recovery appends the change log to the snapshot, and the result should fit the quota. The log may
        # therefore take half of the free quota, with a floor that keeps snapshots from becoming constant.
        room = max((quota - status.dbSize) / 2, quota / 32)
        log_limit = min(max(LOG_BYTES, status.dbSizeInUse / 2), room)
        return LONG_LOG if logged > log_limit and time.monotonic() > self._paused_until else None
