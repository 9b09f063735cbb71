"""Prepares a member's data folder, and can run a private etcd on it that no client can reach."""

import contextlib
import shutil
import socket
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import grpc

from etcd_agent.runtime.backup import snapshot
from etcd_agent.runtime.etcd.client import Etcd
from etcd_agent.runtime.etcd.flags import base_flags, url
from etcd_agent.runtime.etcd.process import Process
from etcd_agent.runtime.etcd.storage.database import DATABASE, Database
from etcd_agent.runtime.tls.certificates import LOOPBACK, TlsFiles

PRIVATE_FLAGS = {
    "listen-peer-urls": url(LOOPBACK, 0),
    # The private etcd has no peers, so short timers safely let it elect itself at once.
    "heartbeat-interval": 5,
    "election-timeout": 50,
    # Interrupted work is thrown away, so etcd need not fsync. The agent syncs the finished folder once.
    "unsafe-no-fsync": True,
    "quota-backend-bytes": -1,
    "enable-grpc-gateway": False,
}


@dataclass(frozen=True)
class Staging:
    """The data folder of a new one-member cluster, before the member's real etcd starts on it."""

    files: TlsFiles
    name: str
    data: Path
    peer_url: str
    token: str

    @property
    def _cluster(self) -> dict[str, str]:
        return {"initial-cluster": f"{self.name}={self.peer_url}", "initial-cluster-token": self.token}

    def unpack(self, path: Path) -> None:
        """Creates the data folder from the database at `path`. The caller must have verified the checksum."""
        flags = self._cluster | {
            "name": self.name,
            "data-dir": str(self.data),
            "initial-advertise-peer-urls": self.peer_url,
        }
        options = (f"--{flag}={value}" for flag, value in flags.items())
        snapshot.etcdutl("snapshot", "restore", str(path), "--skip-hash-check", *options)

    def try_out(self, path: Path) -> None:
        """Starts etcd on the database at `path` as a trial, and raises ToolFailed if etcd rejects the data.

        etcd runs on a copy that is then deleted, so leases that expire meanwhile do not change the database.
        """
        self.unpack(path)
        with self.running():
            pass
        shutil.rmtree(self.data)

    @contextlib.contextmanager
    def editing_users(self, path: Path) -> Iterator[Etcd]:
        """Yields a private etcd for editing the users and roles of the database at `path`. Saves the edits.

        That etcd gets none of the database's keys or leases, so no lease can expire during the edit.
        """
        with self.running():  # A first start creates an empty database to copy the users into.
            pass
        _copy_users(path, self.data / DATABASE)
        with self.running() as etcd:
            yield etcd
        _copy_users(self.data / DATABASE, path)
        shutil.rmtree(self.data)

    @contextlib.contextmanager
    def running(self) -> Iterator[Etcd]:
        """Runs a private etcd on the data folder, at a free loopback port, and yields a connection to it."""
        with socket.create_server((LOOPBACK, 0)) as free:
            port = free.getsockname()[1]
        flags = base_flags(self.files, self.name, self.data, self.peer_url, v2=False)
        flags |= dict.fromkeys(("listen-client-urls", "advertise-client-urls"), url(LOOPBACK, port))
        process = Process(flags | self._cluster | PRIVATE_FLAGS)
        try:
            with Etcd(self.files, LOOPBACK, port) as etcd:
                _await_leader(etcd, process)
                yield etcd
            if not process.stop():
                raise OSError("the private etcd did not stop")
        finally:
            process.kill()


def _copy_users(source: Path, target: Path) -> None:
    with Database(source) as original, Database(target, writable=True) as database:
        database.take_users(original)
        database.commit(granted={})


def _await_leader(etcd: Etcd, process: Process) -> None:
    while process.running:
        with contextlib.suppress(grpc.RpcError):
            if etcd.status().leader:
                return
        time.sleep(0.01)
    raise snapshot.ToolFailed("etcd would not start on this data", process.status)
