"""Recovers from etcd's CORRUPT alarm, under which etcd refuses every read and write.

etcd 3.5 does not say which member is corrupt, so the leader compares the voters' hashes itself. It removes a
member only if that member differs from two or more voters that agree. If voters differ in any other way, no
data is discarded, and the alarm stays on for an operator.

Each step starts from what etcd reports, so a new leader can finish a repair that its predecessor began.
"""

import time
from collections import Counter
from collections.abc import Hashable, Mapping, Set
from typing import NamedTuple

import grpc

from etcd_agent.runtime.duties.backups import Backups
from etcd_agent.runtime.errors import AgentError
from etcd_agent.runtime.etcd.api import pb
from etcd_agent.runtime.etcd.client import REQUEST_TIMEOUT_SECONDS, Etcd, Member
from etcd_agent.runtime.log import log
from etcd_agent.runtime.member.local import LocalMember
from etcd_agent.runtime.member.observer import Observer
from etcd_agent.runtime.member.survey import leads

HASH_SECONDS = 600
# An undecided comparison is repeated only after this long, because hashing a large database delays commits.
REPEAT_SECONDS = 30


class Undecided(AgentError):
    """The voters' hashes do not show which member holds the right data."""


class Hashes(NamedTuple):
    """One member's hashes of its data."""

    current: Hashable
    """The hash of the member's keys and their history as they are now."""
    compaction: Hashable | None = None
    """The hash that etcd computed during its last compaction. None if etcd has restarted since then."""


def odd_one_out(hashes: Mapping[Member, Hashes], independent: Set[int]) -> Member | None:
    """Returns the one member whose hash differs from the others', or None if all hashes agree.

    Raises Undecided if several members differ, or if fewer than two `independent` members agree. That set has
    the ids of the voters from before the alarm. A member that joined later may have copied the corrupt data.
    """
    compared = {member: own.current for member, own in hashes.items()}
    # If the current hashes agree, the damage may be in history that has been compacted, so compare the
    # hashes of that compaction. etcd would raise the alarm again for as long as it keeps a differing hash.
    compactions = {member: own.compaction for member, own in hashes.items() if own.compaction}
    if len(set(compared.values())) == 1 and len(compactions) > 2:
        compared = compactions
    ((usual, _),) = Counter(compared.values()).most_common(1)
    odd = [member for member in compared if compared[member] != usual]
    one_against_one = len(compared) == 2 and len(odd) == 1
    if len(odd) > 1 or one_against_one:
        raise Undecided("several voters differ, so none is discarded")
    independent_agreeing = [member for member in compared if member not in odd and member.id in independent]
    if len(independent_agreeing) < 2:
        raise Undecided("no two voters from before the alarm agree, so none is discarded")
    return odd[0] if odd else None


class CorruptionRepairer:
    """Watches for the CORRUPT alarm, and repairs the cluster if this member leads.

    Followers watch too, so that a new leader knows which members voted before the alarm. Only one thread
    uses an instance.
    """

    def __init__(self, local: LocalMember, observer: Observer, backups: Backups) -> None:
        self._local, self._observer, self._backups = local, observer, backups
        self._alarmed = False
        self._voters_before: set[int] = set()
        self._undecided, self._repeat_at = "", 0.0

    def repair(self) -> None:
        """Takes the next step of a repair if the alarm is on, and otherwise remembers the current voters."""
        for address, answer in self._observer.answers.items():
            if not (answer.status and leads(answer.status)):
                continue
            if any("CORRUPT" in error for error in answer.status.errors):
                self._alarmed = True
                if address == self._local.me.address:
                    self._step()
                return
            if self._alarmed:
                self._alarmed = False
                self._repeat_at = 0
                # This time makes a new snapshot due. etcd detects corruption only at a start or after a
                # compaction, so a corrupt leader may have taken the newest snapshot.
                self._backups.corrupt_until = time.time()
            self._voters_before = {member.id for member in answer.members if not member.learner}

    def _step(self) -> None:
        """Clears the alarm if the voters agree, and otherwise removes the corrupt member.

        A corrupt leader transfers leadership instead, and the next leader removes it.
        """
        if time.monotonic() < self._repeat_at:
            raise Undecided(self._undecided)
        with self._local.connect() as etcd:
            alarms = [alarm for alarm in etcd.alarms() if alarm.alarm == pb.CORRUPT]
            if not (alarms and leads(etcd.status())):
                return
            hashes = {member: self._hashes(member) for member in etcd.members() if not member.learner}
            try:
                odd = odd_one_out(hashes, self._voters_before)
            except Undecided as error:
                self._undecided, self._repeat_at = str(error), time.monotonic() + REPEAT_SECONDS
                raise
            if odd is None:
                for alarm in alarms:
                    etcd.disarm(alarm)
                log("alarm cleared", alarm="CORRUPT")
            elif odd.address == self._local.me.address:
                target = next(voter for voter in hashes if voter != odd and voter.id in self._voters_before)
                log("corrupt leader handing over", to=target.address)
                move = pb.MoveLeaderRequest(targetID=target.id)
                etcd.maintenance.MoveLeader(move, timeout=REQUEST_TIMEOUT_SECONDS)
            else:  # The removed member's agent then discards its disk, and joins as a new member.
                etcd.cluster.MemberRemove(pb.MemberRemoveRequest(ID=odd.id), timeout=REQUEST_TIMEOUT_SECONDS)
                log("corrupt member removed", member=odd.address)

    def _hashes(self, member: Member) -> Hashes:
        with self._local.connect(member.address) as etcd:
            try:
                # Listing alarms goes through Raft, so the member has applied all earlier writes by the time
                # that it replies. Every member's hash is then of the same revision.
                etcd.alarms()
                now = _hash(etcd, 0)
                current = (now.header.revision, now.compact_revision, now.hash)
                return Hashes(current, _compaction_hash(etcd, now.compact_revision))
            except grpc.RpcError as error:
                raise AgentError(f"{member.address} gives no hash, so nothing is discarded yet") from error


def _hash(etcd: Etcd, revision: int) -> pb.HashKVResponse:
    return etcd.maintenance.HashKV(pb.HashKVRequest(revision=revision), timeout=HASH_SECONDS)


def _compaction_hash(etcd: Etcd, revision: int) -> Hashable | None:
    """Returns the hash that etcd cached when it compacted to `revision`, or None if etcd has no such hash.

    Without a cached hash, etcd either computes a new one or refuses the request. Only a cached hash has a
    `compact_revision` below `revision`, because that field then names the previous compaction.
    """
    if revision <= 0:
        return None
    try:
        reply = _hash(etcd, revision)
    except grpc.RpcError as error:
        if "has been compacted" in str(error.details()):
            return None
        raise
    return (reply.compact_revision, reply.hash) if reply.compact_revision < revision else None
