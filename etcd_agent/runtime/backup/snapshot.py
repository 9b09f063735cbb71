"""Snapshot files in etcd's own format: a bbolt database, followed by its SHA-256."""

import hashlib
import os
import subprocess
from collections.abc import Callable
from pathlib import Path

from etcd_agent.runtime.errors import AgentError, Corrupt
from etcd_agent.runtime.etcd.client import Etcd
from etcd_agent.runtime.files import require_space

DIGEST_BYTES = 32
CHUNK_BYTES = 1 << 20
# Verifying a byte takes about a quarter of the CPU time of receiving it, so verifying is throttled less.
CHECKSUM_SPEEDUP = 4


class ToolFailed(AgentError):
    """etcd or etcdutl failed. The data is not necessarily damaged: the disk may have been full."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.killed = status < 0


def _unpaced(size: int) -> None:
    pass


def _digest(path: Path, length: int, pace: Callable[[int], None] = _unpaced) -> bytes:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        for offset in range(0, length, CHUNK_BYTES):
            digest.update(file.read(min(CHUNK_BYTES, length - offset)))
            pace(CHUNK_BYTES)
    return digest.digest()


def has_checksum(path: Path) -> bool:
    """Returns whether the file ends in a checksum, judging by size: a database is a multiple of 512 bytes."""
    return path.stat().st_size % 512 == DIGEST_BYTES


def verify(path: Path, pace: Callable[[int], None] = _unpaced) -> None:
    if not has_checksum(path):
        raise Corrupt("it does not end in the checksum that `etcdctl snapshot save` writes")
    with path.open("rb") as file:
        length = file.seek(-DIGEST_BYTES, os.SEEK_END)
        if file.read() != _digest(path, length, pace):
            raise Corrupt("its checksum does not match")


def append_checksum(path: Path) -> None:
    """Turns a database into a snapshot by appending its checksum, unless the file already has one."""
    if not has_checksum(path):
        digest = _digest(path, path.stat().st_size)
        with path.open("ab") as file:
            file.write(digest)


def take(
    etcd: Etcd, folder: Path, check: Callable[[], None] = lambda: None, pace: Callable[[int], None] = _unpaced
) -> Path:
    """Saves a snapshot of etcd in the folder, verifies it, and returns its path.

    `check` is called during the transfer, and may raise to abort it. `pace` is called with the size of each
    piece that is processed, and may sleep to slow the work down.
    """

    def advance(size: int) -> None:
        check()
        pace(size)

    require_space(folder, etcd.status().dbSize)
    path = folder / "snapshot.db"
    etcd.save(path, advance)
    verify(path, lambda size: pace(size // CHECKSUM_SPEEDUP))
    return path


def etcdutl(*arguments: str) -> None:
    result = subprocess.run(["etcdutl", *arguments], capture_output=True, text=True, errors="replace")
    if result.returncode:
        # etcdutl's log may quote users' keys, so the exception gets only the line that begins with "Error:".
        error_line = next((line for line in result.stderr.splitlines() if line.startswith("Error:")), "")
        raise ToolFailed(
            f"etcdutl {arguments[1]} exited with {result.returncode}. {error_line[:200]}", result.returncode
        )
