"""Turns what `restore --file` was given into a checked snapshot that holds no history."""

import os
import sys
import tempfile
from pathlib import Path

from etcd_agent.runtime.backup import keyspace, snapshot
from etcd_agent.runtime.errors import Corrupt
from etcd_agent.runtime.etcd.storage.database import Database
from platform_app.cli.commands.restore.unpacking import unpack
from platform_app.cli.errors import CommandError
from platform_app.cli.terminal.progress import step


def as_snapshot(path: Path, folder: Path) -> Path:
    """Returns a copy in the folder, with its checksum.

    A restore compacts the history anyway, so the copy leaves it out, and only live keys count for the quota.
    """
    copy = folder / "snapshot.db"
    try:
        with tempfile.TemporaryDirectory(dir=folder) as scratch, step(f"Checking {path}"):
            # `by_revision` works beside the database, and the operator's own folder may be read-only.
            (original := Path(scratch, "original")).symlink_to(unpack(path, Path(scratch)).resolve())
            if summed := snapshot.has_checksum(original):
                snapshot.verify(original)
            with Database(original) as database:
                database.check()
                database.copy_with(copy, keyspace.by_revision(original), database.leases())
            snapshot.append_checksum(copy)
    except Corrupt as error:
        raise CommandError(
            f"--file {path}: {error}. Give one file that `etcdctl snapshot save` wrote, or one member's "
            "data folder or member/snap/db, plain or in tar, zip, gzip, bzip2, xz or zstd"
        ) from error
    if not summed:
        print(f"{path} has no checksum, so every page was checked instead.")
        print("That cannot show a changed value, or writes that were only in etcd's write-ahead log.")
    if os.path.samestat(path.stat(), os.fstat(0)):
        _take_answers_from_terminal()
    return copy


def _take_answers_from_terminal() -> None:
    """Standard input held the snapshot. With no terminal, the question gets no answer and names --yes."""
    try:
        sys.stdin = Path("/dev/tty").open()  # noqa: SIM115
    except OSError:
        sys.stdin = Path(os.devnull).open()  # noqa: SIM115
