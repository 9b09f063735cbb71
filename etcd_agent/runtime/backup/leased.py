"""Prevents a restore from changing who holds a lock or leads an election.

A key with a lease records who holds something. If a restore brought back the key's old value with a fresh
lease, a past holder would take over. So a key that has a lease, in the past or in the present, keeps its
present state.
"""

import heapq
from collections.abc import Iterable, Iterator
from operator import attrgetter
from pathlib import Path
from typing import Any

from etcd_agent.runtime.backup import keyspace
from etcd_agent.runtime.etcd.storage.database import Database

V2Node = dict[str, Any]


def keep_present(past: Path, present: Path | None) -> None:
    """Rewrites the database `past` so that its leases and leased keys are those of the database `present`.

    If `present` is None, all leases and leased keys are dropped.
    """
    past_leases = _leases(past)
    present_leases = _leases(present)
    if not (past_leases or present_leases):
        return
    leased = _leased_keys(past) | (_leased_keys(present) if present else set())
    restored = (kv for kv in keyspace.by_revision(past) if kv.key not in leased)
    kept = (kv for kv in (keyspace.by_revision(present) if present else ()) if kv.key in leased)
    merged = past.with_name("merged.db")
    with Database(past) as database:
        database.copy_with(
            merged, heapq.merge(restored, kept, key=attrgetter("mod_revision")), present_leases
        )
    merged.replace(past)


def keep_present_v2(past: Iterable[V2Node], present: Iterable[V2Node]) -> Iterator[V2Node]:
    """Yields the v2 nodes to restore. A node gets its past state, unless it may be a lock.

    The v2 store has no leases, so v2 clients hold locks with TTLs. A key or folder with a TTL, in the past or
    in the present, keeps its present state. If it no longer exists, it stays deleted.
    """
    past_nodes = {node["key"]: node for node in past}
    present_nodes = {node["key"]: node for node in present}
    for key in sorted(past_nodes | present_nodes):
        then, now = past_nodes.get(key, {}), present_nodes.get(key, {})
        if "expiration" in then or "expiration" in now:
            node = now
        elif children := list(keep_present_v2(then.get("nodes", ()), now.get("nodes", ()))):
            node = {"key": key, "dir": True, "nodes": children}
        else:
            node = {field: value for field, value in then.items() if field != "nodes"}
        if node:
            yield node


def _leases(path: Path | None) -> dict[int, int]:
    if path is None:
        return {}
    with Database(path) as database:
        return database.leases()


def _leased_keys(path: Path) -> set[bytes]:
    keys: set[bytes] = set()
    with Database(path) as database:
        for event in database.events():
            if event.kv.lease:
                keys.add(event.kv.key)
            else:
                keys.discard(event.kv.key)
    return keys
