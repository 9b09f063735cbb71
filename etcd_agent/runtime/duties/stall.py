"""Replaces this member if its etcd cannot serve while the others can, as on a stalled disk or in a busy loop.

The loop does not decide this, because it writes to the disk and may be stalled too. This module only reads.
"""

import contextlib
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc

from etcd_agent.runtime.attempts import GaveUp, eventually
from etcd_agent.runtime.config import AgentConfig
from etcd_agent.runtime.errors import AgentError
from etcd_agent.runtime.etcd.api import pb
from etcd_agent.runtime.etcd.client import REQUEST_TIMEOUT_SECONDS, Etcd
from etcd_agent.runtime.etcd.process import Process
from etcd_agent.runtime.log import log
from etcd_agent.runtime.member.health import Health
from etcd_agent.runtime.member.local import LocalMember
from etcd_agent.runtime.member.observer import Observer
from etcd_agent.runtime.roster.interface import Roster

CHECK_SECONDS = 2
STALL_SECONDS = 20
# An etcd that loads, receives or defragments its database gets as much longer as that takes at this pace.
LOADING_BYTES_PER_SECOND = 5 << 20
# An etcd whose heap grows gets as much longer as the growth takes at this pace.
GROWING_BYTES_PER_SECOND = 10 << 20
# After a partition, TCP can stay silent for as long again before it retransmits, but for no longer than this.
LONGEST_BACKOFF_SECONDS = 120
# A longer time between two checks means that the agent stood still too.
LONGEST_CHECK_SECONDS = REQUEST_TIMEOUT_SECONDS + CHECK_SECONDS
# If ECS cannot be asked in this time, it replaces the task once that has ended or turned unhealthy.
ASKING_SECONDS = 60
CAUSE = "etcd cannot serve while the other members can"


def loading_seconds(config: AgentConfig, database: Path, served_from: int | None) -> float:
    """How much longer etcd may take. `served_from` is the inode of the database that it last served from."""
    # etcd writes a defragmented or a received database under these names, and then renames it.
    copies = [path for pattern in ("*tmp*", "*.snap.db") for path in database.parent.glob(pattern)]
    if not copies and database.exists() and database.stat().st_ino == served_from:
        return 0
    seconds = sum(map(_size, [database, *copies])) / LOADING_BYTES_PER_SECOND
    if served_from is None:  # A starting etcd calls each member that it remembers, and they may all be gone.
        seconds += (config.members + 1) * (1 + config.tuning.election_timeout_ms / 1000)
    return seconds


class HeapGrowth:
    """How far one etcd's heap has grown since that etcd last served.

    An etcd that fills its memory is answering heavy clients. It either finishes, or is killed for memory and
    restarts from its disk. Replacing it would only send those clients to the remaining voters.
    """

    def __init__(self) -> None:
        self._when_serving = self._peak = 0

    def note(self, heap_bytes: int, *, failing: bool) -> None:
        if failing and self._peak:
            self._peak = max(self._peak, heap_bytes)
        else:
            self._when_serving = self._peak = heap_bytes

    @property
    def seconds(self) -> float:
        """How much longer etcd may take."""
        return (self._peak - self._when_serving) / GROWING_BYTES_PER_SECOND


class Stall:
    """Its thread owns its state."""

    def __init__(self, local: LocalMember, observer: Observer, health: Health, roster: Roster) -> None:
        self._local, self._observer, self._health, self._roster = local, observer, health, roster
        self._process: Process | None = None
        self._etcd: Etcd | None = None
        self._served_from: int | None = None
        self._growth = HeapGrowth()
        self._failing_seconds = 0.0
        self._stalled_seconds = 0.0
        """The last part of that time, in which the others have served."""
        self._checked_at = time.monotonic()

    def check(self) -> None:
        local = self._local
        process, disk = local.process, local.disk
        if process is not self._process:
            self._process, self._served_from, self._growth = process, None, HeapGrowth()
            self._failing_seconds = self._stalled_seconds = 0
        expected = process and process.running and disk and disk.voted and not local.client_port_closed
        failing = self._health.fails_reads = bool(expected) and not self._serves()
        self._growth.note(process.heap_bytes() if process else 0, failing=failing)
        witness = self._witness() if failing else None

        seconds, self._checked_at = time.monotonic() - self._checked_at, time.monotonic()
        seconds = min(seconds, LONGEST_CHECK_SECONDS)
        self._failing_seconds = self._failing_seconds + seconds if failing else 0
        self._stalled_seconds = self._stalled_seconds + seconds if witness else 0
        if not (process and witness):
            return
        backoff = min(self._failing_seconds - self._stalled_seconds, LONGEST_BACKOFF_SECONDS)
        loading = loading_seconds(local.config, local.database, self._served_from)
        if self._stalled_seconds >= STALL_SECONDS + backoff + loading + self._growth.seconds:
            self._replace(process, witness)
        elif self._stalled_seconds >= STALL_SECONDS / 2:
            raise AgentError(CAUSE)  # If this lasts, `status` reports it.

    def _serves(self) -> bool:
        self._etcd = self._etcd or self._local.connect()
        try:
            _members(self._etcd)
        except grpc.RpcError as error:
            # An etcd that is only slow keeps the connection, so that it need not manage a handshake too.
            if error.code() is not grpc.StatusCode.DEADLINE_EXCEEDED:
                self._etcd.close()
                self._etcd = None
            return False
        self._served_from = self._local.database.stat().st_ino
        return True

    def _witness(self) -> str | None:
        """The address of a member that takes writes, if a quorum of the others does."""
        record, me = self._observer.last_record, self._local.me.address
        known = {*self._observer.answers, *(record.members if record else ())}
        addresses = sorted(known - {me})
        with ThreadPoolExecutor() as pool:
            replies = dict(zip(addresses, pool.map(self._take_write, addresses), strict=True))
        able = {address: reply for address, reply in replies.items() if reply}
        for address, reply in able.items():
            voters = {member.ID for member in reply.members if not member.isLearner}
            if 2 * len(voters & {each.header.member_id for each in able.values()}) > len(voters):
                return address
        return None

    def _take_write(self, address: str) -> pb.MemberListResponse | None:
        """The members that it lists, if it can commit and apply an entry."""
        with contextlib.suppress(grpc.RpcError), self._local.connect(address) as etcd:
            # Listing alarms goes through Raft as a write does. Under a CORRUPT alarm nobody serves, and
            # every voter is needed to tell whose data is wrong.
            if all(alarm.alarm != pb.CORRUPT for alarm in etcd.alarms()):
                return _members(etcd)
        return None

    def _replace(self, process: Process, witness: str) -> None:
        """The removal comes first: once it is committed, the others are known to hold every write."""
        with self._local.connect(witness) as etcd:
            for member in _members(etcd).members:
                if member.name == self._local.me.name and process is self._local.process:
                    request = pb.MemberRemoveRequest(ID=member.ID)
                    etcd.cluster.MemberRemove(request, timeout=REQUEST_TIMEOUT_SECONDS)
        if process is not self._local.process:
            return
        log("stalled member removed", cause=CAUSE, seconds=round(self._stalled_seconds))
        self._health.stalled = process
        # Unlike SIGKILL, this closes the clients' connections even while a thread waits for the disk.
        process.terminate()
        if not self._roster.keeps_disk:  # Or the loop would join again, before ECS's own signal comes.
            os.kill(os.getpid(), signal.SIGTERM)
        with contextlib.suppress(GaveUp):
            eventually("asking to be replaced", lambda: self._roster.replace_me(CAUSE), ASKING_SECONDS)
        process.stop()


def _members(etcd: Etcd) -> pb.MemberListResponse:
    """A linearizable read that does not count among the clients' reads on the dashboard."""
    return etcd.cluster.MemberList(pb.MemberListRequest(linearizable=True), timeout=REQUEST_TIMEOUT_SECONDS)


def _size(path: Path) -> int:
    try:
        return path.stat().st_size
    except FileNotFoundError:
        return 0
