"""Sizes etcd's Raft log, which etcd keeps in memory and limits by its number of entries, not by bytes.

The log can still outgrow this size. etcd does not shorten it while sending its database to a member, for 30
seconds afterwards, or during defragmentation.
"""

from typing import NamedTuple

# The Raft log may take a third of the task's memory, if every entry is as large as a request may be.
MEMORY_PARTS = 3
# If the log held fewer entries, a follower that pauses for a moment would need a copy of the whole database.
FEWEST_ENTRIES = 100


class Size(NamedTuple):
    snapshot_count: int
    """The number of new entries after which etcd takes a Raft snapshot and shortens the log."""
    catch_up_entries: int
    """How many entries etcd keeps when it shortens the log. A follower further behind gets the database."""


LARGEST = Size(snapshot_count=1000, catch_up_entries=5000)


def size(memory_bytes: int, request_bytes: int) -> Size:
    """Returns the longest Raft log that fits the memory, up to LARGEST. Zero `memory_bytes` gives LARGEST."""
    if not memory_bytes:
        return LARGEST
    entries = min(memory_bytes // MEMORY_PARTS // request_bytes, sum(LARGEST))
    snapshot_count = min(entries // 3, LARGEST.snapshot_count)
    return Size(snapshot_count, entries - snapshot_count)


def least_memory_bytes(request_bytes: int) -> int:
    return MEMORY_PARTS * FEWEST_ENTRIES * request_bytes
