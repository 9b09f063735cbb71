"""Helpers for writing files atomically and durably, and for checking free disk space."""

import errno
import os
import shutil
import tempfile
from pathlib import Path

# The agent leaves this much disk space free for etcd's database to grow into. The write-ahead log needs no
# allowance, because etcd allocates the log's next file in advance.
HEADROOM_BYTES = 32 << 20


def has_space(folder: Path, size: int) -> bool:
    """Returns whether `size` more bytes fit with room left for etcd, which crashes on a full disk."""
    return shutil.disk_usage(folder).free >= size + HEADROOM_BYTES


def require_space(folder: Path, size: int) -> None:
    if not has_space(folder, size):
        raise OSError(errno.ENOSPC, f"the disk has no room for {size >> 20} MiB more")


def replace(path: Path, content: bytes) -> None:
    """Writes the file atomically and durably, with mode 0600. A reader never sees part of the content."""
    with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    Path(file.name).replace(path)
    _sync(path.parent)


def sync_tree(folder: Path) -> None:
    for path in (*folder.rglob("*"), folder, folder.parent):
        _sync(path)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
