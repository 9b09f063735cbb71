"""The agent's client for etcd's gRPC and HTTP APIs."""

import contextlib
import queue
import ssl
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Protocol, Self
from urllib.parse import urlsplit

import grpc
import urllib3

from etcd_agent.runtime.etcd.api import pb, stubs
from etcd_agent.runtime.tls.certificates import TlsFiles

STATUS_TIMEOUT_SECONDS = 1.0
REQUEST_TIMEOUT_SECONDS = 5.0
# The largest reply that the agent accepts. gRPC rejects a larger reply from its header, without buffering it.
REPLY_BYTES = 16 << 20
OPTIONS = (
    ("grpc.max_receive_message_length", REPLY_BYTES),
    ("grpc.use_local_subchannel_pool", 1),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 100),
    # Fix the HTTP/2 flow-control window at 2 MiB. With a growing window, gRPC would buffer a snapshot faster
    # than the agent writes it to disk. The window also holds the events that an open watch receives between
    # two reads.
    ("grpc.http2.bdp_probe", 0),
    ("grpc.http2.lookahead_bytes", 1 << 21),
)


@dataclass(frozen=True)
class Member:
    id: int
    address: str
    learner: bool = False


class Watch(Protocol):
    def __next__(self) -> pb.WatchResponse: ...

    def cancel(self) -> bool: ...


class Etcd:
    """A connection to one etcd member, as the user root.

    The object keeps the certificates that it first read. After a failure, create a new object, which reads
    any renewed certificates.
    """

    def __init__(self, files: TlsFiles, address: str, client_port: int, peer_port: int = 0) -> None:
        self._files, self._address = files, address
        self._client_port, self._peer_port = client_port, peer_port
        credentials = grpc.ssl_channel_credentials(
            files.ca.read_bytes(), files.key.read_bytes(), files.root.read_bytes()
        )
        self._channel = grpc.secure_channel(f"ipv4:{address}:{client_port}", credentials, OPTIONS)
        self.kv = stubs.KVStub(self._channel)
        self.leases = stubs.LeaseStub(self._channel)
        self.cluster = stubs.ClusterStub(self._channel)
        self.maintenance = stubs.MaintenanceStub(self._channel)
        self.auth = stubs.AuthStub(self._channel)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._channel.close()

    def status(self, timeout: float = REQUEST_TIMEOUT_SECONDS) -> pb.StatusResponse:
        return self.maintenance.Status(pb.StatusRequest(), timeout=timeout)

    def auth_version(self) -> int:
        """Returns a number that grows when users or roles change, and is odd while authentication is on.

        etcd's auth revision alone is not enough, because enabling authentication does not increase it.
        """
        reply = self.auth.AuthStatus(pb.AuthStatusRequest(), timeout=REQUEST_TIMEOUT_SECONDS)
        return 2 * reply.authRevision + int(reply.enabled)

    def alarms(self) -> list[pb.AlarmMember]:
        return list(self.maintenance.Alarm(pb.AlarmRequest(), timeout=REQUEST_TIMEOUT_SECONDS).alarms)

    def disarm(self, alarm: pb.AlarmMember) -> None:
        request = pb.AlarmRequest(
            action=pb.AlarmRequest.DEACTIVATE, memberID=alarm.memberID, alarm=alarm.alarm
        )
        self.maintenance.Alarm(request, timeout=REQUEST_TIMEOUT_SECONDS)

    def compact(self, revision: int, *, physical: bool = False) -> bool:
        """Compacts history up to the revision. Returns False if etcd had already compacted that far."""
        try:
            self.kv.Compact(pb.CompactionRequest(revision=revision, physical=physical), timeout=600)
        except grpc.RpcError as error:
            if "has been compacted" not in str(error.details()):
                raise
            return False
        return True

    @contextlib.contextmanager
    def watching(self, create: pb.WatchCreateRequest, timeout: float | None = None) -> Iterator[Watch]:
        requests: queue.Queue[pb.WatchRequest | None] = queue.Queue()
        requests.put(pb.WatchRequest(create_request=create))
        stream = stubs.WatchStub(self._channel).Watch(iter(requests.get, None), timeout=timeout)
        try:
            yield stream
        finally:
            requests.put(None)
            stream.cancel()

    def save(self, path: Path, advance: Callable[[int], None]) -> None:
        """Streams a snapshot to `path`, and calls `advance` with the size in bytes of each part.

        If `advance` raises, the transfer is cancelled.
        """
        parts = self.maintenance.Snapshot(pb.SnapshotRequest(), timeout=1800)
        try:
            with path.open("wb") as file:
                for part in parts:
                    file.write(part.blob)
                    advance(len(part.blob))
        finally:
            parts.cancel()

    def members(
        self, timeout: float = STATUS_TIMEOUT_SECONDS, keep_alive: bool = False
    ) -> tuple[Member, ...]:
        """Returns the cluster's members as this member knows them.

        The request goes to the peer port, which answers even on a learner, without quorum, and during
        defragmentation. The result is empty if the member restarted before it had applied any Raft entry.

        Pass `keep_alive` only if you call often. etcd closes a connection that has been idle for ten seconds,
        and a request that is sent at that moment fails.
        """
        headers = {} if keep_alive else {"Connection": "close"}
        listed = self._peer_http.request("GET", "/members", headers=headers, timeout=timeout).json()
        return tuple(
            Member(item["id"], str(urlsplit(item["peerURLs"][0]).hostname), item.get("isLearner", False))
            for item in listed or ()
        )

    @cached_property
    def http(self) -> urllib3.HTTPSConnectionPool:
        return self._pool(self._client_port, self._files.root)

    @cached_property
    def _peer_http(self) -> urllib3.HTTPSConnectionPool:
        return self._pool(self._peer_port, self._files.member)

    def _pool(self, port: int, certificate: Path) -> urllib3.HTTPSConnectionPool:
        context = ssl.create_default_context(cafile=self._files.ca)
        context.load_cert_chain(certificate, self._files.key)
        return urllib3.HTTPSConnectionPool(
            self._address, port, ssl_context=context, timeout=REQUEST_TIMEOUT_SECONDS, retries=False
        )
