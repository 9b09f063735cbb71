"""Reads and edits etcd's data in a bbolt file: a snapshot, or the database of a stopped member.

The `key` bucket maps each change's revision to the same `KeyValue` that a watch reports. So appending the
change log's events to that bucket restores every key with its original version and revisions. No etcd runs
meanwhile, so no lease can expire.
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

# The database file's path inside a member's data folder.
DATABASE = "member/snap/db"
KEYS, LEASES, META, AUTH, ALARMS = b"key", b"lease", b"meta", b"auth", b"alarm"
USERS, ROLES, CLUSTER = b"authUsers", b"authRoles", b"cluster"
SCHEDULED_COMPACTION, FINISHED_COMPACTION = b"scheduledCompactRev", b"finishedCompactRev"
# A key in the `key` bucket: the revision, an underscore, and the change's position within that revision.
REVISION = struct.Struct(">qcq")
# etcd appends this byte to that key if the change is a deletion.
TOMBSTONE = b"t"


class Database:
    def __init__(self, path: Path, *, writable: bool = False) -> None:
        self._bolt = Bolt(path, writable=writable)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._bolt.close()

    @property
    def revision(self) -> int:
        """Returns the revision that etcd would report if it started on this database."""
        return max(1, self.compacted, int.from_bytes((self._bolt.last_key(KEYS) or b"")[:8]))

    @property
    def compacted(self) -> int:
        meta = dict(self._bolt.items(META))
        return max(
            int.from_bytes(meta.get(key, b"")[:8]) for key in (SCHEDULED_COMPACTION, FINISHED_COMPACTION)
        )

    @property
    def auth_version(self) -> int:
        """Returns the number that `Etcd.auth_version` would return for this data."""
        auth = dict(self._bolt.items(AUTH))
        return 2 * int.from_bytes(auth.get(b"authRevision", b"")) + int(self.auth_enabled)

    @property
    def auth_enabled(self) -> bool:
        return dict(self._bolt.items(AUTH)).get(b"authEnabled") == b"\1"

    @property
    def minor_release(self) -> tuple[int, int] | None:
        """Returns the latest minor release of etcd that is recorded in the data, such as (3, 6).

        Every etcd stores a cluster version, and from 3.6 on also a storage version. The two can differ,
        because etcd 3.5 overwrites the cluster version but leaves the storage version as it is.
        """
        stored_versions = (
            dict(self._bolt.items(CLUSTER)).get(b"clusterVersion", b""),
            dict(self._bolt.items(META)).get(b"storageVersion", b""),
        )
        matches = (re.match(rb"(\d+)\.(\d+)\.", version) for version in stored_versions)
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
        """Returns whether the database holds a CORRUPT alarm for any member."""
        return any(pb.AlarmMember.FromString(key).alarm == pb.CORRUPT for key, _ in self._bolt.items(ALARMS))

    def has_role(self, name: str) -> bool:
        return any(key == name.encode() for key, _ in self._bolt.items(ROLES))

    def take_users(self, other: Self) -> None:
        """Replaces the users, the roles and whether authentication is on with those of `other`."""
        for bucket in (AUTH, USERS, ROLES):
            self._bolt.replace(bucket, dict(other._bolt.items(bucket)))

    def leases(self) -> dict[int, int]:
        """Returns the granted TTL in seconds of every lease, by lease id."""
        try:
            leases = (pb.StoredLease.FromString(value) for _, value in self._bolt.items(LEASES))
            return {lease.ID: lease.TTL for lease in leases}
        except DecodeError as error:
            raise Corrupt("one of its leases is damaged") from error

    def events(self, first: int = 0) -> Iterator[pb.Event]:
        """Yields the stored changes from revision `first` on, as a watch would report them."""
        for key, value in self._bolt.items(KEYS, _key(first)):
            if len(key) != REVISION.size and len(key.removesuffix(TOMBSTONE)) != REVISION.size:
                raise Corrupt("one of its revisions is damaged")
            event = pb.Event()
            revision = int.from_bytes(key[:8])
            try:
                event.kv.ParseFromString(value)
            except DecodeError as error:
                raise Corrupt(f"its revision {revision} is damaged") from error
            if len(key) > REVISION.size:  # The key ends in TOMBSTONE.
                event.type, event.kv.mod_revision = pb.Event.DELETE, revision
            elif value and event.kv.mod_revision != revision:
                raise Corrupt(f"its revision {revision} is damaged")
            if value:  # An entry without a value is a placeholder that `bump` wrote, not a change.
                yield event

    def check(self) -> None:
        """Reads every page, key and lease, and raises Corrupt if any is malformed.

        Data pages have no checksums, so an altered value goes unnoticed.
        """
        if not {KEYS, META} <= self._bolt.buckets.keys():
            raise Corrupt("it is not an etcd database")
        self._bolt.check()
        self.leases()
        for _ in self.events():
            pass

    def append(self, events: Iterable[pb.Event]) -> None:
        """Adds the events to the history. They must be in order, and follow the database's last revision."""
        self._bolt.append(KEYS, _stored(events))

    def copy_with(self, target: Path, keys: Iterable[pb.KeyValue], leases: Mapping[int, int]) -> None:
        """Writes a copy of this database to `target`, with the given keys and leases and no history.

        The copy keeps everything else, such as users and etcd's version. `keys` must be sorted by
        `mod_revision`. Each key keeps its `create_revision`, `mod_revision` and `version`.
        """
        self._bolt.create_empty(target)
        with Database(target, writable=True) as copy:
            for bucket in self._bolt.buckets.keys() - {KEYS, LEASES}:
                copy._bolt.replace(bucket, dict(self._bolt.items(bucket)))
            copy.append(pb.Event(kv=kv) for kv in keys)
            copy.bump(max(self.revision, copy.revision) + 1)
            copy.commit(granted=leases)

    def bump(self, revision: int) -> None:
        """Advances the database to a later revision, and marks all history before it as compacted.

        `etcdutl snapshot restore --bump-revision --mark-compacted` has the same effect.
        """
        self._bolt.append(KEYS, [(_key(revision), b"")])
        self._bolt.replace(META, dict(self._bolt.items(META)) | {SCHEDULED_COMPACTION: _key(revision)})

    def commit(self, granted: Mapping[int, int]) -> None:
        """Adds the `granted` leases (TTL by id), clears etcd's alarms, and makes all changes take effect.

        Every lease starts again with its full TTL, because a backup does not know when it was last renewed.
        """
        leases = {
            id.to_bytes(8, signed=True): pb.StoredLease(ID=id, TTL=ttl).SerializeToString()
            for id, ttl in {**self.leases(), **granted}.items()
        }
        self._bolt.replace(LEASES, leases)
        self._bolt.replace(ALARMS, {})  # Alarms name members of the cluster that the data came from.
        self._bolt.commit()


def _key(revision: int, place: int = 0) -> bytes:
    return REVISION.pack(revision, b"_", place)


def _stored(events: Iterable[pb.Event]) -> Iterator[Item]:
    revision = place = 0
    for event in events:
        kv = event.kv
        place = place + 1 if kv.mod_revision == revision else 0
        revision = kv.mod_revision
        if event.type == pb.Event.DELETE:
            yield _key(revision, place) + TOMBSTONE, pb.KeyValue(key=kv.key).SerializeToString()
        else:
            yield _key(revision, place), kv.SerializeToString()
