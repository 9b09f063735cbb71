"""Builds the command-line flags with which the agent starts etcd."""

from pathlib import Path

from etcd_agent.runtime.config import AgentConfig
from etcd_agent.runtime.etcd import raft_log, versions
from etcd_agent.runtime.tls.certificates import MEMBER_NAME, TlsFiles

Flags = dict[str, object]


def url(address: str, port: int) -> str:
    return f"https://{address}:{port}"


def base_flags(files: TlsFiles, name: str, data: Path, peer_url: str, *, v2: bool) -> Flags:
    flags: Flags = {"name": name, "data-dir": data, "initial-advertise-peer-urls": peer_url}
    for side in ("", "peer-"):
        flags |= {
            f"{side}cert-file": files.member,
            f"{side}key-file": files.key,
            f"{side}trusted-ca-file": files.ca,
            f"{side}client-cert-auth": True,
        }
    flags |= {"peer-cert-allowed-cn": MEMBER_NAME, "log-level": "warn"}
    return flags | ({"enable-v2": True} if v2 else {})


def client_flags(files: TlsFiles, generation: int, crl_number: int) -> Flags:
    # Always use JWT tokens, even if no declared client has a password: users with passwords can be added by
    # hand or arrive in a snapshot. etcd's default "simple" tokens do not work on a member that joins later.
    # After a recovery they even make requests hang: etcd waits for the Raft index in the token, so the client
    # never learns that it needs a new token.
    key = files.token_key(generation, crl_number)
    return {"client-crl-file": files.crl, "auth-token": f"jwt,sign-method=HS256,ttl=1h,priv-key={key}"}


def serving_flags(config: AgentConfig, address: str, version: str) -> Flags:
    tuning = config.tuning
    log = raft_log.size(config.memory_bytes, tuning.max_request_kib << 10)
    flags: Flags = {
        # gRPC and HTTP share this port, so gRPC goes through Go's slower HTTP server. A separate
        # `listen-client-http-urls` would allow 2.2 times as many writes, but would shut out clients that
        # send JSON to the client port, as Patroni does.
        "listen-client-urls": url(address, config.client_port),
        "advertise-client-urls": url(address, config.client_port),
        "listen-peer-urls": url(address, config.peer_port),
        "quota-backend-bytes": config.quota_bytes,
        "snapshot-count": log.snapshot_count,
        "auto-compaction-retention": f"{tuning.history_minutes}m",
        "max-request-bytes": tuning.max_request_kib << 10,
        "max-txn-ops": tuning.max_txn_ops,
        "heartbeat-interval": tuning.heartbeat_ms,
        "election-timeout": tuning.election_timeout_ms,
        "metrics": "extensive",  # This level adds histograms of request latency.
    }
    if config.metrics_port:
        flags["listen-metrics-urls"] = f"http://{address}:{config.metrics_port}"
    if versions.parse(version) < (3, 6):
        return flags | {
            # etcd has this flag from 3.5.14 on, although `etcd --help` does not list it.
            "experimental-snapshot-catchup-entries": log.catch_up_entries,
            "experimental-initial-corrupt-check": True,
            "experimental-compact-hash-check-enabled": True,
            "experimental-enable-lease-checkpoint": True,
            "experimental-enable-lease-checkpoint-persist": True,
        }
    gates = ("InitialCorruptCheck", "CompactHashCheck", "LeaseCheckpoint", "LeaseCheckpointPersist")
    return flags | {
        "snapshot-catchup-entries": log.catch_up_entries,
        # Turn off etcd's log line for each slow request. The agent discards those lines anyway, and they can
        # take a tenth of a busy member's CPU.
        "warning-unary-request-duration": "1h",
        "feature-gates": ",".join(f"{gate}=true" for gate in gates),
    }
