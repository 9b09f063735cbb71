"""The writes that `restore --prefix` makes, and the file in which the command passes them to the leader.

A change is an etcd `Event`. Its `mod_revision` is a precondition: the key must still have that
`mod_revision`, or must be absent if it is zero. The file is gzip, with one line of JSON followed by the
length-prefixed events.
"""

import gzip
import heapq
import io
import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Literal, NamedTuple

from google.protobuf import proto

from etcd_agent.runtime.backup import keyspace
from etcd_agent.runtime.backup.changelog import first_line
from etcd_agent.runtime.etcd.api import pb
from etcd_agent.runtime.vault.parsing import parse
from etcd_agent.runtime.vault.record import StoredModel
from etcd_agent.runtime.vault.status import Limits

# Before etcd checks a transaction's size, it adds a request id, the user's name and the auth revision.
REQUEST_OVERHEAD_BYTES = 64
# The database needs about this many more bytes for each put, for its revisions, version and entry header.
RECORD_OVERHEAD_BYTES = 48


class RestoreHeader(StoredModel):
    format: Literal[1] = 1
    leases: dict[int, int]
    """The TTL in seconds, by lease id, of each lease that a put may use."""


class Difference(NamedTuple):
    """One key's state in the past and in the present database. None means that the key is absent there."""

    key: bytes
    past: pb.KeyValue | None
    present: pb.KeyValue | None

    @property
    def leased(self) -> bool:
        return any(kv and kv.lease for kv in (self.past, self.present))

    @property
    def change(self) -> pb.Event:
        """Returns the put or delete that gives the key its past state, conditional on its present state."""
        kv = pb.KeyValue(key=self.key, mod_revision=self.present.mod_revision if self.present else 0)
        if self.past is None:
            return pb.Event(type=pb.Event.DELETE, kv=kv)
        kv.value, kv.lease = self.past.value, self.past.lease
        return pb.Event(kv=kv)


def differences(past: Path, present: Path | None, prefix: bytes = b"") -> Iterator[Difference]:
    """Yields the keys under the prefix whose existence, value or lease differs, sorted by key."""
    sides = heapq.merge(
        ((kv.key, "past", kv) for kv in keyspace.by_key(past, prefix)),
        ((kv.key, "present", kv) for kv in (keyspace.by_key(present, prefix) if present else ())),
    )
    for key, group in itertools.groupby(sides, lambda each: each[0]):
        by_side = {side: kv for _, side, kv in group}
        difference = Difference(key, by_side.get("past"), by_side.get("present"))
        if not is_made(difference.change, difference.present):
            yield difference


def is_made(change: pb.Event, kv: pb.KeyValue | None) -> bool:
    """Returns whether the key's current state, `kv`, already equals the result of the change."""
    if change.type == pb.Event.DELETE:
        return kv is None
    return kv is not None and (kv.value, kv.lease) == (change.kv.value, change.kv.lease)


def transaction(changes: Iterable[pb.Event]) -> pb.TxnRequest:
    """Returns a transaction that makes all of the changes, or none if any of their keys was modified."""
    request = pb.TxnRequest()
    for change in changes:
        kv = change.kv
        request.compare.add(target=pb.Compare.MOD, key=kv.key, mod_revision=kv.mod_revision)
        if change.type == pb.Event.DELETE:
            request.success.add(request_delete_range=pb.DeleteRangeRequest(key=kv.key))
        else:
            request.success.add(request_put=pb.PutRequest(key=kv.key, value=kv.value, lease=kv.lease))
    return request


def fits(batch: list[pb.Event], limits: Limits) -> bool:
    return transaction(batch).ByteSize() + REQUEST_OVERHEAD_BYTES <= limits.request_bytes


def added_bytes(changes: Iterable[pb.Event]) -> int:
    """Estimates how many bytes the changes add to the database.

    Deletions count as zero, so that a restore that only deletes keys can run on a full database.
    """
    return sum(change.ByteSize() + RECORD_OVERHEAD_BYTES for change in changes if change.type == pb.Event.PUT)


def batches(changes: Iterable[pb.Event], limits: Limits) -> Iterator[list[pb.Event]]:
    """Groups the changes into the fewest transactions that keep their order."""
    batch: list[pb.Event] = []
    size = REQUEST_OVERHEAD_BYTES
    for change in changes:
        needed = transaction([change]).ByteSize()
        if batch and (len(batch) == limits.transaction_operations or size + needed > limits.request_bytes):
            yield batch
            batch, size = [], REQUEST_OVERHEAD_BYTES
        batch.append(change)
        size += needed
    if batch:
        yield batch


def write(path: Path, header: RestoreHeader, changes: Iterable[pb.Event]) -> None:
    with gzip.open(path, "wb", compresslevel=1) as file:
        file.write(header.model_dump_json().encode() + b"\n")
        for change in changes:
            proto.serialize_length_prefixed(change, file)  # type: ignore[arg-type]


def header(path: Path) -> RestoreHeader:
    """Returns the header of a file of changes. Raises Corrupt if the file's checksum or header is wrong."""
    return parse(RestoreHeader, first_line(path), "the changes of a restore")


def read(path: Path) -> Iterator[pb.Event]:
    with io.BufferedReader(gzip.GzipFile(path)) as file:
        file.readline()
        while (change := proto.parse_length_prefixed(pb.Event, file)) is not None:  # type: ignore[arg-type]
            yield change
