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
    """Checks the database at `path`, and returns a snapshot of it in `folder`, with a checksum.

    The snapshot leaves out old revisions, which a restore would compact anyway. So only the live keys count
    towards the quota.
    """
    copy = folder / "snapshot.db"
    try:
        with tempfile.TemporaryDirectory(dir=folder) as scratch, step(f"Checking {path}"):
            # Link to the database from the scratch folder. `by_revision` writes temporary files beside the
            # database, and the user's own folder may be read-only.
            original = Path(scratch, "original")
            original.symlink_to(unpack(path, Path(scratch)).resolve())
            has_checksum = snapshot.has_checksum(original)
            if has_checksum:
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
    if not has_checksum:
        print(f"{path} has no checksum, so every page was checked instead.")
        print("That cannot show a changed value, or writes that were only in etcd's write-ahead log.")
    came_from_stdin = os.path.samestat(path.stat(), os.fstat(0))
    if came_from_stdin:
        _take_answers_from_terminal()
    return copy


def _take_answers_from_terminal() -> None:
    """Makes the confirmation prompt read from the terminal, because standard input carried the snapshot.

    Without a terminal, the prompt reads an empty answer, and its error tells the user to pass --yes.
    """
    try:
        sys.stdin = Path("/dev/tty").open()  # noqa: SIM115
    except OSError:
        sys.stdin = Path(os.devnull).open()  # noqa: SIM115
