"""The agent's environment. The constructs write it and the agent reads it through this one model."""

import hashlib
from pathlib import Path

from pydantic import BaseModel
from pydantic_core import to_json

from etcd_agent.runtime.names import CLIENT_PORT, PEER_PORT, VOLUME, variable

__all__ = ["DAY", "AgentConfig", "Rights", "Tuning", "variable"]

DAY = 24 * 3600


class Rights(BaseModel):
    """What one client may do, by key prefix."""

    admin: bool = False
    read: tuple[str, ...] = ()
    write: tuple[str, ...] = ()


class Tuning(BaseModel):
    """etcd's limits and timings. Only `history_minutes` differs from etcd's default, which is no limit."""

    max_request_kib: int = 1536
    max_txn_ops: int = 128
    history_minutes: int = 60
    heartbeat_ms: int = 100
    election_timeout_ms: int = 1000


class AgentConfig(BaseModel):
    cluster: str
    """The cluster's name in certificates and metrics."""
    bucket: str
    ca_key: str
    """The ARN of the KMS key (ECC_NIST_P256) that signs certificates."""
    members: int
    quota_bytes: int
    endpoint: str = ""
    """The cluster's URL, which the leader writes into the clients' secrets."""
    dns_ttl_seconds: int = 0
    """The TTL of the records that list the members under the endpoint's name. Zero if there are none."""
    memory_bytes: int = 0
    """The task's memory, which sizes etcd's heap and its Raft log. Zero if there is no limit."""
    cpu_units: int = 0
    """The task's CPU, where 1024 is one processor. It sets etcd's threads. Zero if there is no limit."""
    dns_names: tuple[str, ...] = ()
    """Names for the members' certificates, besides their own address."""
    clients: dict[str, str] = {}
    """Each client's name, and the ARN of the secret that the leader keeps its certificate in."""
    http_clients: tuple[str, ...] = ()
    """The clients of etcd's JSON gateway, which get a password and a certificate with no common name."""
    access: dict[str, Rights] = {}
    """Each client's rights. If there are any, the agents manage etcd's users and enable authentication."""
    tuning: Tuning = Tuning()
    client_port: int = CLIENT_PORT
    peer_port: int = PEER_PORT
    metrics_port: int = 0
    """The port on which etcd serves Prometheus metrics. Zero turns it off."""
    health_port: int = 0
    """The port on which the agent answers a load balancer's health check. Zero turns it off."""
    log_group: str = ""
    """The CloudWatch log group that the agent sends its log to. Empty if a log driver collects the log."""
    data_dir: Path = Path(VOLUME)
    conf_dir: Path = Path(VOLUME)
    """The folder for the member's own certificates, and the files that the probes read."""
    retention_seconds: int = 7 * DAY
    snapshot_seconds: int = 3600
    verify_seconds: int = DAY
    replicated: bool = False
    """Whether the vault has a replica, which keeps a snapshot until the agent tags it as pruned."""
    start_seconds: int = 120
    """How long an ECS task may keep failing to become a voter before it gives up."""
    member_certificate_seconds: int = 30 * DAY
    client_certificate_seconds: int = 90 * DAY
    v2: bool = False
    """Whether etcd serves the v2 API, and the agent backs up the v2 keys."""
    node_selector: str = ""
    """On Kubernetes, the label selector of the member nodes. Without it, the roster is ECS."""
    node_name: str = ""
    """On Kubernetes, the name of this pod's node, from the downward API."""
    node_address: str = ""
    """On Kubernetes, the IP address of this pod's node, from the downward API."""

    @property
    def declaration(self) -> str:
        """A digest of the clients and their rights. Members compare digests to see whether they agree."""
        declared = to_json([sorted(self.clients), sorted(self.http_clients), sorted(self.access.items())])
        return hashlib.sha256(declared).hexdigest()[:16]

    def environment(self) -> dict[str, str]:
        """Returns the environment variables that give the agent this configuration."""
        values = self.model_dump(mode="json", exclude_defaults=True)
        return {
            variable(field): value if isinstance(value, str) else to_json(value).decode()
            for field, value in values.items()
        }
