"""The change log: read from a watch, stored in segments, and replayed one revision at a time."""

import contextlib
import gzip
import itertools
import time
import zlib
from collections.abc import Iterator
from typing import Literal

import grpc

from etcd_agent.runtime.errors import AgentError
from etcd_agent.runtime.etcd.api import pb
from etcd_agent.runtime.etcd.client import REQUEST_TIMEOUT_SECONDS, Etcd
from etcd_agent.runtime.vault.catalog import Corrupt
from etcd_agent.runtime.vault.record import StoredModel

# A segment is copied several times on its way to the vault, so this bounds the agent's memory.
SEGMENT_BYTES = 1 << 20
# For a lease that had run out before its TTL was read. The deletion of its keys follows in the log.
SHORTEST_TTL = 2
WATCH_SECONDS = 120


class Compacted(AgentError):
    """etcd no longer has the changes that were asked for."""


class Header(StoredModel):
    format: Literal[1] = 1
    leases: dict[int, int]
    """The granted TTL of every lease that the segment's events use."""


def encode(header: Header, changes: pb.WatchResponse) -> bytes:
    return gzip.compress(header.model_dump_json().encode() + b"\n" + changes.SerializeToString(), 1)


def decode(body: bytes) -> tuple[Header, pb.WatchResponse]:
    try:
        header, changes = gzip.decompress(body).split(b"\n", 1)
    except (OSError, EOFError, zlib.error, ValueError) as error:
        raise Corrupt("its checksum does not match") from error
    return Header.model_validate_json(header), pb.WatchResponse.FromString(changes)


def read(etcd: Etcd, first: int, last: int) -> Iterator[pb.WatchResponse]:
    """Batches of whole revisions, from `first` until at least `last`.

    The watch is opened anew each time. etcd sends a watcher that is behind 1,000 revisions in a message, and
    one that is current a message for each, which would cost the agent as much CPU as etcd itself uses.
    """
    create = pb.WatchCreateRequest(key=b"\0", range_end=b"\0", start_revision=first, fragment=True)
    batch, size = pb.WatchResponse(), 0
    with etcd.watching(create, timeout=WATCH_SECONDS) as stream:
        for reply in stream:
            if reply.compact_revision:
                raise Compacted
            if reply.canceled:
                raise OSError(f"the watch was cancelled: {reply.cancel_reason}")
            if not reply.events:
                continue
            if size >= SEGMENT_BYTES:
                # A fragment may end in the middle of a revision, so the cut goes before the next one.
                end = batch.events[-1].kv.mod_revision
                rest = list(itertools.takewhile(lambda event: event.kv.mod_revision == end, reply.events))  # noqa: B023
                batch.events.extend(rest)
                del reply.events[: len(rest)]
                if reply.events:
                    yield batch
                    batch, size = pb.WatchResponse(), 0
            batch.events.extend(reply.events)
            size += reply.ByteSize()
            if not reply.fragment and batch.events[-1].kv.mod_revision >= last:
                yield batch
                return
        raise OSError("the watch ended early")


def describe(etcd: Etcd, changes: pb.WatchResponse) -> Header:
    asked = {
        lease: etcd.leases.LeaseTimeToLive.future(
            pb.LeaseTimeToLiveRequest(ID=lease), timeout=REQUEST_TIMEOUT_SECONDS
        )
        for lease in {event.kv.lease for event in changes.events} - {0}
    }
    return Header(leases={lease: reply.result().grantedTTL or SHORTEST_TTL for lease, reply in asked.items()})


class Replay:
    """Applies segments to an etcd that has no other client, and keeps its leases alive meanwhile."""

    def __init__(self, etcd: Etcd) -> None:
        self._etcd = etcd
        listed = etcd.leases.LeaseLeases(pb.LeaseLeasesRequest(), timeout=REQUEST_TIMEOUT_SECONDS).leases
        self._renew_at = {lease.ID: 0.0 for lease in listed}
        self._next_round = 0.0

    def apply(self, body: bytes, revisions: range) -> None:
        header, changes = decode(body)
        # One transaction for each revision keeps keys in the order they were made, which locks rely on.
        for revision, group in itertools.groupby(changes.events, lambda event: event.kv.mod_revision):
            if revision in revisions:
                # A deletion with no upper bound can share a revision with a put of the same key.
                events = {event.kv.key: event for event in group}.values()
                self._keep_leases()
                for lease in {event.kv.lease for event in events} - self._renew_at.keys() - {0}:
                    self._grant(lease, header.leases[lease])
                self._commit(pb.TxnRequest(success=map(_operation, events)), header)

    def _commit(self, request: pb.TxnRequest, header: Header) -> None:
        try:
            self._etcd.kv.Txn(request, timeout=600)
        except grpc.RpcError as error:
            if error.code() != grpc.StatusCode.NOT_FOUND:
                raise
            for lease in {each.request_put.lease for each in request.success} - {0}:
                self._grant(lease, header.leases[lease])  # It ran out while the machine stalled.
            self._etcd.kv.Txn(request, timeout=600)

    def _grant(self, lease: int, ttl: int) -> None:
        with contextlib.suppress(grpc.RpcError):  # If it exists. Any other failure shows in the transaction.
            self._etcd.leases.LeaseGrant(
                pb.LeaseGrantRequest(ID=lease, TTL=ttl), timeout=REQUEST_TIMEOUT_SECONDS
            )
        self._renew_at[lease] = time.monotonic() + ttl / 4

    def _keep_leases(self) -> None:
        if (now := time.monotonic()) < self._next_round:
            return
        if due := [pb.LeaseKeepAliveRequest(ID=lease) for lease, at in self._renew_at.items() if at <= now]:
            replies = self._etcd.leases.LeaseKeepAlive(iter(due), timeout=600)
            for reply in itertools.islice(replies, len(due)):
                self._renew_at[reply.ID] = now + reply.TTL / 4
        self._next_round = time.monotonic() + SHORTEST_TTL / 8


def _operation(event: pb.Event) -> pb.RequestOp:
    if event.type == pb.Event.DELETE:
        return pb.RequestOp(request_delete_range=pb.DeleteRangeRequest(key=event.kv.key))
    return pb.RequestOp(
        request_put=pb.PutRequest(key=event.kv.key, value=event.kv.value, lease=event.kv.lease)
    )
