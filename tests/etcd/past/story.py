"""Writes a vault as the agents would, with no etcd, so that a test can choose every revision and time."""

import time
import uuid
from pathlib import Path

from etcd_agent.runtime.backup import changelog, snapshot, v2
from etcd_agent.runtime.etcd.api import pb
from etcd_agent.runtime.etcd.storage.database import Database
from etcd_agent.runtime.vault.catalog import Segment, Snapshot, V2Dump
from etcd_agent.runtime.vault.record import Generation, Point, Record
from etcd_agent.runtime.vault.status import STATUS_KEY, Status

RELEASED = Path(__file__).parents[1] / "formats/1/vault"
EMPTY = min(RELEASED.glob("snapshots/*/*.db"))
START = 1_577_836_800


def at(seconds):
    """Returns the timestamp for a time in a story, which is given in seconds since 2020-01-01T00:00:00Z."""
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(START + seconds))


def _ms(seconds):
    return round((START + seconds) * 1000)


class Story:
    """A cluster's made-up past. Each `seconds` argument is the time of the step, counted from START."""

    def __init__(self, vault, folder):
        self.vault, self._folder = vault, folder
        self._history, self._events, self.revision = [], [], 1
        self._begin(0, "first start")
        self.first_snapshot = self.snapshot(0)

    def write(self, keys, lease=0):
        """Applies the keys as one new revision, not yet backed up, and returns it. None deletes a key."""
        self.revision += 1
        for key, value in keys.items():
            event = pb.Event(kv=pb.KeyValue(key=key, mod_revision=self.revision))
            if value is None:
                event.type = pb.Event.DELETE
            else:
                event.kv.MergeFrom(
                    pb.KeyValue(value=value, create_revision=self.revision, version=1, lease=lease)
                )
            self._events.append(event)
        return self.revision

    def ship(self, seconds, first, last):
        """Stores the revisions from `first` to `last` as one segment of the change log, and returns it."""
        events = [each for each in self._events if first <= each.kv.mod_revision <= last]
        (draft,) = changelog.drafts(events, first)
        header = changelog.Header(leases=dict.fromkeys(draft.leases, 5))
        segment = Segment(len(self._history), last, first, _ms(seconds))
        self.vault.put(segment.key, draft.encode(header))
        return segment

    def log(self, seconds, keys, **options):
        """Applies the keys as one new revision, and stores that revision as a segment, which it returns."""
        revision = self.write(keys, **options)
        return self.ship(seconds, revision, revision)

    def snapshot(self, seconds):
        (path := self._folder / uuid.uuid4().hex).write_bytes(EMPTY.read_bytes()[: -snapshot.DIGEST_BYTES])
        with Database(path, writable=True) as database:
            if self._events:
                database.append(self._events)
            if database.revision < self.revision:
                database.bump(self.revision)
            database.commit(granted={})
        snapshot.append_checksum(path)
        taken = Snapshot(len(self._history), self.revision, 0, _ms(seconds))
        self.vault.put(taken.key, path.read_bytes())
        return taken

    def dump(self, seconds, *nodes):
        dump = V2Dump(len(self._history), round(seconds * 10), _ms(seconds))
        self.vault.put(dump.key, v2.Keys(index=dump.index, nodes=nodes).encode())
        return dump

    def report(self, **fields):
        released = Status.model_validate_json((RELEASED / STATUS_KEY).read_bytes())
        fields = {"generation": len(self._history), "backed_up_revision": self.revision} | fields
        if size := fields.pop("database_bytes", None):
            fields["members"] = (released.members[0].replace(database_bytes=size),)
        self.vault.put(STATUS_KEY, released.replace(**fields).model_dump_json().encode())

    def restore(self, seconds, revision):
        self._go_back(revision)
        self._begin(seconds, "restore")
        return self.snapshot(seconds)

    def recover(self, seconds, revision):
        parent = [each for each in self._history if each.start <= revision][-1]
        self._go_back(revision)
        self._begin(
            seconds, "recovery", continues=Point(generation=parent.number, revision=revision), lossy=True
        )

    def _go_back(self, revision):
        self._events = [each for each in self._events if each.kv.mod_revision <= revision]
        self.revision = 1000 * len(self._history)

    def _begin(self, seconds, reason, **fields):
        number = len(self._history) + 1
        self._history.append(
            Generation(number=number, began_at=START + seconds, start=self.revision, reason=reason, **fields)
        )
        self.vault.write(self.vault.read(), Record(generation=number, history=tuple(self._history)))
