"""etcd clients that connect with a published secret, and the check that their writes were kept."""

import itertools
import threading
import time
import uuid
from dataclasses import dataclass

import grpc

from etcd_agent.runtime.etcd.api import pb, stubs
from etcd_agent.runtime.names import CLIENT_PORT

SECONDS_PER_WRITE = 0.06
OPTIONS = [
    ("grpc.max_receive_message_length", -1),
    ("grpc.use_local_subchannel_pool", 1),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 100),
]


class Client:
    """A gRPC connection to etcd. `name` is the host name to expect in the server's certificate."""

    def __init__(self, secret, address, port=CLIENT_PORT, name=None):
        options = [*OPTIONS, ("grpc.ssl_target_name_override", name)] if name else OPTIONS
        pems = (secret[part].encode() if part in secret else None for part in ("ca", "key", "cert"))
        self.channel = grpc.secure_channel(
            f"ipv4:{address}:{port}", grpc.ssl_channel_credentials(*pems), options
        )
        self.kv, self.leases = stubs.KVStub(self.channel), stubs.LeaseStub(self.channel)
        self.watch, self.maintenance = stubs.WatchStub(self.channel), stubs.MaintenanceStub(self.channel)
        self.cluster = stubs.ClusterStub(self.channel)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.channel.close()

    def put(self, key, value, timeout=20, **options):
        return self.kv.Put(pb.PutRequest(key=key, value=value, **options), timeout=timeout).header

    def items(self, prefix=b"", revision=0):
        end = prefix[:-1] + bytes([prefix[-1] + 1]) if prefix else b"\0"
        request = pb.RangeRequest(key=prefix or b"\0", range_end=end, revision=revision)
        return list(self.kv.Range(request, timeout=30).kvs)

    def put_all(self, keys, value=b""):
        keys = iter(keys)
        while batch := list(itertools.islice(keys, 128)):
            puts = [pb.RequestOp(request_put=pb.PutRequest(key=key, value=value)) for key in batch]
            self.kv.Txn(pb.TxnRequest(success=puts), timeout=60)

    def delete(self, prefix):
        self.kv.DeleteRange(pb.DeleteRangeRequest(key=prefix, range_end=prefix + b"\xff"), timeout=60)

    def grant(self, ttl):
        return self.leases.LeaseGrant(pb.LeaseGrantRequest(TTL=ttl), timeout=20).ID

    def ttl(self, lease):
        return self.leases.LeaseTimeToLive(pb.LeaseTimeToLiveRequest(ID=lease), timeout=20).grantedTTL

    def read(self, prefix=b""):
        return {item.key: item.value for item in self.items(prefix)}

    def status(self):
        return self.maintenance.Status(pb.StatusRequest(), timeout=5)


@dataclass(frozen=True)
class Write:
    """An acknowledged write. `sent` and `acknowledged` are `time.monotonic()` values."""

    key: bytes
    sent: float
    acknowledged: float
    revision: int
    cluster: int


class Writers:
    """Keeps writing new keys under `w/` in the background, and lists the acknowledged ones in `writes`.

    One thread writes to each member that `addresses()` returns. Each thread waits `pause` seconds between its
    writes. By default, all threads together write about once per SECONDS_PER_WRITE. `patience` is the
    time-out of one write, in seconds.
    """

    def __init__(self, secret, addresses, pause=None, patience=1.0):
        self._secret, self._addresses = secret, addresses
        self._pause, self._patience = pause, patience
        self.writes = []
        self._threads = {}
        self._stopped = threading.Event()
        self._spawner = threading.Thread(target=self._spawn, daemon=True)
        self._spawner.start()

    def stop(self):
        self._stopped.set()
        self._spawner.join()
        for thread in self._threads.values():
            thread.join()

    def forget(self, lost):
        """Drops writes whose loss has been accepted, so that the next check does not report them again."""
        for write in lost:
            self.writes.remove(write)

    def since(self, moment):
        return [write for write in list(self.writes) if write.sent > moment]

    def _spawn(self):
        while not self._stopped.wait(0.05):
            for address in self._addresses():
                if address not in self._threads or not self._threads[address].is_alive():
                    self._threads[address] = threading.Thread(target=self._write, args=[address], daemon=True)
                    self._threads[address].start()

    def _write(self, address):
        prefix = f"w/{uuid.uuid4().hex[:8]}/"
        with Client(self._secret(), address) as client:
            failures = 0
            for number in itertools.count():
                shared = SECONDS_PER_WRITE * len(self._addresses())
                pause = shared if self._pause is None else self._pause
                # After too many failures the thread ends. `_spawn` then starts another, which reads the
                # secret again, as a real client would.
                if self._stopped.wait(pause) or address not in self._addresses() or failures > 30:
                    return
                key, sent = f"{prefix}{number}".encode(), time.monotonic()
                try:
                    header = client.put(key, key, self._patience)
                except grpc.RpcError:
                    failures += 1
                else:
                    self.writes.append(Write(key, sent, time.monotonic(), header.revision, header.cluster_id))


def discarded(history, write):
    """Returns whether a later generation in the record's history admits that it may lack the write.

    That is so for any restore, and for a lossy recovery that continues from a point before the write.
    """
    number = max(each.number for each in history if each.start <= write.revision)
    return any(
        each.reason == "restore"
        or (each.lossy and (each.continues.generation, each.continues.revision) < (number, write.revision))
        for each in history
        if each.number > number
    )


def check(writes, stored, history, may_lose=lambda write: False):
    """Asserts that the cluster kept its guarantees for these writes, and returns the writes that were lost.

    `stored` holds the keys that etcd has now, and `history` is the record's list of generations. A write may
    be lost only if `may_lose(write)` allows it and the history admits the loss. Also, revisions must never go
    back, two clusters must never accept writes at once, and a cluster may lose only its last writes.
    """
    assert writes, "nothing was written"
    lost = [write for write in writes if stored.get(write.key) != write.key]
    unexcused = [write for write in lost if not (discarded(history, write) and may_lose(write))]
    assert not unexcused, f"{len(unexcused)} acknowledged writes are lost, such as {unexcused[0]}"

    events = sorted(
        [(write.sent, False, write) for write in writes]
        + [(write.acknowledged, True, write) for write in writes],
        key=lambda event: event[:2],
    )
    highest, clusters = 0, []
    for _, acknowledged, write in events:
        if acknowledged:
            highest = max(highest, write.revision)
            clusters += [] if write.cluster in clusters else [write.cluster]
        else:
            assert write.cluster not in clusters[:-1], f"two clusters took writes: {write}"
            assert write.revision > highest, f"the revision went back from {highest}: {write}"

    for cluster in clusters:
        kept = [write.revision for write in writes if write.cluster == cluster and write.key in stored]
        holes = [
            write for write in lost if write.cluster == cluster and write.revision < max(kept, default=0)
        ]
        assert not holes, f"a later write outlived {holes[0]}"
    return lost
