"""The writes that make some keys what they were, and the file in which the command hands them to the leader.

Each is an `Event`. Its `mod_revision` is the one that the key must still have, or zero if it must be absent.
The file is in gzip: a line of JSON, and then each event after its length.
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

# What etcd adds to a transaction before it checks the size: an id, the user's name and the auth revision.
REQUEST_OVERHEAD_BYTES = 64
# What the database stores with each put: its revisions, its version and its place in a page.
RECORD_OVERHEAD_BYTES = 48


class Header(StoredModel):
    format: Literal[1] = 1
    leases: dict[int, int]
    """The TTL of each lease that a put may use."""


class Difference(NamedTuple):
    """One key in two databases. None where it is absent."""

    key: bytes
    past: pb.KeyValue | None
    present: pb.KeyValue | None

    @property
    def leased(self) -> bool:
        return any(kv and kv.lease for kv in (self.past, self.present))

    @property
    def change(self) -> pb.Event:
        kv = pb.KeyValue(key=self.key, mod_revision=self.present.mod_revision if self.present else 0)
        if self.past is None:
            return pb.Event(type=pb.Event.DELETE, kv=kv)
        kv.value, kv.lease = self.past.value, self.past.lease
        return pb.Event(kv=kv)


def differences(past: Path, present: Path | None, prefix: bytes = b"") -> Iterator[Difference]:
    """The keys whose value or lease differs, in etcd's order."""
    sides = heapq.merge(
        ((kv.key, "past", kv) for kv in keyspace.by_key(past, prefix)),
        ((kv.key, "present", kv) for kv in (keyspace.by_key(present, prefix) if present else ())),
    )
    for key, group in itertools.groupby(sides, lambda each: each[0]):
        found = {side: kv for _, side, kv in group}
        difference = Difference(key, found.get("past"), found.get("present"))
        if not is_made(difference.change, difference.present):
            yield difference


def is_made(change: pb.Event, kv: pb.KeyValue | None) -> bool:
    """Whether the key is already what the change would make it."""
    if change.type == pb.Event.DELETE:
        return kv is None
    return kv is not None and (kv.value, kv.lease) == (change.kv.value, change.kv.lease)


def transaction(changes: Iterable[pb.Event]) -> pb.TxnRequest:
    """It makes all of the changes, or none if one of their keys has changed."""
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
    """About what the puts add to the database. Deletions count as nothing, so that they can make room."""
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


def write(path: Path, header: Header, changes: Iterable[pb.Event]) -> None:
    with gzip.open(path, "wb", compresslevel=1) as file:
        file.write(header.model_dump_json().encode() + b"\n")
        for change in changes:
            proto.serialize_length_prefixed(change, file)  # type: ignore[arg-type]


def header(path: Path) -> Header:
    """Also verifies the file's checksum."""
    return parse(Header, first_line(path), "the changes of a restore")


def read(path: Path) -> Iterator[pb.Event]:
    with io.BufferedReader(gzip.GzipFile(path)) as file:
        file.readline()
        while (change := proto.parse_length_prefixed(pb.Event, file)) is not None:  # type: ignore[arg-type]
            yield change
