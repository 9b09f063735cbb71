"""The input to the agent's decision."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from etcd_agent.runtime.etcd.client import Member
from etcd_agent.runtime.roster.interface import Verdicts
from etcd_agent.runtime.vault.record import Record


@dataclass(frozen=True, kw_only=True)
class Observation:
    """What the agent saw of its member, the cluster, the record and the roster in one pass of the loop.

    Members are identified by their IP addresses.
    """

    me: str
    version: str
    """The version of the etcd in this container."""
    wanted: int
    """The number of voters that the cluster should have."""
    keeps_disk: bool = False
    """Whether a member that stops comes back on the same disk, as it does on Kubernetes."""
    stopping_for: float | None = None
    """The seconds since SIGTERM, or None if there has been none."""
    in_dns: bool = False
    """Whether DNS may be sending clients to this member."""
    settled_in_dns: frozenset[str] = frozenset()
    """The members that DNS has listed for at least one TTL, so that no cached answer lacks them."""
    cannot_start: str | None = None
    """Why this task should give up. None unless it has spent too long failing to become a voter."""
    outgrown: str | None = None
    """Why this task must not join, if the database is too large for the task's lowered quota."""

    disk_generation: int | None = None
    """The generation whose data is on this disk, or None if the disk has no data."""
    retired: bool = False
    """Whether etcd has stopped for good, and the data on this disk is waiting to be uploaded."""
    running: bool = False
    hung: bool = False
    client_port_closed: bool = False
    crashes: int = 0
    """How often the agent has restarted etcd since etcd last served as a voter."""
    failures: int = 0
    """How many of the `crashes` may be the disk's fault. A kill, such as for memory, does not count."""
    needs_defragmenting: bool = False
    """Whether this member is the leader, and the only member that is still due for defragmentation."""
    outdated_for: float | None = None
    """The seconds since a revocation made a restart of etcd necessary. None if no restart is pending."""
    declaration: str | None = None
    """The digest of the clients and rights that this member's settings declare."""
    crl_number: int | None = None
    """The number of the certificate revocation list on this disk."""

    answering: frozenset[str] = frozenset()
    """The members that answer on the peer port."""
    serving: frozenset[str] = frozenset()
    """The members that answer on the client port too. A starting, draining or defragmenting etcd does not."""
    long_silent: frozenset[str] = frozenset()
    """The members in etcd's list that have been silent for too long to be merely starting."""
    leader: str | None = None
    """The member that says that it leads, or None if no serving member does."""
    leading_for: float = 0
    """How many seconds the local member has been the leader, or 0 if it is not leading."""
    members: tuple[Member, ...] = ()
    """The leader's member list or, if there is no leader, the local etcd's."""
    members_for: float = 0
    """The seconds for which `members` has stayed the same."""

    record: Record | None = None
    """The record, or None if it could not be read in this pass."""
    entered_at: Mapping[str, float] = field(default_factory=dict)
    """The time at which each member entered the record, taken from the last record that could be read."""
    verdicts: Verdicts | None = None
    """What the roster says of the members, or None if it did not answer in this pass."""

    @cached_property
    def listed(self) -> dict[str, Member]:
        return {member.address: member for member in self.members}

    @cached_property
    def voters(self) -> set[str]:
        return {member.address for member in self.members if not member.learner}

    @cached_property
    def surplus(self) -> frozenset[str]:
        return self.verdicts.surplus if self.verdicts else frozenset()

    def dead(self, address: str) -> bool:
        """Returns whether the member certainly runs no etcd and will not start one. Silence is no proof."""
        if self.record is None or address == self.me or address in self.answering:
            return False
        if self.disk_generation is not None and self.record.generation != self.disk_generation:
            return False  # The record lists another generation's members, so it proves nothing.
        entry = self.record.members.get(address)
        return entry is None or entry.stopped or (self.verdicts is not None and address in self.verdicts.gone)
