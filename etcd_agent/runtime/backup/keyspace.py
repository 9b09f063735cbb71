"""Reads the current keys of an etcd database file, leaving out their history.

The file stores changes in revision order. To find each key's last change without holding the values in
memory, the changes pass through a temporary SQLite table beside the file.
"""

import contextlib
import hashlib
import itertools
import sqlite3
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple, TypeVar

from etcd_agent.runtime.etcd.api import pb
from etcd_agent.runtime.etcd.storage.bolt import ELEMENT_BYTES
from etcd_agent.runtime.etcd.storage.database import REVISION, Database

Cell = TypeVar("Cell", bytes, int)
ENTRY_OVERHEAD_BYTES = ELEMENT_BYTES + REVISION.size


class Summary(NamedTuple):
    """A fingerprint of a database's current keys, for comparing a backup with a member."""

    revision: int
    keys: int
    digest: bytes
    """A SHA-256 over every key with its value, version, revisions and lease, and whether the lease exists."""


def by_key(path: Path, prefix: bytes = b"") -> Iterator[pb.KeyValue]:
    """Yields the current keys under the prefix, sorted by key."""
    with Database(path) as database:
        events = (event for event in database.events() if event.kv.key.startswith(prefix))
        rows = ((event, event.kv.SerializeToString()) for event in events)
        yield from map(pb.KeyValue.FromString, _last_of_each_key(path.parent, rows))


def by_revision(path: Path) -> Iterator[pb.KeyValue]:
    """Yields every current key, sorted by `mod_revision`. This needs less temporary disk than `by_key`."""
    with Database(path) as database:
        # One flag for each event in the history, which is set if the event is its key's last put.
        is_last = bytearray()
        for position in _last_of_each_key(path.parent, zip(database.events(), itertools.count())):
            is_last.extend(bytes(max(0, position + 1 - len(is_last))))
            is_last[position] = True
        yield from (event.kv for event in itertools.compress(database.events(), is_last))


def summarize(path: Path) -> Summary:
    """Returns the database's summary, whose count and digest depend on the current keys, not on history."""
    with Database(path) as database:
        leases = database.leases()

        def digest(kv: pb.KeyValue) -> bytes:
            return hashlib.sha256(kv.SerializeToString() + bytes([kv.lease in leases])).digest()

        total = hashlib.sha256()
        count = 0
        rows = ((event, digest(event.kv)) for event in database.events())
        for key_digest in _last_of_each_key(path.parent, rows):
            total.update(key_digest)
            count += 1
        return Summary(database.revision, count, total.digest())


def live_and_history_bytes(path: Path) -> tuple[int, int]:
    """Estimates how many of the database's bytes in use hold current keys, and how many hold history.

    The bytes in use are split in proportion to the sizes of the two kinds of entry.
    """
    total = 0

    def sized(events: Iterable[pb.Event]) -> Iterator[tuple[pb.Event, int]]:
        nonlocal total
        for event in events:
            size = ENTRY_OVERHEAD_BYTES + event.kv.ByteSize()
            total += size
            yield event, size

    with Database(path) as database:
        live = sum(_last_of_each_key(path.parent, sized(database.events())))
        in_use = database.bytes_in_use()
    history = in_use * (total - live) // total if total else 0
    return in_use - history, history


def _last_of_each_key(scratch: Path, rows: Iterable[tuple[pb.Event, Cell]]) -> Iterator[Cell]:
    """Yields the cell of each key's last event, sorted by key, and skips keys whose last event is a delete.

    Each row pairs an event with a cell, which is whatever value the caller wants back for that event.
    """
    with (
        tempfile.TemporaryDirectory(dir=scratch) as folder,
        contextlib.closing(sqlite3.connect(Path(folder, "keys"))) as table,
    ):
        try:
            table.executescript(
                "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;"
                "CREATE TABLE keys (key BLOB PRIMARY KEY, cell) WITHOUT ROWID"
            )
            table.executemany(
                "INSERT OR REPLACE INTO keys VALUES (?, ?)",
                ((event.kv.key, cell if event.type == pb.Event.PUT else None) for event, cell in rows),
            )
            for (cell,) in table.execute("SELECT cell FROM keys WHERE cell IS NOT NULL ORDER BY key"):
                yield cell
        except sqlite3.OperationalError as error:  # SQLite reports a full disk this way.
            raise OSError(str(error)) from error
