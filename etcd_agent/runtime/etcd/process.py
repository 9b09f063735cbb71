"""etcd as a child process, and the flags it gets."""

import json
import re
import subprocess
import threading
from collections.abc import Mapping
from pathlib import Path

from etcd_agent.runtime.config import AgentConfig
from etcd_agent.runtime.etcd import versions
from etcd_agent.runtime.log import log, log_change
from etcd_agent.runtime.tls.certificates import MEMBER_NAME, TlsFiles

Flags = dict[str, object]

# etcd's other fields can quote a request, keys included.
LOGGED_FIELDS = ("level", "msg", "error", "remote-addr", "remote-peer-id")
# What etcd prints outside its log as it exits. A panic is cut where it could begin to quote data.
HEADLINE = re.compile(
    r"(flag provided but not defined|flag needs an argument|invalid (boolean )?value|bad flag syntax).*"
    r"|(panic|fatal error): [\w :,.'-]{0,200}"
)
# etcd waits about seven seconds for open watches, and then closes its database.
STOP_SECONDS = 30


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


def serving_flags(config: AgentConfig, address: str, version: str) -> Flags:
    flags: Flags = {
        "listen-client-urls": url(address, config.client_port),
        "advertise-client-urls": url(address, config.client_port),
        "listen-peer-urls": url(address, config.peer_port),
        "quota-backend-bytes": config.quota_bytes,
        "auto-compaction-retention": "1h",
        # The Raft log is held in memory, and 3.5 keeps 100,000 entries by default.
        "snapshot-count": 10_000,
    }
    if versions.parse(version) < (3, 6):
        return flags | {
            "experimental-initial-corrupt-check": True,
            "experimental-compact-hash-check-enabled": True,
            "experimental-enable-lease-checkpoint": True,
            "experimental-enable-lease-checkpoint-persist": True,
        }
    gates = ("InitialCorruptCheck", "CompactHashCheck", "LeaseCheckpoint", "LeaseCheckpointPersist")
    return flags | {"feature-gates": ",".join(f"{gate}=true" for gate in gates)}


def loggable(line: str) -> dict[str, object]:
    """What may be logged of a line that etcd printed."""
    if headline := HEADLINE.match(line):
        return {"level": "fatal", "msg": headline[0].strip()}
    try:
        entry = json.loads(line)
    except ValueError:
        return {}
    return (
        {field: entry[field] for field in LOGGED_FIELDS if field in entry} if isinstance(entry, dict) else {}
    )


class Process:
    def __init__(self, flags: Mapping[str, object], *, logged: bool = True) -> None:
        self._child = subprocess.Popen(
            ["etcd", *(f"--{flag}={value}" for flag, value in flags.items())],
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE if logged else subprocess.DEVNULL,
        )
        if logged:
            threading.Thread(target=self._relay, daemon=True).start()

    @property
    def running(self) -> bool:
        return self._child.poll() is None

    def stop(self) -> bool:
        """Whether it closed its database in time."""
        self._child.terminate()
        try:
            self._child.wait(STOP_SECONDS)
        except subprocess.TimeoutExpired:
            self.kill()
            return False
        return True

    def kill(self) -> None:
        self._child.kill()
        self._child.wait()

    def _relay(self) -> None:
        assert self._child.stderr
        with self._child.stderr as lines:
            for line in lines:
                if fields := loggable(line.decode(errors="replace")):
                    log_change("etcd", "etcd", **fields)
        log("etcd exited", status=self._child.wait())
