"""Follows every change in etcd, so that an idle watch can be resumed from a recent index.

etcd keeps only its last 1,000 changes, and refuses a watch from an older index. A watch that has received
nothing may still have missed an event, because its member may have died before sending it. A watch's index
therefore advances only past changes that this module has seen, without gaps, and that do not match the watch.

The cost is that every proxy sends the members one request for each change.
"""

import asyncio
import contextlib
import json
import re
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from http.client import HTTPMessage

from .upstream import CONNECTION_ERRORS, Members

ETCD_HISTORY_SIZE = 1000
RETRY_SECONDS = 0.25
# How many changes to request in parallel when catching up. One at a time is too slow for several writers.
PARALLEL_READS = 16
REMOVALS = {"delete", "compareAndDelete", "expire"}
# Matches the text of etcd's error 401, and captures the oldest index that etcd still has.
HISTORY_CLEARED = re.compile(rb"history has been cleared \[(\d+)/")


@dataclass(frozen=True)
class Change:
    since: int
    """The index from which the change was requested. No other change lies between `since` and `index`."""
    index: int
    action: str
    key: str


@dataclass(eq=False)
class Watch:
    key: str
    recursive: bool
    index: int
    """The lowest index at which the watch's next event could be, or 0 while that is unknown."""

    def skip(self, change: Change) -> None:
        """Advances the watch past `change`, if that is the very next change and cannot match the watch."""
        if change.since <= self.index <= change.index and not self._may_match(change):
            self.index = change.index + 1

    def _may_match(self, change: Change) -> bool:
        # Never advance a watch on a hidden key (`/_name`) or on a key that is not UTF-8. `History` misses
        # some changes to hidden keys, and etcd's JSON garbles a key that is not UTF-8.
        if "/_" in self.key or "\N{REPLACEMENT CHARACTER}" in self.key:
            return True
        watched, changed = self.key.rstrip("/") + "/", change.key.rstrip("/") + "/"
        return (
            changed == watched
            or (self.recursive and changed.startswith(watched) and "/_" not in changed)
            or (change.action in REMOVALS and watched.startswith(changed))
        )


class History:
    """The most recent changes in etcd, and the open watches that those changes advance."""

    def __init__(self) -> None:
        self.next_index = 0
        """The highest index that any member has reported, plus one. It is 0 until the first report."""
        self._recent: deque[Change] = deque(maxlen=ETCD_HISTORY_SIZE)
        self._watches: set[Watch] = set()

    @contextlib.contextmanager
    def advancing(self, watch: Watch) -> Iterator[None]:
        """Keeps advancing `watch` past the changes that do not match it, while the context is open."""
        self.catch_up(watch)
        self._watches.add(watch)
        try:
            yield
        finally:
            self._watches.remove(watch)

    def catch_up(self, watch: Watch) -> None:
        for change in self._recent:
            watch.skip(change)

    def add(self, change: Change) -> None:
        self.next_index = max(self.next_index, change.index + 1)
        self._recent.append(change)
        for watch in self._watches:
            watch.skip(change)

    async def follow(self, members: Members) -> None:
        """Reads every change from the members, in order, until the task is cancelled."""
        # Send one request for each change, because etcd's streaming watch can drop events silently.
        index = 1
        while True:
            backlog = range(index, self.next_index)[:PARALLEL_READS]
            results = await asyncio.gather(*(self._read(members, since) for since in backlog or [index]))
            before = index
            for result in results:
                if isinstance(result, int):  # etcd has forgotten the changes before this index.
                    index = max(index, result)
                elif result and result.since <= index <= result.index:
                    self.add(result)
                    index = result.index + 1
            if index == before:
                await asyncio.sleep(RETRY_SECONDS)

    async def _read(self, members: Members, since: int) -> Change | int | None:
        """Returns the first change at or after the index `since`, waiting for one if necessary.

        If etcd no longer has that index, returns the oldest index that it does have. Returns None if the
        request fails in any other way.
        """
        target = f"/v2/keys/?wait=true&recursive=true&waitIndex={since}"
        with contextlib.suppress(*CONNECTION_ERRORS):
            async with members.get(target, HTTPMessage()) as answer:
                self.next_index = max(self.next_index, answer.index + 1)
                body = await answer.body()
            if answer.status == 200 and body:
                event = json.loads(body)
                return Change(since, event["node"]["modifiedIndex"], event["action"], event["node"]["key"])
            if cleared := HISTORY_CLEARED.search(body):
                return int(cleared[1])
        return None
