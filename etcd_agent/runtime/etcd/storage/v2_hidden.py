"""Finds the names of a running member's hidden v2 keys, which begin with `_` and which the API never lists.

The names come from etcd's files. Every key appears either in the newest Raft snapshot, or in a later request
in the write-ahead log.
"""

import json
import struct
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Any

import google_crc32c
from google.protobuf.message import DecodeError

from etcd_agent.runtime.errors import Corrupt
from etcd_agent.runtime.etcd.storage.v2_store import KEYS, MESSAGES

# The header of each record in the write-ahead log. Its low 56 bits hold the record's size in bytes, and the
# next three bits hold the number of padding bytes after the record.
FRAME = struct.Struct("<Q")


def is_hidden(key: str) -> bool:
    return PurePosixPath(key).name.startswith("_")


class HiddenKeys:
    """Tracks the hidden v2 keys in one data folder. Only one thread at a time may use the object.

    It remembers how far it has read each file, so that `candidates` is cheap enough to call every second.
    """

    def __init__(self, data: Path) -> None:
        self._data = data
        self._snapshot_index = -1
        self._in_snapshot: set[str] = set()
        self._in_log: dict[str, int] = {}
        """For each hidden key in the write-ahead log, the Raft index of the last request that named it."""
        self._offsets: dict[Path, int] = {}

    def candidates(self) -> set[str]:
        """Returns every hidden key and folder that exists, and perhaps some that were deleted."""
        self._read_snapshot()
        logs = sorted(self._data.glob("member/wal/*.wal"))
        # Skip the log files that the snapshot fully covers. A file ends where the next file begins.
        covered = len([path for path in logs[1:] if _index(path) <= self._snapshot_index])
        self._offsets = {path: self._read_log(path) for path in logs[covered:]}
        self._in_log = {key: index for key, index in self._in_log.items() if index > self._snapshot_index}
        return self._in_snapshot | self._in_log.keys()

    def _read_snapshot(self) -> None:
        for path in sorted(self._data.glob("member/snap/*.snap"), reverse=True):
            if _index(path) == self._snapshot_index:
                return
            with suppress(DecodeError, Corrupt):  # etcd may still be writing this snapshot.
                self._in_snapshot = {key for key in _keys(_root(path), "") if is_hidden(key)}
                self._snapshot_index = _index(path)
                return

    def _read_log(self, path: Path) -> int:
        """Collects the hidden keys in the new records of one write-ahead log file.

        Returns the offset of the last record. The next call starts there, because that record may have been
        only half written.
        """
        last = self._offsets.get(path, 0)
        with path.open("rb") as file:
            file.seek(last)
            while len(frame := file.read(FRAME.size)) == FRAME.size and any(frame):
                last = file.tell() - FRAME.size
                (header,) = FRAME.unpack(frame)
                size = header % (1 << 56)
                padding = (header >> 56) & 0b111
                record = file.read(size + padding)[:size]
                if b"/_" in record:
                    with suppress(DecodeError):  # The record is half written, or holds no v2 request.
                        self._note(MESSAGES["Record"].FromString(record).entry)
        return last

    def _note(self, entry: Any) -> None:
        path = PurePosixPath(entry.request.path.decode(errors="replace"))
        if path.is_relative_to(f"/{KEYS}"):
            key = "/" / path.relative_to(f"/{KEYS}")
            # Writing a key also creates its parent folders, which may be hidden too.
            self._in_log |= {each: entry.index for each in map(str, (key, *key.parents)) if is_hidden(each)}


def _index(path: Path) -> int:
    """Returns the Raft index in a file's name: where a snapshot was taken, or where a log file begins."""
    return int(path.stem.partition("-")[2], 16)


def _root(path: Path) -> Any:
    """Returns the folder of clients' v2 keys from a Raft snapshot file."""
    file = MESSAGES["File"].FromString(path.read_bytes())
    if not file.raft.store or file.crc != google_crc32c.value(file.raft.SerializeToString()):
        raise Corrupt("its checksum does not match")
    return json.loads(file.raft.store)["Root"]["Children"][KEYS]


def _keys(folder: dict[str, Any], key: str) -> Iterator[str]:
    for name, child in (folder.get("Children") or {}).items():
        yield f"{key}/{name}"
        yield from _keys(child, f"{key}/{name}")
