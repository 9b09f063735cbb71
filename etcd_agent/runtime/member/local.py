"""This member: its disk, and the etcd that runs on it."""

import contextlib
import os
import shutil
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Literal
from urllib.parse import urlsplit

from etcd_agent.runtime.config import AgentConfig
from etcd_agent.runtime.errors import AgentError
from etcd_agent.runtime.etcd import flags, versions
from etcd_agent.runtime.etcd.client import Etcd, Member
from etcd_agent.runtime.etcd.process import Process, go_settings
from etcd_agent.runtime.etcd.storage.database import DATABASE
from etcd_agent.runtime.files import replace
from etcd_agent.runtime.roster.interface import Identity
from etcd_agent.runtime.tls import revocation
from etcd_agent.runtime.tls.certificates import LOOPBACK, TlsFiles
from etcd_agent.runtime.vault.record import Entry, Record, StoredModel

# The most disk space that a member sets aside: 64 MiB for one file of etcd's write-ahead log, and 64 MiB
# for the database to grow.
RESERVE_BYTES = 128 << 20


class DiskState(StoredModel):
    """The file that marks the disk as holding a member's data. It lets etcd restart without reaching AWS."""

    format: Literal[1] = 1
    generation: int
    initial_cluster: str
    voted: bool = False
    """Whether etcd has served as a voter on this data."""
    retired: bool = False
    """Whether etcd has stopped for good, and the data is waiting to be uploaded."""
    voters: tuple[str, ...] = ()
    """The voters' addresses at retirement. Empty if this member's database may lack an acknowledged write."""


class LocalMember:
    """This member's data directory and etcd process.

    Only the loop's thread changes the fields. Another thread must read `disk` or `process` into a variable
    before using it, because the loop can replace either at any moment.
    """

    def __init__(self, config: AgentConfig, me: Identity, files: TlsFiles) -> None:
        self.config, self.me, self.files = config, me, files
        self.version = versions.installed()
        self.started_at = time.time()
        self.peer_url = flags.url(me.address, config.peer_port)
        # The folder is named after the member. A Kubernetes node that registers again gets a new member
        # name, so it neither uses nor deletes its earlier data.
        self._home = config.data_dir / "members" / me.name
        self._home.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.data = self._home / "data"
        self._marker = self._home / "tenure.json"
        self.disk = (
            DiskState.model_validate_json(self._marker.read_bytes()) if self._marker.exists() else None
        )
        self._per_thread = threading.local()
        self.crashes = self.failures = 0
        self.client_port_closed = False
        self.process: Process | None = None
        self.crl_number = revocation.number(files.crl)
        self.outdated_at: float | None = None
        """The monotonic time of the first revocation since etcd started, or None if there has been none.

        Revoked clients keep their open connections until etcd restarts.
        """
        self._reserve = self._home / "reserve"
        self.scratch = self._home / "scratch"
        shutil.rmtree(self.scratch, ignore_errors=True)
        self.scratch.mkdir()

    @property
    def running(self) -> bool:
        return self.process is not None and self.process.running

    @property
    def database(self) -> Path:
        return self.data / DATABASE

    @property
    def defragmenting(self) -> bool:
        return any(self.database.parent.glob("db.tmp*"))

    @property
    def v2_keys(self) -> Path:
        """The file that holds the v2 keys from the member's retirement until they are uploaded."""
        return self.data / "v2.json.gz"

    def entry(self) -> Entry:
        me = self.me
        return Entry(
            name=me.name,
            ref=me.ref,
            zone=me.zone,
            version=self.version,
            entered_at=time.time(),
            declaration=self.config.declaration,
            enforces_access=bool(self.config.access),
            crl_number=self.crl_number,
            retention_seconds=self.config.retention_seconds,
        )

    def apply_revocations(self, record: Record) -> None:
        """Updates etcd's revocation list from the record. etcd applies the list to new connections only."""
        if record.crl_number > self.crl_number:
            revocation.write(self.files.crl, record.crl_number, record.revoked)
            self.crl_number = record.crl_number
            if self.running:
                self.outdated_at = self.outdated_at or time.monotonic()

    def initial_members(self) -> tuple[Member, ...]:
        """Returns the member list from when this member joined, or nothing once it has become a voter.

        This list stands in for etcd's own, which is empty if etcd restarts before it has any data.
        """
        disk = self.disk
        if disk is None or disk.voted:
            return ()
        urls = [member.rpartition("=")[2] for member in disk.initial_cluster.split(",")]
        return tuple(Member(0, str(urlsplit(url).hostname), learner=url == self.peer_url) for url in urls)

    def connect(self, address: str | None = None) -> Etcd:
        """Returns a new connection to the member at `address`, or by default to the local etcd."""
        return Etcd(self.files, address or self.me.address, self.config.client_port, self.config.peer_port)

    @contextlib.contextmanager
    def connection(self) -> Iterator[Etcd]:
        """Yields the calling thread's connection to the local etcd, which is reused until an error occurs.

        A TLS handshake for every use would take CPU time from etcd.
        """
        etcd = vars(self._per_thread).pop("etcd", None) or self.connect()
        try:
            yield etcd
        except BaseException:
            etcd.close()
            raise
        self._per_thread.etcd = etcd

    def save_disk_state(self, disk: DiskState) -> None:
        replace(self._marker, disk.model_dump_json().encode())
        self.disk = disk

    def keep_reserve(self) -> None:
        """Sets disk space aside in a file, taking at most a quarter of the free space.

        If the disk fills up, deleting the file lets etcd apply its log and lets the agent save the database.
        """
        with contextlib.suppress(OSError), self._reserve.open("ab") as file:
            size = min(RESERVE_BYTES, (shutil.disk_usage(self._home).free + file.tell()) // 4)
            if file.tell() < size:
                os.posix_fallocate(file.fileno(), 0, size)

    def free_reserve(self) -> None:
        self._reserve.unlink(missing_ok=True)

    def require_generation(self, generation: int) -> None:
        """Raises AgentError unless this member's data belongs to `generation`.

        A duty calls this after reading from etcd and before uploading, so that it never stores one
        generation's data under another's number.
        """
        disk = self.disk
        if disk is None or disk.generation != generation:
            raise AgentError(f"this member has left generation {generation}")

    def start(self) -> None:
        """Starts etcd on this member's data, after killing any etcd that is still running."""
        assert self.disk
        config, me = self.config, self.me
        if self.process:
            self.process.kill()
        etcd_flags = flags.base_flags(self.files, me.name, self.data, self.peer_url, v2=config.v2)
        etcd_flags |= flags.serving_flags(config, me.address, self.version)
        etcd_flags |= flags.client_flags(self.files, self.disk.generation, self.crl_number)
        # With "new" instead of "existing", an etcd without data would start an empty cluster. An etcd that
        # has data ignores both flags.
        etcd_flags |= {"initial-cluster": self.disk.initial_cluster, "initial-cluster-state": "existing"}
        if self.client_port_closed:
            etcd_flags["listen-client-urls"] = flags.url(LOOPBACK, 0)
        self.process = Process(etcd_flags, go_settings(config.cpu_units, config.memory_bytes))
        self.outdated_at = None

    def stop(self) -> bool:
        """Stops etcd. Returns whether it was running and closed its database cleanly."""
        return self.process is not None and self.process.running and self.process.stop()

    def discard(self) -> None:
        """Kills etcd and deletes its data."""
        if self.process:
            self.process.kill()
        self._marker.unlink(missing_ok=True)
        self.disk = None
        self.client_port_closed = False
        self.crashes = self.failures = 0
        if self.data.exists():
            shutil.rmtree(self.data)
