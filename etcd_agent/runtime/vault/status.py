"""What the leader publishes in the vault, so that operators need no route into the VPC."""

from typing import Literal

from etcd_agent.runtime.vault.record import StoredModel

STATUS_KEY = "status.json"
REPORT_SECONDS = 10


class MemberStatus(StoredModel):
    name: str
    address: str
    zone: str
    version: str
    role: Literal["leader", "follower", "learner"]
    answering: bool
    database_bytes: int


class Status(StoredModel):
    format: Literal[1] = 1
    written_at: float
    generation: int
    revision: int
    wanted: int
    quota_bytes: int
    members: tuple[MemberStatus, ...]
    alarms: tuple[str, ...]
    backed_up_at: float
    """When the vault last held every write."""

    @property
    def voters(self) -> list[MemberStatus]:
        return [member for member in self.members if member.answering and member.role != "learner"]

    @property
    def database_bytes(self) -> int:
        return max(member.database_bytes for member in self.members)

    @property
    def zone_holds_quorum(self) -> bool:
        """Whether losing one zone would lose quorum. A single member is expected to."""
        zones = [member.zone for member in self.voters]
        return self.wanted > 1 and any(2 * zones.count(zone) >= len(zones) for zone in zones)
