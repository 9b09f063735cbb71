"""Replaces this member if its etcd cannot serve while the others can, as on a stalled disk or in a busy loop.

A member counts as stalled only while a quorum of the other members serves. A lost quorum, a partition or a
slowness that all members share therefore replaces nobody. A cluster's only member is never replaced, because
its disk may hold writes that the vault lacks. A member that stalls before it first votes is left for ECS to
stop.

The control loop does not make this decision, because the loop writes to the disk and may be stalled too. This
module never writes to the disk.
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
# A member is replaced once it has stalled for this long, plus the allowances below.
STALL_SECONDS = 20
# An etcd that is loading, receiving or defragmenting its database gets one extra second per this many bytes.
LOADING_BYTES_PER_SECOND = 5 << 20
# An etcd whose heap is growing gets one extra second per this many bytes of growth.
GROWING_BYTES_PER_SECOND = 10 << 20
# After a partition, TCP's backoff can delay the next retransmission for as long as the partition lasted. A
# member gets that much extra time, up to this limit, which is TCP's longest backoff.
LONGEST_BACKOFF_SECONDS = 120
# At most this much of the time between two checks is counted. A longer gap means that the agent froze too.
LONGEST_CHECK_SECONDS = REQUEST_TIMEOUT_SECONDS + CHECK_SECONDS
# The agent tries for this long to ask for a replacement. If ECS cannot be reached, ECS still replaces the
# task once the task has ended or become unhealthy.
ASKING_SECONDS = 60
CAUSE = "etcd cannot serve while the other members can"


def loading_seconds(config: AgentConfig, database: Path, served_from: int | None) -> float:
    """Returns the extra seconds that etcd is allowed for loading, receiving or defragmenting its database.

    `served_from` is the inode of the database file when this etcd process last served, or None if the process
    has not served yet.
    """
    # etcd writes a defragmented or received database under these temporary names, and then renames the file.
    copies = [path for pattern in ("*tmp*", "*.snap.db") for path in database.parent.glob(pattern)]
    if not copies and database.exists() and database.stat().st_ino == served_from:
        return 0
    seconds = sum(map(_size, [database, *copies])) / LOADING_BYTES_PER_SECOND
    if served_from is None:
        # A starting etcd calls each member that it remembers, and waits for a time-out if the member is gone.
        seconds += (config.members + 1) * (1 + config.tuning.election_timeout_ms / 1000)
    return seconds


class HeapGrowth:
    """Tracks how far an etcd process's heap has grown since the process last served.

    A growing heap means that etcd is answering heavy requests. etcd either finishes them, or is OOM-killed
    and restarts from its disk. Replacing the member would only send the same clients to the other voters.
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
        """Returns the extra seconds that etcd is allowed for the growth of its heap."""
        return (self._peak - self._when_serving) / GROWING_BYTES_PER_SECOND


class StallDetector:
    """Probes the local etcd, and has the member replaced if it stalls. Only one thread uses an instance."""

    def __init__(self, local: LocalMember, observer: Observer, health: Health, roster: Roster) -> None:
        self._local, self._observer, self._health, self._roster = local, observer, health, roster
        self._process: Process | None = None
        self._etcd: Etcd | None = None
        self._served_from: int | None = None
        self._growth = HeapGrowth()
        self._failing_seconds = 0.0
        """How long the local etcd has been failing its reads without a break."""
        self._stalled_seconds = 0.0
        """How long the local etcd has been failing while a quorum of the others served, without a break."""
        self._checked_at = time.monotonic()

    def check(self) -> None:
        local = self._local
        process, disk = local.process, local.disk
        if process is not self._process:
            self._process, self._served_from, self._growth = process, None, HeapGrowth()
            self._failing_seconds = self._stalled_seconds = 0
        should_serve = process and process.running and disk and disk.voted and not local.client_port_closed
        failing = bool(should_serve) and not self._serves()
        self._health.fails_reads = failing
        self._growth.note(process.heap_bytes() if process else 0, failing=failing)
        witness = self._witness() if failing else None

        seconds = min(time.monotonic() - self._checked_at, LONGEST_CHECK_SECONDS)
        self._checked_at = time.monotonic()
        self._failing_seconds = self._failing_seconds + seconds if failing else 0
        self._stalled_seconds = self._stalled_seconds + seconds if witness else 0
        if not (process and witness):
            return
        backoff = min(self._failing_seconds - self._stalled_seconds, LONGEST_BACKOFF_SECONDS)
        loading = loading_seconds(local.config, local.database, self._served_from)
        if self._stalled_seconds >= STALL_SECONDS + backoff + loading + self._growth.seconds:
            self._replace(process, witness)
        elif self._stalled_seconds >= STALL_SECONDS / 2:
            raise AgentError(CAUSE)  # A lasting error goes into the agent's note, which `status` shows.

    def _serves(self) -> bool:
        self._etcd = self._etcd or self._local.connect()
        try:
            _members(self._etcd)
        except grpc.RpcError as error:
            # Keep the connection after a time-out, so that a slow etcd is spared another TLS handshake.
            if error.code() is not grpc.StatusCode.DEADLINE_EXCEEDED:
                self._etcd.close()
                self._etcd = None
            return False
        self._served_from = self._local.database.stat().st_ino
        return True

    def _witness(self) -> str | None:
        """If a quorum of the other members can commit, returns one member's address, and otherwise None."""
        record, me = self._observer.last_record, self._local.me.address
        known = {*self._observer.answers, *(record.members if record else ())}
        addresses = sorted(known - {me})
        with ThreadPoolExecutor() as pool:
            replies = dict(zip(addresses, pool.map(self._probe_commit, addresses), strict=True))
        committing = {address: reply for address, reply in replies.items() if reply}
        committing_ids = {reply.header.member_id for reply in committing.values()}
        for address, reply in committing.items():
            voters = {member.ID for member in reply.members if not member.isLearner}
            if 2 * len(voters & committing_ids) > len(voters):
                return address
        return None

    def _probe_commit(self, address: str) -> pb.MemberListResponse | None:
        """Returns the member list from `address`, or None if that member cannot commit and apply an entry."""
        with contextlib.suppress(grpc.RpcError), self._local.connect(address) as etcd:
            # Listing alarms goes through Raft, as a write does. A CORRUPT alarm counts as a failure, because
            # no member serves under that alarm, and every voter is needed to tell whose data is wrong.
            if all(alarm.alarm != pb.CORRUPT for alarm in etcd.alarms()):
                return _members(etcd)
        return None

    def _replace(self, process: Process, witness: str) -> None:
        """Removes this member through the `witness` member, stops etcd, and asks for a replacement.

        The removal comes first, because its commit proves that the other members hold every earlier write.
        """
        with self._local.connect(witness) as etcd:
            for member in _members(etcd).members:
                if member.name == self._local.me.name and process is self._local.process:
                    request = pb.MemberRemoveRequest(ID=member.ID)
                    etcd.cluster.MemberRemove(request, timeout=REQUEST_TIMEOUT_SECONDS)
        if process is not self._local.process:
            return
        log("stalled member removed", cause=CAUSE, seconds=round(self._stalled_seconds))
        self._health.stalled = process
        # SIGTERM makes etcd close its clients' connections even while one of its threads is blocked on the
        # disk. SIGKILL would leave the connections open.
        process.terminate()
        if not self._roster.keeps_disk:
            # On Fargate, stop the agent now. Its loop would otherwise rejoin before ECS's SIGTERM arrives.
            os.kill(os.getpid(), signal.SIGTERM)
        with contextlib.suppress(GaveUp):
            eventually("asking to be replaced", lambda: self._roster.replace_me(CAUSE), ASKING_SECONDS)
        process.stop()


def _members(etcd: Etcd) -> pb.MemberListResponse:
    """Makes a linearizable read. It uses MemberList, because a Range would count as a client's request."""
    return etcd.cluster.MemberList(pb.MemberListRequest(linearizable=True), timeout=REQUEST_TIMEOUT_SECONDS)


def _size(path: Path) -> int:
    try:
        return path.stat().st_size
    except FileNotFoundError:
        return 0
