"""Reads the events for the change log from etcd, with a bounded amount of memory."""

import contextlib
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import grpc

from etcd_agent.runtime.backup import snapshot
from etcd_agent.runtime.backup.changelog import Gap
from etcd_agent.runtime.errors import AgentError
from etcd_agent.runtime.etcd.api import pb
from etcd_agent.runtime.etcd.client import REPLY_BYTES, REQUEST_TIMEOUT_SECONDS, Etcd, Watch
from etcd_agent.runtime.etcd.storage.database import Database
from etcd_agent.runtime.files import has_space

# When one read finds more than BUSY_REVISIONS new revisions, the watch is closed between reads for the next
# BUSY_SECONDS. That saves CPU: etcd sends an open watch one reply for each revision, but sends a new watch
# that is catching up 1,000 revisions in each reply.
BUSY_REVISIONS = 100
BUSY_SECONDS = 10
# When this many keys are deleted at once and the events overflow one watch reply, the agent reads the events
# from a snapshot instead. The time that etcd takes to split such a reply grows with the square of its events.
MANY_DELETIONS = 10_000
# As both the start and the end of a range, this selects every key.
ALL_KEYS = b"\0"
COMPACTED = "etcd has compacted revisions that had not been read yet"


class Reader:
    """Reads etcd's events in revision order, for as long as this member stays the leader.

    One thread at a time may read. Any thread may call `release`.

    The watch normally stays open between reads, so that a compaction cannot remove revisions before they are
    read. Under load the watch is closed between reads to save CPU, so a client that compacts to the newest
    revision can cause a gap. After the first such gap, the watch stays open under load too. A compaction can
    still cause a gap while S3 is unreachable.
    """

    def __init__(self, connect: Callable[[], Etcd], scratch: Path) -> None:
        self._connect, self._scratch = connect, scratch
        self._resources = contextlib.ExitStack()
        self._etcd: Etcd | None = None
        self._watch: Watch | None = None
        self._next_revision = 0
        self._busy_until = self._snapshots_paused_until = 0.0
        self._size_before: int | None = None
        self._was_overtaken = self._released = False

    @property
    def etcd(self) -> Etcd:
        self._etcd = self._etcd or self._connect()
        return self._etcd

    def close(self) -> None:
        """Closes the watch and the connection. The next read connects again."""
        self._close_watch()
        if self._etcd:
            self._etcd.close()
        self._etcd = None

    def release(self) -> None:
        """Cancels the watch, because an open watch delays etcd's stop by 7 s.

        From now on, each read closes its own watch when it is done.
        """
        self._released = True
        if watch := self._watch:
            watch.cancel()

    def read(self, first: int, status: pb.StatusResponse) -> Iterator[pb.Event]:
        """Yields the events of whole revisions, from `first` to at least the revision in `status`.

        Raises Gap if etcd has compacted some of those revisions.
        """
        last = status.header.revision
        size = status.dbSizeInUse
        if self._next_revision != first:
            self._close_watch()
        self._next_revision = first
        if last - first > BUSY_REVISIONS:
            self._busy_until = time.monotonic() + BUSY_SECONDS
        # If the database has grown a lot since the last read and no watch is open, skip to `_read_oversized`.
        # Otherwise etcd would build the whole reply in memory, only for gRPC to reject it as too large.
        growth = size - (self._size_before or size)
        if self._watch or growth < 4 * REPLY_BYTES:
            try:
                yield from self._read_from_watch(last, fragment=False)
            except grpc.RpcError as error:
                if error.code() != grpc.StatusCode.RESOURCE_EXHAUSTED:
                    raise
        if self._next_revision <= last:
            self._close_watch()
            yield from self._read_oversized(last, status.dbSize)
            self._close_watch()
        self._size_before = size
        if not self._stays_open:
            self._close_watch()

    @property
    def _stays_open(self) -> bool:
        return not self._released and (self._was_overtaken or time.monotonic() >= self._busy_until)

    def _read_oversized(self, last: int, size: int) -> Iterator[pb.Event]:
        """Yields the events up to revision `last` when they are too large for one watch reply.

        Large values come from a watch with fragments. A mass deletion, such as 400,000 short keys in one
        revision, is read from the history in a new snapshot if the disk has room for one. The change log lags
        for as long as that snapshot takes.
        """
        deleted = self._count_keys(self._next_revision - 1) - self._count_keys(last)
        if deleted < MANY_DELETIONS or not has_space(self._scratch, size):
            yield from self._read_from_watch(last, fragment=True)
            return
        began = time.monotonic()
        if began < self._snapshots_paused_until:
            raise AgentError("the change log needs another snapshot, but must pause after the last one")
        with (
            tempfile.TemporaryDirectory(dir=self._scratch) as folder,
            Database(snapshot.take(self.etcd, Path(folder))) as database,
        ):
            # If the caller fails to upload these events, it reads them again. Pause for four times as long as
            # this snapshot took, so that such retries do not take snapshots back to back.
            self._snapshots_paused_until = time.monotonic() + 4 * (time.monotonic() - began)
            if database.compacted >= self._next_revision:
                raise Gap(COMPACTED)
            yield from database.events(self._next_revision)
        self._snapshots_paused_until = 0

    def _read_from_watch(self, last: int, *, fragment: bool) -> Iterator[pb.Event]:
        if self._watch is None:
            create = pb.WatchCreateRequest(
                key=ALL_KEYS, range_end=ALL_KEYS, start_revision=self._next_revision, fragment=fragment
            )
            self._watch = self._resources.enter_context(self.etcd.watching(create))
        while self._next_revision <= last:
            reply = next(self._watch, None)
            if reply and reply.compact_revision:
                self._was_overtaken = True
                raise Gap(COMPACTED)
            if reply is None or reply.canceled:
                raise OSError(f"etcd ended the watch. {reply.cancel_reason if reply else ''}")
            next_revision = self._next_revision
            if reply.events and not reply.fragment:
                next_revision = pb.Event.FromString(reply.events[-1]).kv.mod_revision + 1
            if next_revision > last and not self._stays_open:
                # Close the watch before yielding its last events. Otherwise etcd would keep sending new
                # revisions while the caller uploads.
                self._close_watch()
            yield from map(pb.Event.FromString, reply.events)
            self._next_revision = next_revision

    def _count_keys(self, revision: int) -> int:
        request = pb.RangeRequest(key=ALL_KEYS, range_end=ALL_KEYS, revision=revision, count_only=True)
        try:
            return self.etcd.kv.Range(request, timeout=12 * REQUEST_TIMEOUT_SECONDS).count
        except grpc.RpcError as error:
            if error.code() == grpc.StatusCode.OUT_OF_RANGE:
                raise Gap(COMPACTED) from error
            raise

    def _close_watch(self) -> None:
        self._watch = None
        self._resources.close()
