"""The reports that members publish in the vault, so that operators need no network route into the VPC."""

from typing import Annotated, Literal

from pydantic import Field

from etcd_agent.runtime.errors import Corrupt
from etcd_agent.runtime.vault.bucket import Vault
from etcd_agent.runtime.vault.objects import Missing
from etcd_agent.runtime.vault.parsing import LaterFormat, Unreadable, parse, parse_object
from etcd_agent.runtime.vault.record import StoredModel

STATUS_KEY = "status.json"
VERIFICATION_KEY = "verification.json"
REPORT_SECONDS = 10
STALE_SECONDS = 4 * REPORT_SECONDS

# A time in seconds since 1970. The upper bound ensures that it can be printed as a date.
Seconds = Annotated[float, Field(ge=0, lt=1e11)]


class Verification(StoredModel):
    """The result of the last comparison of the newest backup with a member's keys."""

    format: Literal[1] = 1
    generation: int
    revision: int
    at: Seconds
    member: str
    problem: str | None = None


class MemberStatus(StoredModel):
    name: str
    address: str
    zone: str
    version: str
    role: Literal["leader", "follower", "learner"]
    answering: bool
    database_bytes: int
    lag: int | None = None
    """The number of committed Raft entries that the member has not applied yet."""


class Limits(StoredModel):
    """The limits of the leader's etcd, which `restore --prefix` must stay within."""

    transaction_operations: int
    request_bytes: int
    room_bytes: int
    """How many bytes a restore may add to the database."""


class Status(StoredModel):
    """The leader's report on the cluster, which the `status` command reads."""

    format: Literal[1] = 1
    written_at: Seconds
    generation: int
    revision: int
    wanted: int
    """The configured number of members."""
    quota_bytes: int
    members: tuple[MemberStatus, ...] = Field(min_length=1)
    alarms: tuple[str, ...]
    backed_up_at: Seconds
    """The last time at which the vault held every write."""
    backed_up_revision: int = 0
    """A revision that the backups are known to reach. They may reach further."""
    verification: Verification | None = None
    verification_overdue: bool = False
    snapshot_overdue: bool = False
    v2_index: int = 0
    """The v2 index of the last uploaded dump of the v2 keys."""
    replica_problem: str | None = None
    replicated_revision: int = 0
    """The revision after which the next leader resumes checking that the change log reaches the replica."""
    client_problems: tuple[str, ...] = ()
    """A message, with cause and cure, for each declared client that cannot use its rights."""
    limits: Limits | None = None
    """None if the leader is too old to restore a prefix, or to preserve leased keys in a restore."""

    @property
    def backup_problem(self) -> str | None:
        if self.verification and self.verification.problem:
            return f"the backup failed its verification: {self.verification.problem}"
        if self.snapshot_overdue:
            return "the next snapshot is overdue"
        return "the backup's verification is overdue" if self.verification_overdue else None

    @property
    def voters(self) -> list[MemberStatus]:
        return [member for member in self.members if member.answering and member.role != "learner"]

    @property
    def database_bytes(self) -> int:
        return max(member.database_bytes for member in self.members)

    @property
    def zone_holds_quorum(self) -> bool:
        """Returns whether losing one zone would lose quorum. False for a cluster meant to have one member."""
        zones = [member.zone for member in self.voters]
        return self.wanted > 1 and any(2 * zones.count(zone) >= len(zones) for zone in zones)


def load_status(vault: Vault) -> Status | None:
    """Returns the leader's last report, or None if there is none. Raises Unreadable or LaterFormat."""
    cure = f"a leader writes it again within {REPORT_SECONDS} seconds"
    try:
        return parse_object(Status, vault.get(STATUS_KEY), STATUS_KEY, cure)
    except Missing:
        return None


def read_status(vault: Vault) -> Status | None:
    """Returns the leader's last report. An unreadable report gives None, so it cannot block a recovery."""
    try:
        return load_status(vault)
    except (Unreadable, LaterFormat):
        return None


def read_verification(vault: Vault) -> Verification | None:
    """Returns the last verification. Returns None if it is unreadable, so that a new one replaces it."""
    try:
        return parse(Verification, vault.get(VERIFICATION_KEY), VERIFICATION_KEY)
    except (Missing, Corrupt, LaterFormat):
        return None
