"""The cluster record: who may be running etcd, and where each generation came from."""

import time
from collections.abc import Collection, Iterable
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, field_validator

from etcd_agent.runtime.errors import AgentError
from etcd_agent.runtime.names import RECORD_KEY

LOSS_REPORTED_SECONDS = 3600
# A certificate is listed this long after it expires, in case clocks differ.
EXPIRED_SECONDS = 3600


class StoredModel(BaseModel):
    # Old and new agents share the record during a deployment, so each keeps the fields it does not know.
    model_config = ConfigDict(frozen=True, extra="allow", hide_input_in_errors=True)

    def replace(self, **changes: object) -> Self:
        return self.model_copy(update=changes)


class Saved(StoredModel):
    """A retired member's database, which holds every write that the member acknowledged."""

    revision: int
    voters: tuple[str, ...]
    """The addresses of the voters, as the member last knew them."""


class Entry(StoredModel):
    """A member that may be running etcd. It writes its entry before it starts etcd."""

    name: str
    ref: str
    """What the roster knows it by: a task's ARN, or a node's UID."""
    zone: str
    version: str
    entered_at: float
    stopped: bool = False
    """Its etcd has stopped for good, and whatever it had to save is in the vault."""
    declaration: str | None = None
    """The digest of its clients and their rights."""
    enforces_access: bool = False
    """It gives each client a user with its declared rights, also in data that is restored."""
    crl_number: int | None = None
    """Of the revocation list that its etcd started with."""
    retention_seconds: int | None = None
    """Tells `repair` which of the deleted backups were pruned."""
    saved: Saved | None = None


class Certificate(StoredModel):
    """One that a client was given."""

    client: str
    serial: str
    """In hexadecimal."""
    expires_at: float
    revoked: bool = False

    @property
    def expired(self) -> bool:
        return time.time() > self.expires_at + EXPIRED_SECONDS


class Point(StoredModel):
    """A moment in the cluster's history."""

    generation: int
    revision: int


class Generation(StoredModel):
    """One Raft cluster. It is listed from the moment it can be recovered, which is before it serves."""

    number: int
    id: str | None = None
    """Random. Its backups carry it, because another cluster's generation can have the same number."""
    began_at: float
    start: int
    """Its first revision. Its change log begins with the next."""
    continues: Point | None = None
    """The state it began with. Without this, it began with a snapshot of its own."""
    lossy: bool = False
    as_of: float | None = None
    """The time of the state that it continues."""
    reason: str

    @property
    def began_ms(self) -> int:
        return round(self.began_at * 1000)

    def now_ms(self) -> int:
        """Dates a backup. Readers pass over one from before the generation, so a slow clock is corrected."""
        return max(self.began_ms, round(time.time() * 1000))


class Restore(StoredModel):
    """An operator's request to replace the data, with a point in the backups or an uploaded snapshot."""

    id: str
    point: Point | None = None
    guarded_point: Point | None = None
    """In place of `point`. An agent that would turn leased keys back knows no such field, and fails."""
    unusable: tuple[str, ...] = ()
    """Backups not to reach that point with."""
    upload: str | None = None
    v2: str | None = None
    """The object that holds the v2 keys to go with it."""
    leased_keys: bool = False
    """Turn leased keys back too. Those of an uploaded snapshot always come in."""
    needs_present: bool = False
    """The operator was told that leased keys stay, so the restore fails if their present is unknown."""


class PrefixRestore(StoredModel):
    """An operator's request to write some keys back, and how far the leaders have got with it."""

    id: str
    generation: int
    upload: str
    """The object that lists the changes. The record itself holds no key or value."""
    began_after: int | None = None
    """The revision before the first write, which an undo goes back to."""
    noted_after: int = 0
    """The revision at the last note of progress. Later writes of this restore are not in `done`."""
    done: int = 0
    """How many of the changes have been made or left."""
    left: int = 0
    """How many were left, because their keys had changed."""
    first_left: tuple[int, ...] = ()
    """The positions of the first of those."""
    ended: bool = False
    error: str | None = None


class Outcome(StoredModel):
    """How the last requested restore ended."""

    id: str
    error: str | None = None


class Record(StoredModel):
    format: Literal[1] = 1
    serial: int = 0
    """Counts the writes, so that no two versions share an ETag."""
    vault: str | None = None
    """The bucket that it was written for, which tells it from a copy of another cluster's record."""
    generation: int = 0
    """The last one claimed. A claim whose winner died leaves a gap in the history."""
    members: dict[str, Entry] = {}
    """By IP address. A task that is given an address knows that the task before it there is gone."""
    history: tuple[Generation, ...] = ()
    sealed: Point | None = None
    """Where a generation ended whose voters all saved their databases."""
    paused: bool = False
    restore: Restore | None = None
    outcome: Outcome | None = None
    prefix_restore: PrefixRestore | None = None
    """The last one, also after it has ended."""
    certificates: tuple[Certificate, ...] = ()
    crl_number: int = 0
    """Grows with each revocation."""
    deleted_users: tuple[str, ...] = ()
    """Clients whose etcd users were deleted by hand."""

    @field_validator("history")
    @classmethod
    def _lists_what_it_continues(cls, history: tuple[Generation, ...]) -> tuple[Generation, ...]:
        earlier: set[int] = set()
        for each in history:
            if each.continues and each.continues.generation not in earlier:
                raise ValueError("a generation continues one that is not listed before it")
            earlier.add(each.number)
        return history

    @property
    def revoked(self) -> set[str]:
        return {each.serial for each in self.certificates if each.revoked}

    @property
    def restoring_prefix(self) -> PrefixRestore | None:
        return self.prefix_restore if self.prefix_restore and not self.prefix_restore.ended else None

    def lists(self, certificate: Certificate) -> bool:
        return any(each.serial == certificate.serial for each in self.certificates)

    def agrees_on(self, declaration: str) -> bool:
        return {each.declaration for each in self.members.values() if not each.stopped} == {declaration}

    def with_certificates(self, certificates: Iterable[Certificate]) -> Self:
        by_serial = {each.serial: each for each in (*certificates, *self.certificates)}
        return self.replace(certificates=tuple(each for each in by_serial.values() if not each.expired))

    def with_revoked(self, clients: Collection[str]) -> Self:
        return self.replace(
            certificates=tuple(
                each.replace(revoked=True) if each.client in clients else each for each in self.certificates
            ),
            # By the clock, so that it grows even after `repair` had to make the record anew.
            crl_number=max(self.crl_number + 1, int(time.time())),
        )

    def find(self, generation: int) -> Generation:
        for each in self.history:
            if each.number == generation:
                return each
        raise AgentError(f"{RECORD_KEY} does not list generation {generation}")

    def recently_lossy(self, now: float) -> bool:
        return any(each.lossy and now - each.began_at < LOSS_REPORTED_SECONDS for each in self.history)

    def with_member(self, address: str, entry: Entry) -> Self:
        return self.replace(members=self.members | {address: entry})

    def with_claim(self, generation: int, address: str, entry: Entry) -> Self:
        return self.replace(generation=generation, members={address: entry})

    def with_changed(self, address: str, **changes: object) -> Self:
        entry = self.members.get(address)
        return self.with_member(address, entry.replace(**changes)) if entry else self

    def with_stopped(self, address: str) -> Self:
        return self.with_changed(address, stopped=True)

    def with_saved(self, address: str, generation: int, saved: Saved) -> Self:
        """Seals the generation once every voter has saved: then no acknowledged write can be missing."""
        if generation != self.generation:
            return self
        record = self.with_changed(address, stopped=True, saved=saved)
        disks = {address: entry.saved for address, entry in record.members.items() if entry.saved}
        if not disks or not all(disks.keys() >= {*each.voters} for each in disks.values()):
            return record
        revision = max(each.revision for each in disks.values())
        return record.replace(sealed=Point(generation=generation, revision=revision))

    def with_prefix_restore(self, before: PrefixRestore, after: PrefixRestore) -> Self:
        """Changes nothing if somebody else has changed the request meanwhile."""
        return self.replace(prefix_restore=after) if self.prefix_restore == before else self

    def without_restore(self, request: Restore, cause: str) -> Self:
        failed = Outcome(id=request.id, error=cause)
        return self.replace(restore=None, outcome=failed) if self.restore == request else self

    def without_member(self, address: str) -> Self:
        return self.replace(
            members={other: entry for other, entry in self.members.items() if other != address}
        )
