"""Connects etcd3 to the cluster, keeps a lease, and resumes a watch."""

import json
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import urlsplit

import etcd3
import grpc
from etcd3.exceptions import Etcd3Exception, RevisionCompactedError

GRPC_OPTIONS = {
    # A dead task drops packets silently, so only an unanswered ping reveals it. etcd allows a client one ping
    # every five seconds.
    "grpc.keepalive_time_ms": 6000,
    "grpc.keepalive_timeout_ms": 2000,
    "grpc.http2.ping_timeout_ms": 2000,
    "grpc.http2.max_pings_without_data": 0,
    # By default, gRPC caches DNS answers for 30 seconds and waits up to two minutes to reconnect.
    "grpc.dns_min_time_between_resolutions_ms": 1000,
    "grpc.max_reconnect_backoff_ms": 2000,
    # Despite its name, this is how long gRPC waits for a connection. The default is 20 seconds.
    "grpc.min_reconnect_backoff_ms": 2000,
}
RENEWAL_TIMEOUT_SECONDS = 1
RETRY_SECONDS = 0.2


def connect(secret_text: str) -> etcd3.Etcd3Client:
    """Returns a client for the cluster. `secret_text` is the JSON text of the client's secret."""
    secret = json.loads(secret_text)
    endpoint = urlsplit(secret["endpoint"])
    # etcd3 accepts certificates only as files. It reads them immediately, so the files can be temporary. Only
    # the current user can open the temporary folder.
    with tempfile.TemporaryDirectory() as folder:
        for part in ("ca", "cert", "key"):
            Path(folder, part).write_text(secret[part])
        return etcd3.client(
            endpoint.hostname,
            endpoint.port,
            ca_cert=f"{folder}/ca",
            cert_cert=f"{folder}/cert",
            cert_key=f"{folder}/key",
            timeout=5,
            grpc_options=list(GRPC_OPTIONS.items()),
        )


def keep_alive(lease: etcd3.Lease) -> None:
    """Renews a newly granted lease, and returns when the lease is gone or about to expire.

    This function blocks, so call it in a thread.
    """
    request = etcd3.etcdrpc.LeaseKeepAliveRequest(ID=lease.id)
    expires = time.monotonic() + lease.ttl
    # Try again only while one attempt and the pause after a failure fit before the lease expires.
    while (sent := time.monotonic()) + RENEWAL_TIMEOUT_SECONDS + RETRY_SECONDS < expires:
        try:
            # Call the stub with a short time-out. lease.refresh() would use the client's time-out, which may
            # end after the lease has expired.
            (reply,) = lease.etcd_client.leasestub.LeaseKeepAlive(iter([request]), RENEWAL_TIMEOUT_SECONDS)
        except grpc.RpcError:
            time.sleep(RETRY_SECONDS)
        else:
            expires = sent + reply.TTL  # The TTL is 0 if the lease is gone.
            time.sleep(reply.TTL / 5)


def watch(client: etcd3.Etcd3Client, prefix: str, revision: int) -> Iterator[etcd3.events.Event]:
    """Yields every event under `prefix` from `revision` on, and resumes after a lost connection.

    etcd3's own watch ends when its connection does. If this function raises RevisionCompactedError, list the
    keys again, and watch from the list's revision plus one.
    """
    while True:
        try:
            events, cancel = client.watch_prefix(prefix, start_revision=revision)
            try:
                for event in events:
                    revision = event.mod_revision + 1
                    yield event
            except GeneratorExit:
                # Cancel the watch only when the caller stops iterating, never after an error. Watch ids start
                # again on a new connection, so the old id could cancel a different watch.
                cancel()
                raise
        except RevisionCompactedError:
            raise
        except (Etcd3Exception, grpc.RpcError):
            time.sleep(RETRY_SECONDS)
