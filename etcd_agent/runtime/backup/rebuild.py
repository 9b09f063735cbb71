"""Turns a snapshot and the change log into one database file, with no etcd running."""

import contextlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from etcd_agent.runtime.backup import changelog, plan, snapshot
from etcd_agent.runtime.backup.plan import Plan, Step
from etcd_agent.runtime.errors import AgentError, Corrupt
from etcd_agent.runtime.etcd.api import pb
from etcd_agent.runtime.etcd.storage.database import Database
from etcd_agent.runtime.vault.bucket import Vault
from etcd_agent.runtime.vault.catalog import GENERATION_ID, Segment, Snapshot, require_id
from etcd_agent.runtime.vault.objects import Missing
from etcd_agent.runtime.vault.record import Point, Record

Damage = dict[str, str]
"""The reason why each unusable backup cannot be used, by S3 key."""


class Damaged(AgentError):
    """The backup with this S3 key is corrupt or missing."""

    def __init__(self, key: str, cause: str) -> None:
        super().__init__(f"{key}: {cause}")
        self.key, self.cause = key, cause


@contextlib.contextmanager
def blaming(key: str) -> Iterator[None]:
    """Turns Corrupt and Missing into Damaged, which names `key` as the unusable backup.

    Other errors pass through, because a full disk or a time-out is no reason to reject a backup.
    """
    try:
        yield
    except Corrupt as error:
        raise Damaged(key, str(error)) from error
    except Missing as error:
        raise Damaged(key, "it is missing") from error


class Rebuild:
    """Downloads backups into a folder, and rebuilds a database from them.

    The caller deletes the folder. Backups that turn out to be damaged are added to the caller's `damage`.
    """

    def __init__(self, vault: Vault, record: Record, folder: Path, damage: Damage) -> None:
        self._vault, self._record, self._folder, self._damage = vault, record, folder, damage
        self.path = folder / "rebuilt.db"
        """The database that `build` produces. Unlike a snapshot, it does not end in a checksum."""
        self._loaded_snapshot: Snapshot | None = None
        """The snapshot that `path` holds unmodified, which need not be downloaded again."""

    def build(self, target: Point, *, check_pages: bool = False) -> Plan:
        """Rebuilds the database as near to the target as the undamaged backups allow, and returns the plan.

        Whenever a backup turns out to be damaged, the method plans again without that backup.
        """
        while True:
            chosen = plan.choose(self._vault, self._record, target, self._damage.keys())
            try:
                self.fetch_snapshot(chosen.snapshot, check_pages=check_pages)
                self.fetch_segments(step.segment.key for step in chosen.steps)
                self.replay(chosen)
            except Damaged as error:
                self._damage[error.key] = error.cause
            else:
                return chosen

    def fetch_snapshot(self, wanted: Snapshot, *, check_pages: bool) -> None:
        if self._loaded_snapshot == wanted:
            return
        self._loaded_snapshot = None
        self.path.unlink(missing_ok=True)
        with blaming(wanted.key):
            stored_id = self._vault.head(wanted.key).metadata.get(GENERATION_ID)
            require_id(stored_id, self._record.find(wanted.generation))
            self._vault.download(wanted.key, self.path)
            snapshot.verify(self.path)
            with Database(self.path) as database:
                if database.revision != wanted.revision:
                    raise Corrupt(f"it holds revision {database.revision}")
                if check_pages:
                    database.check()
        self._loaded_snapshot = wanted

    def fetch_segments(self, keys: Iterable[str]) -> None:
        """Downloads the segments that the folder lacks. A missing segment raises later, in `header`."""
        self._vault.download_many({key: self.local(key) for key in keys if not self.local(key).exists()})

    def local(self, key: str) -> Path:
        """Returns the path to which the segment with this S3 key is downloaded."""
        return self._folder / key.replace("/", "_")

    def header(self, segment: Segment) -> changelog.Header:
        if not self.local(segment.key).exists():
            raise Missing(segment.key)
        header = changelog.header(self.local(segment.key))
        require_id(header.generation_id, self._record.find(segment.generation))
        return header

    def replay(self, chosen: Plan) -> None:
        """Appends the plan's segments to the downloaded snapshot.

        If a segment is damaged, nothing is committed, so the file can be used again for another plan.
        """
        leased: dict[bytes, tuple[int, int]] = {}
        with blaming(chosen.snapshot.key), Database(self.path, writable=True) as database:
            for generation in self._record.history:
                steps = [step for step in chosen.steps if step.segment.generation == generation.number]
                after_snapshot = chosen.snapshot.generation < generation.number <= chosen.reaches.generation
                if after_snapshot and (steps or generation.number == chosen.reaches.generation):
                    # Repeat the jump in revisions with which this generation began.
                    database.bump(generation.start)
                if steps:
                    database.append(self._events(steps, leased))
            if database.revision != chosen.reaches.revision:
                raise AgentError(f"the rebuild ended at {database.revision}, not {chosen.reaches.revision}")
            self._loaded_snapshot = None
            database.commit(granted=dict(leased.values()))

    def _events(self, steps: Sequence[Step], leased: dict[bytes, tuple[int, int]]) -> Iterator[pb.Event]:
        """Yields the events to replay, and keeps each leased key's lease id and TTL in `leased`.

        A key leaves `leased` when it is deleted or loses its lease, so that `replay` adds only the leases
        that still hold keys.
        """
        for segment, revisions in steps:
            with blaming(segment.key):
                ttls = self.header(segment).leases
                for event in changelog.events(self.local(segment.key), segment):
                    kv = event.kv
                    if kv.mod_revision not in revisions:
                        continue
                    if not kv.lease:
                        leased.pop(kv.key, None)
                    elif kv.lease in ttls:
                        leased[kv.key] = kv.lease, ttls[kv.lease]
                    else:
                        raise Corrupt("it lacks a lease's TTL")
                    yield event
