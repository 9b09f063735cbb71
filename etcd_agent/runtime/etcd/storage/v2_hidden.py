"""Finds the hidden v2 keys of a running member. Their names begin with `_`, and the v2 API never lists them.

Every key is either in the newest Raft snapshot, or in a request that the write-ahead log holds after it.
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

# Comes before each record of the log. The low 56 bits are its size, and the next three its padding.
FRAME = struct.Struct("<Q")


def is_hidden(key: str) -> bool:
    return PurePosixPath(key).name.startswith("_")


class HiddenKeys:
    """Remembers what it has read, so that it can be asked every second. One thread uses it at a time."""

    def __init__(self, data: Path) -> None:
        self._data = data
        self._snapshot_index = -1
        self._in_snapshot: set[str] = set()
        self._in_log: dict[str, int] = {}
        """The Raft index of the last request that named each key."""
        self._offsets: dict[Path, int] = {}

    def candidates(self) -> set[str]:
        """Every hidden key and folder that exists, and perhaps some that no longer do."""
        self._read_snapshot()
        logs = sorted(self._data.glob("member/wal/*.wal"))
        # A file is needed unless the next one already begins within the snapshot.
        covered = sum(_index(path) <= self._snapshot_index for path in logs[1:])
        self._offsets = {path: self._read_log(path) for path in logs[covered:]}
        self._in_log = {key: index for key, index in self._in_log.items() if index > self._snapshot_index}
        return self._in_snapshot | self._in_log.keys()

    def _read_snapshot(self) -> None:
        for path in sorted(self._data.glob("member/snap/*.snap"), reverse=True):
            if _index(path) == self._snapshot_index:
                return
            with suppress(DecodeError, Corrupt):  # etcd may still be writing it.
                self._in_snapshot = {key for key in _keys(_root(path), "") if is_hidden(key)}
                self._snapshot_index = _index(path)
                return

    def _read_log(self, path: Path) -> int:
        """Returns the offset of the last record, which is read again because it may be half written."""
        last = self._offsets.get(path, 0)
        with path.open("rb") as file:
            file.seek(last)
            while len(frame := file.read(FRAME.size)) == FRAME.size and any(frame):
                last, (field,) = file.tell() - FRAME.size, FRAME.unpack(frame)
                size, padding = field % (1 << 56), field >> 56 & 7
                record = file.read(size + padding)[:size]
                if b"/_" in record:
                    with suppress(DecodeError):  # It is half written, or holds no v2 request.
                        self._note(MESSAGES["Record"].FromString(record).entry)
        return last

    def _note(self, entry: Any) -> None:
        path = PurePosixPath(entry.request.path.decode(errors="replace"))
        if path.is_relative_to(f"/{KEYS}"):
            key = "/" / path.relative_to(f"/{KEYS}")
            # A write also creates the folders above its key.
            self._in_log |= {each: entry.index for each in map(str, (key, *key.parents)) if is_hidden(each)}


def _index(path: Path) -> int:
    """The Raft index at which a snapshot was taken, or a file of the log begins."""
    return int(path.stem.partition("-")[2], 16)


def _root(path: Path) -> Any:
    file = MESSAGES["File"].FromString(path.read_bytes())
    if not file.raft.store or file.crc != google_crc32c.value(file.raft.SerializeToString()):
        raise Corrupt("its checksum does not match")
    return json.loads(file.raft.store)["Root"]["Children"][KEYS]


def _keys(folder: dict[str, Any], key: str) -> Iterator[str]:
    for name, child in (folder.get("Children") or {}).items():
        yield f"{key}/{name}"
        yield from _keys(child, f"{key}/{name}")
