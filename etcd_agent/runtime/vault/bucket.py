"""Reads and writes the cluster's record in the vault, and detects a deleted or overwritten record."""

import contextlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import boto3

from etcd_agent.runtime.names import RECORD_KEY, RUN_REPAIR
from etcd_agent.runtime.vault.catalog import Snapshot
from etcd_agent.runtime.vault.newest import newest
from etcd_agent.runtime.vault.objects import (
    Bucket,
    Conflict,
    Missing,
    Version,
    Versions,
    translating_errors,
    version_of,
)
from etcd_agent.runtime.vault.parsing import LaterFormat, Unreadable, parse_object
from etcd_agent.runtime.vault.record import Record

# How many of the record's latest S3 versions `read` compares to find the true record, in case an old or
# foreign copy has overwritten it. A few are enough, because every write starts from the true record.
VERSIONS_COMPARED = 10
# How many versions `search` compares. S3 lists no more than this in one request.
VERSIONS_SEARCHED = 1000


class VersionedRecord(NamedTuple):
    """The true record, and the S3 version that a conditional write must replace."""

    record: Record
    current: Version | None
    """The current S3 version of the record's object. None if the object does not exist or was deleted."""
    slip: str | None = None
    """A message that says that the object was deleted or overwritten. None if the object is intact."""


class Vault(Bucket):
    """The cluster's S3 bucket, with methods to read the record and to change it by conditional writes.

    Any thread may use the object without a lock, because its cached values are replaced, never modified.
    """

    def __init__(self, session: boto3.Session, bucket: str) -> None:
        super().__init__(session, bucket)
        self._known = VersionedRecord(Record(), None)
        self._parsed: dict[str, Record | Unreadable | LaterFormat] = {}
        """The parsed record, or the parsing error, of each recently compared version, by ETag."""

    def read(self) -> VersionedRecord:
        """Returns the newest record among S3's recent versions and the one that this process last saw.

        If that record is not S3's current version, the result's `slip` says so, and the next write repairs
        the object.
        """
        known, parsed = self._known, self._parsed
        with contextlib.suppress(Missing), translating_errors(RECORD_KEY):
            reply = self._s3.get_object(Bucket=self.bucket, Key=RECORD_KEY)
            body = reply["Body"].read()
            if version_of(reply) == known.current:
                return known
            parsed = parsed | {reply["ETag"]: _parse(body)}
        self._known = known = self._compare_versions(known.record, parsed, VERSIONS_COMPARED)
        return known

    def search(self) -> VersionedRecord:
        """Returns the newest record as `read` does, even if many other versions were stored on top of it."""
        self._known = known = self._compare_versions(self._known.record, self._parsed, VERSIONS_SEARCHED)
        return known

    def write(self, versioned: VersionedRecord, record: Record) -> Record:
        """Stores `record`. Raises Conflict if the object has changed since `versioned` was read."""
        record = record.replace(serial=versioned.record.serial + 1, vault=self.bucket)
        self.write_back(versioned._replace(record=record))
        return record

    def write_back(self, versioned: VersionedRecord) -> None:
        """Stores the record as it is, by a conditional write. Raises Conflict if another write came first.

        The serial is not increased, so that a newer record that another member remembers can still win.
        """
        record, current = versioned.record, versioned.current
        condition = {"IfMatch": current.etag} if current else {"IfNoneMatch": "*"}
        try:
            with translating_errors(RECORD_KEY):
                reply = self._s3.put_object(
                    **self._address(RECORD_KEY, None), Body=record.model_dump_json().encode(), **condition
                )
        # S3 can answer 404 for an object that exists. A Conflict makes the caller read again, which checks.
        except Missing as error:
            raise Conflict(f"S3 did not find the version of {RECORD_KEY} that was to be replaced") from error
        self._known = VersionedRecord(record, version_of(reply))
        self._parsed = self._parsed | {reply["ETag"]: record}

    def update(self, change: Callable[[Record], Record]) -> Record:
        """Applies `change` to the newest record and stores the result, retrying after each conflict.

        `change` must be safe to apply twice, because a write whose reply was lost also looks like a conflict.
        """
        while True:
            versioned = self.read()
            if versioned.record.generation == 0:
                raise Missing(RECORD_KEY)
            with contextlib.suppress(Conflict):
                return self.write(versioned, change(versioned.record))

    def is_replica(self) -> bool:
        """Returns whether this bucket is a replica of a vault, not the vault itself.

        S3 marks the objects that it has replicated. The check reads that mark on the record, or on a snapshot
        if the record has not been replicated yet.
        """
        with contextlib.suppress(Unreadable):
            versioned = self.read()
            if versioned.slip:
                return versioned.record.vault not in (None, self.bucket)
        key = RECORD_KEY if self.etag(RECORD_KEY) else next(self.keys(f"{Snapshot.FOLDER}/"), None)
        return key is not None and self.head(key).replication == "REPLICA"

    def _compare_versions(
        self, remembered: Record, parsed: dict[str, Record | Unreadable | LaterFormat], limit: int
    ) -> VersionedRecord:
        """Returns the true record among the latest `limit` versions in S3 and the `remembered` record.

        Raises LaterFormat if the current version is in a newer format. Raises Unreadable if the current
        version is damaged and no usable record is found.
        """
        listed = (each for each in self.versions(RECORD_KEY, limit=limit) if each.key == RECORD_KEY)
        _, stored, deleted = next(listed, Versions(RECORD_KEY, (), deleted=True))
        with ThreadPoolExecutor() as pool:
            contents = list(
                pool.map(lambda each: parsed.get(each.etag) or _parse(self.get(RECORD_KEY, each)), stored)
            )
        self._parsed = {version.etag: each for version, each in zip(stored, contents, strict=True)}

        current = None if deleted else contents[0]
        sound = [each for each in (*contents, remembered) if isinstance(each, Record) and each.generation]
        if isinstance(current, LaterFormat) or (isinstance(current, Unreadable) and not sound):
            raise current
        record = newest(sound, self.bucket) if sound else Record()
        slip = f"{RECORD_KEY} was {'deleted' if deleted else 'overwritten'}"
        believed = record is current or not sound
        return VersionedRecord(record, None if deleted else stored[0], None if believed else slip)


def _parse(body: bytes) -> Record | Unreadable | LaterFormat:
    try:
        return parse_object(Record, body, RECORD_KEY, RUN_REPAIR)
    except (Unreadable, LaterFormat) as error:
        return error
