"""etcd's buckets in a bbolt file: a snapshot, or the database of a member that has stopped.

The `key` bucket maps each change's revision to the very `KeyValue` that a watch reports. So storing the
log's events there gives every key its own version and revisions, with no etcd running to expire a lease.
"""

import re
import struct
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Self

from google.protobuf.message import DecodeError

from etcd_agent.runtime.errors import Corrupt
from etcd_agent.runtime.etcd.api import pb
from etcd_agent.runtime.etcd.storage.bolt import Bolt, Item

# Where it is in a member's data folder.
DATABASE = "member/snap/db"
KEYS, LEASES, META, AUTH, ALARMS = b"key", b"lease", b"meta", b"auth", b"alarm"
USERS, ROLES, CLUSTER = b"authUsers", b"authRoles", b"cluster"
SCHEDULED_COMPACTION, FINISHED_COMPACTION = b"scheduledCompactRev", b"finishedCompactRev"
# The revision, an underscore, and the change's place in that revision. A deletion's key ends in the mark.
REVISION, TOMBSTONE = struct.Struct(">qcq"), b"t"


class Database:
    def __init__(self, path: Path, *, writable: bool = False) -> None:
        self._bolt = Bolt(path, writable=writable)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._bolt.close()

    @property
    def revision(self) -> int:
        """The one that etcd would start at."""
        return max(1, self.compacted, int.from_bytes((self._bolt.last_key(KEYS) or b"")[:8]))

    @property
    def compacted(self) -> int:
        meta = dict(self._bolt.items(META))
        return max(
            int.from_bytes(meta.get(key, b"")[:8]) for key in (SCHEDULED_COMPACTION, FINISHED_COMPACTION)
        )

    @property
    def auth_version(self) -> int:
        """As `Etcd.auth_version` counts it."""
        auth = dict(self._bolt.items(AUTH))
        return 2 * int.from_bytes(auth.get(b"authRevision", b"")) + self.auth_enabled

    @property
    def auth_enabled(self) -> bool:
        return dict(self._bolt.items(AUTH)).get(b"authEnabled") == b"\1"

    @property
    def minor_release(self) -> tuple[int, int] | None:
        """The latest minor release of etcd that has left its mark on the data, such as (3, 6).

        Every release stores the cluster's version, and from 3.6 on also the storage's. etcd 3.5 overwrites
        the first and keeps the second, so they can differ.
        """
        marks = (
            dict(self._bolt.items(CLUSTER)).get(b"clusterVersion", b""),
            dict(self._bolt.items(META)).get(b"storageVersion", b""),
        )
        matches = (re.match(rb"(\d+)\.(\d+)\.", mark) for mark in marks)
        return max(((int(match[1]), int(match[2])) for match in matches if match), default=None)

    def bytes_in_use(self) -> int:
        return self._bolt.bytes_in_use()

    def users_with_roles(self) -> set[str]:
        try:
            return {
                name.decode(errors="replace")
                for name, user in self._bolt.items(USERS)
                if pb.StoredUser.FromString(user).roles
            }
        except DecodeError as error:
            raise Corrupt("one of its users is damaged") from error

    @property
    def corruption_reported(self) -> bool:
        """Whether etcd's CORRUPT alarm was raised, for any member."""
        return any(pb.AlarmMember.FromString(key).alarm == pb.CORRUPT for key, _ in self._bolt.items(ALARMS))

    def has_role(self, name: str) -> bool:
        return any(key == name.encode() for key, _ in self._bolt.items(ROLES))

    def take_users(self, other: Self) -> None:
        """With their roles, and whether authentication is on."""
        for bucket in (AUTH, USERS, ROLES):
            self._bolt.replace(bucket, dict(other._bolt.items(bucket)))

    def leases(self) -> dict[int, int]:
        """Each one's granted TTL."""
        try:
            leases = (pb.StoredLease.FromString(value) for _, value in self._bolt.items(LEASES))
            return {lease.ID: lease.TTL for lease in leases}
        except DecodeError as error:
            raise Corrupt("one of its leases is damaged") from error

    def events(self, first: int = 0) -> Iterator[pb.Event]:
        """Its history, as a watch would report it."""
        for key, value in self._bolt.items(KEYS, _key(first)):
            if len(key.removesuffix(TOMBSTONE)) != REVISION.size != len(key):
                raise Corrupt("one of its revisions is damaged")
            event, revision = pb.Event(), int.from_bytes(key[:8])
            try:
                event.kv.ParseFromString(value)
            except DecodeError as error:
                raise Corrupt(f"its revision {revision} is damaged") from error
            if len(key) > REVISION.size:
                event.type, event.kv.mod_revision = pb.Event.DELETE, revision
            elif value and event.kv.mod_revision != revision:
                raise Corrupt(f"its revision {revision} is damaged")
            if value:  # Otherwise it marks a bump.
                yield event

    def check(self) -> None:
        """Reads every page, key and lease. The format has no checksums, so a changed value goes unseen."""
        if not {KEYS, META} <= self._bolt.buckets.keys():
            raise Corrupt("it is not an etcd database")
        self._bolt.check()
        self.leases()
        for _ in self.events():
            pass

    def append(self, events: Iterable[pb.Event]) -> None:
        """They follow the last revision, in order."""
        self._bolt.append(KEYS, _stored(events))

    def copy_with(self, target: Path, keys: Iterable[pb.KeyValue], leases: Mapping[int, int]) -> None:
        """Writes a database with this one's users and versions, those keys and leases, and no history.

        The keys come in the order of their `mod_revision`. Each keeps both revisions and its version.
        """
        self._bolt.create_empty(target)
        with Database(target, writable=True) as copy:
            for bucket in self._bolt.buckets.keys() - {KEYS, LEASES}:
                copy._bolt.replace(bucket, dict(self._bolt.items(bucket)))
            copy.append(pb.Event(kv=kv) for kv in keys)
            copy.bump(max(self.revision, copy.revision) + 1)
            copy.commit(granted=leases)

    def bump(self, revision: int) -> None:
        """Moves on to a later revision and marks it compacted, as `etcdutl snapshot restore` can."""
        self._bolt.append(KEYS, [(_key(revision), b"")])
        self._bolt.replace(META, dict(self._bolt.items(META)) | {SCHEDULED_COMPACTION: _key(revision)})

    def commit(self, granted: Mapping[int, int]) -> None:
        """Adds these leases. Every lease gets its full TTL, because no backup knows of the latest renewal."""
        leases = {
            id.to_bytes(8, signed=True): pb.StoredLease(ID=id, TTL=ttl).SerializeToString()
            for id, ttl in {**self.leases(), **granted}.items()
        }
        self._bolt.replace(LEASES, leases)
        self._bolt.replace(ALARMS, {})  # They name members of the cluster that took the snapshot.
        self._bolt.commit()


def _key(revision: int, place: int = 0) -> bytes:
    return REVISION.pack(revision, b"_", place)


def _stored(events: Iterable[pb.Event]) -> Iterator[Item]:
    revision = place = 0
    for event in events:
        kv = event.kv
        revision, place = kv.mod_revision, place + 1 if kv.mod_revision == revision else 0
        if event.type == pb.Event.DELETE:
            yield _key(revision, place) + TOMBSTONE, pb.KeyValue(key=kv.key).SerializeToString()
        else:
            yield _key(revision, place), kv.SerializeToString()
