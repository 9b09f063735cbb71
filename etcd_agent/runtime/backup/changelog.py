"""Encodes and decodes the segments of the change log.

A segment is a gzip file with one line of JSON (the `Header`), followed by a serialized etcd `WatchResponse`
that holds the events.
"""

import gzip
import io
import itertools
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from google.protobuf import proto
from google.protobuf.message import DecodeError

from etcd_agent.runtime.errors import AgentError, Corrupt
from etcd_agent.runtime.etcd.api import pb
from etcd_agent.runtime.vault.catalog import Segment
from etcd_agent.runtime.vault.parsing import parse
from etcd_agent.runtime.vault.record import StoredModel

# Once a segment's events reach this size, the next revision starts a new segment. A busy etcd delivers
# revisions slowly, so a larger segment would wait in memory for seconds, and would be lost if the task died.
SEGMENT_BYTES = 1 << 20
# Events are compressed and read in chunks of this size. The allocator reuses buffers this small, whereas it
# gets larger buffers from the kernel every time, which costs CPU.
CHUNK_BYTES = 96 << 10
# This much of a chunk is compressed as a trial, to see whether compressing the whole chunk is worthwhile.
SAMPLE_BYTES = 4 << 10
# The protobuf tag of the field `WatchResponse.events`, which precedes every event in a segment.
EVENT_TAG = b"\x5a"


class Gap(AgentError):
    """etcd did not deliver every requested revision. Only a new snapshot can back up what is missing."""


class Header(StoredModel):
    format: Literal[1] = 1
    leases: dict[int, int]
    """The granted TTL in seconds, by lease id, of every lease that the segment's events use."""
    generation_id: str | None = None
    after_gap: bool | None = None
    """Whether the change log may have skipped the revisions just before this segment. None if unknown."""


@dataclass
class Draft:
    """A segment that is being collected, with the revisions `first` to `last`.

    Events are compressed as they are added, to save memory: one revision can hold any number of events.
    """

    first: int
    last: int
    size: int = 0
    leases: set[int] = field(default_factory=set)
    _compressed: list[bytes] = field(default_factory=list)
    _pending: pb.WatchResponse = field(default_factory=pb.WatchResponse)

    def add(self, event: pb.Event) -> None:
        data = event.SerializeToString()
        self._pending.events.append(data)
        chunks_before = self.size // CHUNK_BYTES
        self.size += len(data)
        if lease := event.kv.lease:
            self.leases.add(lease)
        if self.size // CHUNK_BYTES != chunks_before:
            self._compressed.append(_compress_chunk(self._pending.SerializeToString()))
            self._pending = pb.WatchResponse()

    def encode(self, header: Header) -> bytes:
        """Returns the bytes of the segment's file.

        The chunks can simply be concatenated, because concatenated gzip streams read as one stream, and
        concatenated protobuf messages read as one message.
        """
        line = header.model_dump_json(exclude_none=True).encode() + b"\n"
        rest = self._pending.SerializeToString()
        if not self._compressed:
            return gzip.compress(line + rest, 1)
        return b"".join([gzip.compress(line, 1), *self._compressed, gzip.compress(rest, 1)])


def _compress_chunk(data: bytes) -> bytes:
    """Returns the data as a gzip stream, which is left uncompressed if a sample of the data barely shrinks.

    Trying to compress encrypted or already compressed values would take most of the CPU time that uploading
    the change log uses.
    """
    sample = data[len(data) // 2 :][:SAMPLE_BYTES]
    shrinks = len(zlib.compress(sample, 1)) < 0.9 * len(sample)
    return gzip.compress(data, 1 if shrinks else 0)


def drafts(events: Iterable[pb.Event], first: int) -> Iterator[Draft]:
    """Groups the events, from revision `first` on, into segments that each hold whole revisions.

    Raises Gap if the events skip a revision.
    """
    draft = Draft(first, first - 1)
    for revision, group in itertools.groupby(events, lambda event: event.kv.mod_revision):
        if revision != draft.last + 1:
            raise Gap(f"the watch reported revision {revision} after {draft.last}")
        for event in group:
            draft.add(event)
        draft.last = revision
        if draft.size >= SEGMENT_BYTES:
            yield draft
            draft = Draft(revision + 1, revision)
    if draft.size:
        yield draft


def first_line(path: Path) -> bytes:
    """Returns the first line of a gzip file. Reads the rest too, and raises Corrupt on a wrong checksum."""
    try:
        with gzip.open(path) as file:
            line = file.readline()
            while file.read(CHUNK_BYTES):
                pass
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise Corrupt("its checksum does not match") from error
    return line


def header(path: Path) -> Header:
    """Returns the header of a segment's file. Raises Corrupt if the file's checksum or header is wrong."""
    return _header(first_line(path))


def _header(line: bytes) -> Header:
    if not (line.startswith(b"{") and line.endswith(b"}\n")):
        raise Corrupt("it is not a segment of the change log")
    return parse(Header, line, "a segment of the change log")


def events(path: Path, segment: Segment) -> Iterator[pb.Event]:
    """Yields the events in a segment's file. Call `header` first, because `header` verifies the checksum.

    Raises Corrupt unless the file holds exactly the revisions that the segment's name gives.
    """
    with io.BufferedReader(gzip.GzipFile(path), 1 << 16) as file:
        file.readline()
        yield from _events(file, segment)


def decode(body: bytes, segment: Segment) -> tuple[Header, Iterator[pb.Event]]:
    """Returns the header and the events of a segment that is in memory.

    For a small segment, this is several times faster than reading a file with `header` and `events`.
    """
    try:
        file = io.BytesIO(gzip.decompress(body))
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise Corrupt("its checksum does not match") from error
    return _header(file.readline()), _events(file, segment)


def _events(file: io.BufferedIOBase, segment: Segment) -> Iterator[pb.Event]:
    revision = segment.first - 1
    while tag := file.read(1):
        try:
            event = proto.parse_length_prefixed(pb.Event, file)  # type: ignore[arg-type]
        except (DecodeError, ValueError) as error:
            raise Corrupt(f"it is damaged after revision {revision}") from error
        # An event belongs to the same revision as the previous event, or to the next revision.
        if (
            tag != EVENT_TAG
            or not event
            or event.kv.mod_revision not in (max(revision, segment.first), revision + 1)
        ):
            raise Corrupt(f"it lacks revision {revision + 1}")
        revision = event.kv.mod_revision
        yield event
    if revision != segment.last:
        raise Corrupt(f"it ends at revision {revision}")
