"""Snapshot files in etcd's own format: a bbolt database, followed by its SHA-256."""

import hashlib
import json
import os
import subprocess
from pathlib import Path

from etcd_agent.runtime.errors import AgentError
from etcd_agent.runtime.vault.catalog import Corrupt

DIGEST = 32
CHUNK = 1 << 20


class DataRefused(AgentError):
    """etcd or etcdutl would not take the data."""


def _digest(path: Path, length: int) -> bytes:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        for offset in range(0, length, CHUNK):
            digest.update(file.read(min(CHUNK, length - offset)))
    return digest.digest()


def verify(path: Path) -> None:
    length = path.stat().st_size - DIGEST
    if length <= 0 or length % 512:
        raise Corrupt("it does not end in the checksum that `etcdctl snapshot save` writes")
    with path.open("rb") as file:
        file.seek(-DIGEST, os.SEEK_END)
        if file.read() != _digest(path, length):
            raise Corrupt("its checksum does not match")


def append_checksum(path: Path) -> None:
    """Turns a stopped member's database into a snapshot, unless that was done before."""
    length = path.stat().st_size
    if length % 512 == 0:
        digest = _digest(path, length)
        with path.open("ab") as file:
            file.write(digest)


def revision(path: Path) -> int:
    """Also checks every page."""
    return int(json.loads(etcdutl("snapshot", "status", str(path), "--write-out=json"))["revision"])


def etcdutl(*arguments: str) -> str:
    result = subprocess.run(["etcdutl", *arguments], capture_output=True, text=True, errors="replace")
    if result.returncode:
        # Its log may quote keys, so only the verdict is passed on.
        verdict = next((line for line in result.stderr.splitlines() if line.startswith("Error:")), "")
        raise DataRefused(f"etcdutl {arguments[1]} exited with {result.returncode}. {verdict[:200]}")
    return result.stdout
