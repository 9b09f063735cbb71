"""The cluster record: who may be running etcd, and where each generation came from."""

import time
from collections.abc import Collection, Iterable
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, field_validator

from etcd_agent.runtime.errors import AgentError
from etcd_agent.runtime.names import RECORD_KEY

# How long a recovery that may have lost writes is still reported as recent.
LOSS_REPORTED_SECONDS = 3600
# The record keeps a certificate for this long after it expires, in case the members' clocks differ.
EXPIRED_SECONDS = 3600


class StoredModel(BaseModel):
    # Keep unknown fields. Two versions of the agent share the record during a deployment, and neither may
    # drop the other's fields.
    model_config = ConfigDict(frozen=True, extra="allow", hide_input_in_errors=True)

    def replace(self, **changes: object) -> Self:
        return self.model_copy(update=changes)


class Saved(StoredModel):
    """Describes the database that a stopped member uploaded, with every write the member acknowledged."""

    revision: int
    voters: tuple[str, ...]
    """The addresses of the voters, as the member last knew them."""


class Entry(StoredModel):
    """A member that may be running etcd. An agent adds its entry to the record before it starts etcd."""

    name: str
    ref: str
    """The member's identifier in the roster: an ECS task's ARN, or a Kubernetes node's UID."""
    zone: str
    version: str
    entered_at: float
    stopped: bool = False
    """Whether the member's etcd has stopped for good, and the member has nothing left to upload."""
    declaration: str | None = None
    """A digest of the clients and rights that this member's configuration declares."""
    enforces_access: bool = False
    """Whether the member gives each client a user with its declared rights, even in restored data."""
    crl_number: int | None = None
    """The number of the certificate revocation list with which the member's etcd started."""
    retention_seconds: int | None = None
    """The member's backup retention. `repair` uses it to tell pruned backups from wrongly deleted ones."""
    saved: Saved | None = None


class Certificate(StoredModel):
    """A certificate that was issued to a client."""

    client: str
    serial: str
    """The certificate's serial number, in hexadecimal."""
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
    """One Raft cluster. A generation enters the record after it is backed up, and before it serves."""

    number: int
    id: str | None = None
    """A random id that the generation's backups carry.

    The number alone is ambiguous: a replica can outlive its cluster and be filled by the next cluster, whose
    generations and revisions have the same numbers.
    """
    began_at: float
    start: int
    """The revision at which the generation began. Its change log begins with the next revision."""
    continues: Point | None = None
    """The point from which this generation was recovered. None if it began with a snapshot of its own."""
    lossy: bool = False
    """Whether the recovery that began this generation may have lost acknowledged writes."""
    as_of: float | None = None
    """When the recovered data was backed up, in seconds since 1970."""
    reason: str

    @property
    def began_ms(self) -> int:
        return round(self.began_at * 1000)

    def now_ms(self) -> int:
        """Returns the time with which to date a new backup, in milliseconds since 1970.

        Readers ignore a backup that is dated before its generation began. So the result is never earlier than
        that, even if this member's clock is slow.
        """
        return max(self.began_ms, round(time.time() * 1000))


class Restore(StoredModel):
    """An operator's request to replace the data, with a point in the backups or an uploaded snapshot."""

    id: str
    point: Point | None = None
    guarded_point: Point | None = None
    """The point to restore, set instead of `point` when leased keys must keep their present state.

    An agent that cannot preserve leased keys does not know this field. So that agent fails the restore,
    rather than handing locks back to their past holders.
    """
    unusable: tuple[str, ...] = ()
    """The S3 keys of damaged backups, which the restore must not use."""
    upload: str | None = None
    """The S3 key of the uploaded snapshot to restore, if no point is given."""
    v2: str | None = None
    """The S3 key of the dump from which to restore the v2 keys."""
    leased_keys: bool = False
    """Whether to restore keys with leases too. An uploaded snapshot's leased keys are always restored."""
    needs_present: bool = False
    """Whether the restore must fail if the present state of the leased keys cannot be rebuilt.

    This is set when the command has told the operator that those keys will stay as they are.
    """


class PrefixRestore(StoredModel):
    """An operator's request to restore the keys under a prefix, and the leader's progress with it."""

    id: str
    generation: int
    upload: str
    """The S3 key of the file of changes. The record itself never holds users' keys or values."""
    began_after: int | None = None
    """etcd's revision before the restore's first write. Restoring that revision undoes the restore."""
    noted_after: int = 0
    """The revision after which the restore may have made writes that `done` does not count yet."""
    done: int = 0
    """How many of the changes have been either applied or skipped."""
    left: int = 0
    """How many changes were skipped, because a client had modified their keys meanwhile."""
    first_left: tuple[int, ...] = ()
    """The positions of the first few skipped changes in the file of changes."""
    ended: bool = False
    error: str | None = None


class Outcome(StoredModel):
    """How the last requested restore ended."""

    id: str
    error: str | None = None


class Record(StoredModel):
    """The contents of `cluster.json`, which is changed only by conditional writes."""

    format: Literal[1] = 1
    serial: int = 0
    """Counts the changes to the record, so that two different changes never produce the same ETag."""
    vault: str | None = None
    """The bucket that the record was written for. A record copied from another cluster names another one."""
    generation: int = 0
    """The highest generation number that an agent has reserved. `history` omits it if the start failed."""
    members: dict[str, Entry] = {}
    """The members by IP address. A task that gets a listed address knows that the listed member is gone."""
    history: tuple[Generation, ...] = ()
    sealed: Point | None = None
    """Where a generation ended, if all its voters saved their databases. No write came after this point."""
    paused: bool = False
    restore: Restore | None = None
    outcome: Outcome | None = None
    prefix_restore: PrefixRestore | None = None
    """The latest restore of a prefix, which stays here after it has ended."""
    certificates: tuple[Certificate, ...] = ()
    crl_number: int = 0
    """The number of the current certificate revocation list. Raising it makes every member restart etcd."""
    deleted_users: tuple[str, ...] = ()
    """The clients whose etcd users an operator deleted. No recovery or restore brings those users back."""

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
        """Returns whether every member that has not stopped declares these same clients and rights."""
        return {each.declaration for each in self.members.values() if not each.stopped} == {declaration}

    def with_certificates(self, certificates: Iterable[Certificate]) -> Self:
        by_serial = {each.serial: each for each in (*certificates, *self.certificates)}
        return self.replace(certificates=tuple(each for each in by_serial.values() if not each.expired))

    def with_revoked(self, clients: Collection[str]) -> Self:
        """Returns the record with these clients' certificates revoked, and with a higher `crl_number`."""
        return self.replace(
            certificates=tuple(
                each.replace(revoked=True) if each.client in clients else each for each in self.certificates
            ),
            # Follow the clock, so that the number still grows after `repair` has had to recreate the record.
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
        """Returns the record with the member marked as stopped and its database as saved.

        Once every voter has saved, no acknowledged write can be missing, so `sealed` is set too.
        """
        if generation != self.generation:
            return self
        record = self.with_changed(address, stopped=True, saved=saved)
        disks = {address: entry.saved for address, entry in record.members.items() if entry.saved}
        if not disks or not all(disks.keys() >= {*each.voters} for each in disks.values()):
            return record
        revision = max(each.revision for each in disks.values())
        return record.replace(sealed=Point(generation=generation, revision=revision))

    def with_prefix_restore(self, before: PrefixRestore, after: PrefixRestore) -> Self:
        """Returns the record with `before` replaced by `after`, or unchanged if `before` is outdated."""
        return self.replace(prefix_restore=after) if self.prefix_restore == before else self

    def without_restore(self, request: Restore, cause: str) -> Self:
        failed = Outcome(id=request.id, error=cause)
        return self.replace(restore=None, outcome=failed) if self.restore == request else self

    def without_member(self, address: str) -> Self:
        return self.replace(
            members={other: entry for other, entry in self.members.items() if other != address}
        )
