"""The names of the backups. They hold all that planning needs, and sort in the order of history."""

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
# The S3 metadata in which a snapshot names its generation's id, since etcd's format has no place for it.
GENERATION_ID = "generation-id"


class Listing(Protocol):
    def keys(self, prefix: str, after: str = "") -> Iterator[str]: ...


class Listed:
    """Keys in memory, which list as those of a vault do."""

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


def require_id(found: str | None, generation: Generation) -> None:
    """A backup that names no id is known by its time alone, as `Backup.of` lists it."""
    if found not in (None, generation.id):
        raise Corrupt("it belongs to another cluster's history")


@dataclass(frozen=True, order=True)
class Backup:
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
        """A key that sorts just before the backups whose first number is `since`."""
        return f"{cls._folder(generation)}{since:019}"

    @classmethod
    def of(cls, vault: Listing, generation: Generation, since: int = 0) -> Iterator[Self]:
        """As `listed`, without those that an earlier cluster left under the same generation's number."""
        listed = cls.listed(vault, generation.number, since)
        return (each for each in listed if each.stored_ms >= generation.began_ms)

    @classmethod
    def listed(cls, vault: Listing, generation: int | None = None, since: int = 0) -> Iterator[Self]:
        """Oldest first, from the first whose first number is `since` or more. Ignores other keys."""
        prefix = f"{cls.FOLDER}/" if generation is None else cls._folder(generation)
        return cls.parsed(vault.keys(prefix, after=f"{prefix}{since:019}" if since else ""))

    @classmethod
    def listed_from(cls, vault: Listing, generation: int, since: int) -> Iterator[Self]:
        """Goes on into later generations. S3 is slow to list from before objects that were deleted."""
        return cls.parsed(vault.keys(f"{cls.FOLDER}/", after=cls.before(generation, since)))

    @classmethod
    def parsed(cls, keys: Iterable[str]) -> Iterator[Self]:
        numbers = "-".join([r"(\d{19})"] * (len(fields(cls)) - 1))
        pattern = re.compile(rf"{cls.FOLDER}/(\d+)/{numbers}{re.escape(cls.SUFFIX)}")
        for key in keys:
            if match := pattern.fullmatch(key):
                yield cls(*map(int, match.groups()))


class FullBackup(Backup):
    """One that needs no other, so a generation can begin with it."""

    @classmethod
    def of(cls, vault: Listing, generation: Generation, since: int = 0) -> Iterator[Self]:
        backups = list(cls.listed(vault, generation.number, since))
        earlier = {each for each in backups if each.stored_ms < generation.began_ms}
        if generation.id is None and not since:
            # Such a generation was dated just after the backup that it began with had been stored.
            opening = (each for each in earlier if each.may_open(generation))
            earlier -= {max(opening, key=lambda each: each.stored_ms, default=None)}
        return (each for each in backups if each not in earlier)

    def may_open(self, generation: Generation) -> bool:
        return True


@dataclass(frozen=True, order=True)
class Snapshot(FullBackup):
    FOLDER = "snapshots"
    SUFFIX = ".db"

    revision: int
    auth: int
    """Grows when users or roles change, which takes no revision. Zero if it could not be read."""
    time_ms: int

    def may_open(self, generation: Generation) -> bool:
        return generation.continues is None and self.revision == generation.start


@dataclass(frozen=True, order=True)
class Segment(Backup):
    """The changes of some consecutive revisions."""

    FOLDER = "log"
    SUFFIX = ".gz"

    last: int
    first: int
    time_ms: int


@dataclass(frozen=True, order=True)
class V2Dump(FullBackup):
    """All the v2 keys."""

    FOLDER = "v2"
    SUFFIX = ".json.gz"

    index: int
    time_ms: int
