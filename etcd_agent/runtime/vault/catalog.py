"""The S3 keys of the backups. A key holds all that planning needs, and keys sort in the order of history."""

import bisect
import itertools
import re
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, fields
from typing import ClassVar, Protocol, Self

from etcd_agent.runtime.errors import Corrupt
from etcd_agent.runtime.vault.record import Generation

UPLOADS = "uploads/"
# The S3 metadata field that holds the id of a snapshot's generation. etcd's file format has no place for it.
GENERATION_ID = "generation-id"


class Listing(Protocol):
    def keys(self, prefix: str, after: str = "") -> Iterator[str]: ...


class Listed:
    """A set of S3 keys in memory, which can be listed in place of a vault."""

    def __init__(self, keys: Iterable[str]) -> None:
        self.stored = sorted(keys)

    def keys(self, prefix: str, after: str = "") -> Iterator[str]:
        stored = self.stored
        rest = (stored[at] for at in range(bisect.bisect(stored, after or prefix), len(stored)))
        return itertools.takewhile(lambda key: key.startswith(prefix), rest)


def now_ms() -> int:
    return round(time.time() * 1000)


def snapshot_metadata(generation: Generation) -> dict[str, str]:
    return {GENERATION_ID: generation.id} if generation.id else {}


def require_id(backup_id: str | None, generation: Generation) -> None:
    """Raises Corrupt if a backup carries the id of a different generation.

    A backup without an id passes. Only its time ties it to the generation, and `Backup.of` checks that.
    """
    if backup_id not in (None, generation.id):
        raise Corrupt("it belongs to another cluster's history")


@dataclass(frozen=True, order=True)
class Backup:
    """A backup's S3 key, parsed. The fields of a subclass are the numbers in the key, in order."""

    FOLDER: ClassVar[str]
    SUFFIX: ClassVar[str]

    generation: int

    @property
    def key(self) -> str:
        generation, *numbers = vars(self).values()
        return self._folder(generation) + "-".join(f"{number:019}" for number in numbers) + self.SUFFIX

    @property
    def stored_ms(self) -> int:
        return int(vars(self)["time_ms"])

    @classmethod
    def _folder(cls, generation: int) -> str:
        return f"{cls.FOLDER}/{generation:06}/"

    @classmethod
    def before(cls, generation: int, since: int = 0) -> str:
        """Returns the S3 key after which to list the generation's backups from the number `since` on."""
        return f"{cls._folder(generation)}{since:019}"

    @classmethod
    def of(cls, vault: Listing, generation: Generation, since: int = 0) -> Iterator[Self]:
        """Yields the generation's backups as `listed` does, except those dated before the generation began.

        Such backups were left by an earlier cluster that used the same generation number.
        """
        listed = cls.listed(vault, generation.number, since)
        return (each for each in listed if each.stored_ms >= generation.began_ms)

    @classmethod
    def listed(cls, vault: Listing, generation: int | None = None, since: int = 0) -> Iterator[Self]:
        """Yields the backups of this kind, oldest first, and ignores keys that are not backups.

        `since` skips the backups whose name begins with a lower number. That number is a snapshot's revision,
        a segment's last revision, or a v2 dump's index.
        """
        prefix = f"{cls.FOLDER}/" if generation is None else cls._folder(generation)
        return cls.parsed(vault.keys(prefix, after=f"{prefix}{since:019}" if since else ""))

    @classmethod
    def listed_from(cls, vault: Listing, generation: int, since: int) -> Iterator[Self]:
        """Yields the backups from `since` in the given generation, and then those of all later generations.

        Start as late as possible, because S3 is slow to list a range that holds many deleted objects.
        """
        return cls.parsed(vault.keys(f"{cls.FOLDER}/", after=cls.before(generation, since)))

    @classmethod
    def parsed(cls, keys: Iterable[str]) -> Iterator[Self]:
        numbers = "-".join([r"(\d{19})"] * (len(fields(cls)) - 1))
        pattern = re.compile(rf"{cls.FOLDER}/(\d+)/{numbers}{re.escape(cls.SUFFIX)}")
        for key in keys:
            if match := pattern.fullmatch(key):
                yield cls(*map(int, match.groups()))


class FullBackup(Backup):
    """A backup that is complete by itself, unlike a segment, so a generation can begin with one."""

    @classmethod
    def of(cls, vault: Listing, generation: Generation, since: int = 0) -> Iterator[Self]:
        backups = list(cls.listed(vault, generation.number, since))
        earlier = {each for each in backups if each.stored_ms < generation.began_ms}
        if generation.id is None and not since:
            # A generation without an id has a first backup that is dated slightly before `began_at`. Keep it.
            opening = (each for each in earlier if each.may_open(generation))
            earlier -= {max(opening, key=lambda each: each.stored_ms, default=None)}
        return (each for each in backups if each not in earlier)

    def may_open(self, generation: Generation) -> bool:
        """Returns whether this could be the backup that the generation began with."""
        return True


@dataclass(frozen=True, order=True)
class Snapshot(FullBackup):
    FOLDER = "snapshots"
    SUFFIX = ".db"

    revision: int
    auth: int
    """The snapshot's `Etcd.auth_version`, or zero if that could not be read.

    A change of users or roles creates no revision, so only this number shows such a change.
    """
    time_ms: int

    @property
    def auth_enabled(self) -> bool:
        return self.auth % 2 == 1

    def may_open(self, generation: Generation) -> bool:
        return generation.continues is None and self.revision == generation.start


@dataclass(frozen=True, order=True)
class Segment(Backup):
    """A part of the change log, which holds the revisions from `first` to `last`.

    The S3 key includes the time, so a former leader can add a duplicate but cannot overwrite a segment.
    """

    FOLDER = "log"
    SUFFIX = ".gz"

    last: int
    first: int
    time_ms: int


@dataclass(frozen=True, order=True)
class V2Dump(FullBackup):
    """A backup of all the v2 keys at one v2 index."""

    FOLDER = "v2"
    SUFFIX = ".json.gz"

    index: int
    time_ms: int
