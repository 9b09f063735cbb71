"""Reads, writes and lists the objects in a versioned S3 bucket, including their old versions."""

import contextlib
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple

import boto3
from boto3.s3.transfer import TransferConfig
from botocore.auth import S3SigV4Auth
from botocore.endpoint import MAX_POOL_CONNECTIONS
from botocore.exceptions import ClientError
from botocore.utils import get_environ_proxies

from etcd_agent.runtime.aws import BULK_TRANSFER, FAIL_FAST
from etcd_agent.runtime.errors import AgentError, LostRace
from etcd_agent.runtime.vault import batch
from etcd_agent.runtime.vault.false_404s import NOT_FOUND, retry_false_404s

# The S3 metadata field that names the bucket to which an object was first written. Copies keep the field.
WRITTEN_FOR = "vault"
# Keep few parts in flight, so that memory use does not grow with the database. Use the "classic" transfer
# client, because boto3's CRT client would bypass the retries in `false_404s`.
TRANSFER = TransferConfig(max_concurrency=4, max_io_queue=16, preferred_transfer_client="classic")

BYTES = "bytes"
Advance = Callable[[int], None]
Meter = Callable[[str, str, Callable[[], int]], contextlib.AbstractContextManager[Advance]]
"""Shows a transfer's progress. Takes a description, a unit, and a function that returns the total."""


class Missing(AgentError):
    """S3 answered that the object does not exist. A read raises this only if a listing agrees."""


class Conflict(LostRace):
    """A conditional write failed, so the caller must read the object again.

    Either someone else wrote first, or this write succeeded, its reply was lost, and its retry failed.
    """


class Version(NamedTuple):
    id: str
    etag: str


class Versions(NamedTuple):
    """The versions that S3 holds of one key."""

    key: str
    stored: tuple[Version, ...]
    """The versions with content, newest first. Empty if only a delete marker is left."""
    deleted: bool

    @property
    def overwritten(self) -> bool:
        """Returns whether the current version may differ from the first version, judging by their ETags.

        With KMS encryption, even versions with equal content have different ETags.
        """
        return not self.deleted and self.stored[0].etag != self.stored[-1].etag


class Head(NamedTuple):
    version: Version
    stored_at: float
    replication: str | None
    """S3's replication status: PENDING, COMPLETED or FAILED in a vault, and REPLICA in its replica.

    None if no replication rule applies to the object.
    """
    metadata: dict[str, str]
    size: int


@contextlib.contextmanager
def translating_errors(key: str) -> Iterator[None]:
    """Turns S3's errors for a missing object and a failed condition into Missing and Conflict."""
    try:
        yield
    except ClientError as error:
        match error.response["Error"]["Code"]:
            case code if code in NOT_FOUND:
                raise Missing(key) from error
            case "PreconditionFailed" | "ConditionalRequestConflict":
                raise Conflict(f"someone else changed {key} first") from error
        raise


def version_of(reply: Mapping[str, Any]) -> Version:
    return Version(reply.get("VersionId", "null"), reply["ETag"])


def _unmetered(*_: object) -> contextlib.AbstractContextManager[Advance]:
    return contextlib.nullcontext(lambda _: None)


class Bucket:
    def __init__(self, session: boto3.Session, bucket: str) -> None:
        self.bucket, self._session = bucket, session
        self._s3 = session.client("s3", config=FAIL_FAST)
        self._bulk = session.client("s3", config=BULK_TRANSFER)
        for client in (self._s3, self._bulk):
            retry_false_404s(client, self._is_listed)
        self.meter: Meter = _unmetered
        """Shows nothing by default. The command-line tool replaces it to show progress."""

    def create(self, key: str, body: bytes) -> None:
        """Stores a new object. Raises Conflict if the key already exists."""
        with translating_errors(key):
            self._s3.put_object(Bucket=self.bucket, Key=key, Body=body, IfNoneMatch="*")

    def put(self, key: str, body: bytes) -> None:
        self._s3.put_object(Bucket=self.bucket, Key=key, Body=body, Metadata={WRITTEN_FOR: self.bucket})

    def get(self, key: str, version: Version | None = None) -> bytes:
        with translating_errors(key):
            return bytes(self._bulk.get_object(**self._address(key, version))["Body"].read())

    def download_many(self, paths: Mapping[str, Path]) -> None:
        """Downloads each key to its path. A missing object leaves no file. Keys must need no URL quoting."""
        if not paths:
            return
        credentials = self._session.get_credentials()
        assert credentials  # The session must have credentials, because it has listed these keys.
        signer = S3SigV4Auth(credentials.get_frozen_credentials(), "s3", self._bulk.meta.region_name)

        def fetch(key: str) -> None:
            paths[key].unlink(missing_ok=True)
            with contextlib.suppress(Missing):
                paths[key].write_bytes(self.get(key))

        with self.meter("Downloading the change log", "segments", lambda: len(paths)) as advance:
            base_url = f"{self._bulk.meta.endpoint_url}/{self.bucket}/"
            if get_environ_proxies(base_url):
                missed = list(paths)  # Only boto3 can use an HTTP proxy.
            else:
                missed = batch.download(base_url, signer, paths, advance)
            # Fetch the rest through boto3, which retries and tells a missing object from other errors.
            with ThreadPoolExecutor(MAX_POOL_CONNECTIONS) as pool:
                for _ in pool.map(fetch, missed):
                    advance(1)

    def head(self, key: str, version: Version | None = None) -> Head:
        with translating_errors(key):
            reply = self._s3.head_object(**self._address(key, version))
        stored_at, replication = reply["LastModified"].timestamp(), reply.get("ReplicationStatus")
        return Head(version_of(reply), stored_at, replication, reply["Metadata"], reply["ContentLength"])

    def etag(self, key: str) -> str | None:
        """Returns the object's ETag, or None if the object does not exist."""
        with contextlib.suppress(Missing):
            return self.head(key).version.etag
        return None

    def tag(self, key: str, tags: Mapping[str, str]) -> None:
        pairs: list[Any] = [{"Key": name, "Value": value} for name, value in tags.items()]
        self._s3.put_object_tagging(Bucket=self.bucket, Key=key, Tagging={"TagSet": pairs})

    def upload(
        self, path: Path, key: str, metadata: Mapping[str, str] | None = None, pace: Advance | None = None
    ) -> None:
        """Uploads a file. `pace` is called instead of the meter with each piece's size, and may sleep."""
        options = {"Metadata": {WRITTEN_FOR: self.bucket, **(metadata or {})}}
        with self.meter("Uploading to the vault", BYTES, lambda: path.stat().st_size) as advance:
            self._bulk.upload_file(str(path), self.bucket, key, options, pace or advance, TRANSFER)

    def store_again(self, key: str, version: Version) -> None:
        """Makes an old version current again, by copying it over the object.

        A copy is needed because the bucket's policy forbids removing the newer versions or the delete marker.
        """
        metadata = self.head(key, version).metadata
        options = {"MetadataDirective": "REPLACE", "Metadata": metadata, "TaggingDirective": "REPLACE"}
        self._bulk.copy(self._address(key, version), self.bucket, key, options, Config=TRANSFER)

    def download(self, key: str, path: Path) -> None:
        meter = self.meter("Downloading a snapshot", BYTES, lambda: self.head(key).size)
        with translating_errors(key), meter as advance:
            self._bulk.download_file(self.bucket, key, str(path), Callback=advance, Config=TRANSFER)

    def keys(self, prefix: str, after: str = "") -> Iterator[str]:
        pages = self._s3.get_paginator("list_objects_v2")
        for page in pages.paginate(Bucket=self.bucket, Prefix=prefix, StartAfter=after or prefix):
            yield from (item["Key"] for item in page.get("Contents", ()))

    def versions(self, prefix: str, after: str = "", limit: int | None = None) -> Iterator[Versions]:
        """Yields the versions of each key under the prefix, sorted by key and including deleted keys.

        With a `limit`, only that many versions are read in total.
        """
        replies = self._s3.get_paginator("list_object_versions").paginate(
            Bucket=self.bucket,
            Prefix=prefix,
            **({"KeyMarker": after} if after else {}),
            PaginationConfig={"PageSize": limit or 1000},
        )
        pages: Iterable[Any] = itertools.islice(replies, 1) if limit else replies
        entries = itertools.chain.from_iterable(
            sorted([*page.get("Versions", ()), *page.get("DeleteMarkers", ())], key=itemgetter("Key"))
            for page in pages
        )
        for key, group in itertools.groupby(entries, itemgetter("Key")):
            stored = [each for each in group if "ETag" in each]  # A delete marker has no ETag.
            deleted = not any(each["IsLatest"] for each in stored)
            yield Versions(key, tuple(map(version_of, stored)), deleted)

    def delete(self, keys: Iterable[str]) -> int:
        remaining, count = iter(keys), 0
        while chunk := list(itertools.islice(remaining, 1000)):
            reply = self._bulk.delete_objects(
                Bucket=self.bucket, Delete={"Objects": [{"Key": key} for key in chunk]}
            )
            if errors := reply.get("Errors"):
                raise OSError(f"could not delete {errors[0]['Key']}: {errors[0]['Code']}")
            count += len(chunk)
        return count

    def _is_listed(self, key: str, version_id: str | None) -> bool:
        if version_id:
            stored = (version for each in self.versions(key) if each.key == key for version in each.stored)
            return any(version.id == version_id for version in stored)
        # One result is enough, because a key sorts before every longer key that begins with it.
        reply = self._s3.list_objects_v2(Bucket=self.bucket, Prefix=key, MaxKeys=1)
        return any(item["Key"] == key for item in reply.get("Contents", ()))

    def _address(self, key: str, version: Version | None) -> Any:
        return {"Bucket": self.bucket, "Key": key} | ({"VersionId": version.id} if version else {})
