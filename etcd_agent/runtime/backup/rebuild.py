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
"""The keys of the objects that cannot be used, and why."""


class Damaged(AgentError):
    def __init__(self, key: str, cause: str) -> None:
        super().__init__(f"{key}: {cause}")
        self.key, self.cause = key, cause


@contextlib.contextmanager
def blaming(key: str) -> Iterator[None]:
    """Only what is wrong with the object itself is blamed on it, never a full disk or a time-out."""
    try:
        yield
    except Corrupt as error:
        raise Damaged(key, str(error)) from error
    except Missing as error:
        raise Damaged(key, "it is missing") from error


class Rebuild:
    """Works in a folder that the caller deletes. Adds the objects that it finds damaged to `damage`."""

    def __init__(self, vault: Vault, record: Record, folder: Path, damage: Damage) -> None:
        self._vault, self._record, self._folder, self._damage = vault, record, folder, damage
        self.path = folder / "rebuilt.db"
        """Once built, a database with no checksum."""
        self._holds: Snapshot | None = None

    def build(self, target: Point, *, check_pages: bool = False) -> Plan:
        """Gets as near to the target as the sound objects allow."""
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
        if self._holds == wanted:
            return
        self._holds = None
        self.path.unlink(missing_ok=True)
        with blaming(wanted.key):
            found_id = self._vault.head(wanted.key).metadata.get(GENERATION_ID)
            require_id(found_id, self._record.find(wanted.generation))
            self._vault.download(wanted.key, self.path)
            snapshot.verify(self.path)
            with Database(self.path) as database:
                if database.revision != wanted.revision:
                    raise Corrupt(f"it holds revision {database.revision}")
                if check_pages:
                    database.check()
        self._holds = wanted

    def fetch_segments(self, keys: Iterable[str]) -> None:
        """A missing segment raises later, in `header`."""
        self._vault.download_many({key: self.local(key) for key in keys if not self.local(key).exists()})

    def local(self, key: str) -> Path:
        return self._folder / key.replace("/", "_")

    def header(self, segment: Segment) -> changelog.Header:
        if not self.local(segment.key).exists():
            raise Missing(segment.key)
        header = changelog.header(self.local(segment.key))
        require_id(header.generation_id, self._record.find(segment.generation))
        return header

    def replay(self, chosen: Plan) -> None:
        """If it fails, the file still holds the snapshot."""
        leased: dict[bytes, tuple[int, int]] = {}
        with blaming(chosen.snapshot.key), Database(self.path, writable=True) as database:
            for generation in self._record.history:
                steps = [step for step in chosen.steps if step.segment.generation == generation.number]
                later = chosen.snapshot.generation < generation.number <= chosen.reaches.generation
                if later and (steps or generation.number == chosen.reaches.generation):
                    database.bump(generation.start)
                if steps:
                    database.append(self._events(steps, leased))
            if database.revision != chosen.reaches.revision:
                raise AgentError(f"the rebuild ended at {database.revision}, not {chosen.reaches.revision}")
            self._holds = None
            database.commit(granted=dict(leased.values()))

    def _events(self, steps: Sequence[Step], leased: dict[bytes, tuple[int, int]]) -> Iterator[pb.Event]:
        """Keeps each key's lease and TTL in `leased`, so that only leases which hold keys are stored."""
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
