"""The `usage` command, which shows the space taken by each prefix, by history and by free pages."""

import heapq
import itertools
import json
import sys
import tempfile
from argparse import Namespace
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from etcd_agent.runtime.backup import keyspace
from etcd_agent.runtime.etcd.api import pb
from etcd_agent.runtime.etcd.storage.database import Database
from etcd_agent.runtime.vault.status import Status
from platform_app.cli.terminal import progress
from platform_app.cli.terminal.json_output import lossless
from platform_app.cli.terminal.text import escaped, mebibytes, moment
from platform_app.cli.vault import past
from platform_app.cli.vault.cluster import Cluster

GROUPS_SHOWN = 20
ROW = "{:>13}  {:>9}  {}"


@dataclass
class Group:
    """The number and size of the keys under one prefix."""

    prefix: bytes
    keys: int = 0
    size: int = 0
    """The total size of the keys and their values, in bytes."""


@dataclass(frozen=True)
class Sizes:
    """How much of the backup is live keys, and how much is history.

    The size of the rebuilt file is not used, because a rebuild leaves unused pages behind and never compacts.
    """

    live: int
    """The size in bytes of a database that holds only the live keys."""
    history: int
    """The bytes of old versions and deletions in the backup. etcd may have compacted some of them since."""


def usage(cluster: Cluster, arguments: Namespace) -> int:
    record = cluster.history()
    report = cluster.last_status()
    past.warn_of_v2_keys(cluster.vault, "usage")
    total = Group(arguments.prefix)
    limit = sys.maxsize if arguments.json else GROUPS_SHOWN
    with tempfile.TemporaryDirectory() as folder:
        rebuilt = past.newest(cluster.vault, record, Path(folder))
        with progress.step("Measuring the keys"):
            live = Path(folder, "live.db")
            sizes = _copy_live_keys(rebuilt.path, live)
            rebuilt.path.unlink()
            groups = _groups(keyspace.by_key(live, total.prefix), total)
            largest = heapq.nlargest(limit, groups, key=lambda each: each.size)
    end = rebuilt.plan.reaches
    backed_up = moment(rebuilt.plan.time_ms)
    if report and report.generation != end.generation:
        report = None  # The report describes another generation's database.
    if arguments.json:
        summary = {"revision": end.revision, "time": backed_up, "keys": total.keys, "bytes": total.size}
        rows = [
            {**lossless("prefix", each.prefix), "keys": each.keys, "bytes": each.size} for each in largest
        ]
        print(json.dumps({**summary, "database": _database(sizes, report), "prefixes": rows}, indent=2))
    else:
        _print_groups(largest, total)
        print(f"\nAt revision {end.revision}, backed up {backed_up}, in the whole database:")
        _print_database(sizes, report)
    return 0


def _copy_live_keys(path: Path, target: Path) -> Sizes:
    with Database(path) as database:
        database.copy_with(target, keyspace.by_revision(path), database.leases())
        with Database(target) as copy:
            return Sizes(live=copy.bytes_in_use(), history=_stored_bytes(database) - _stored_bytes(copy))


def _stored_bytes(database: Database) -> int:
    return sum(len(event.kv.key) + len(event.kv.value) for event in database.events())


def _groups(in_order: Iterable[pb.KeyValue], total: Group) -> Iterator[Group]:
    """Yields a group for each path element that follows `total.prefix`, and adds each group to `total`."""

    def prefix_of(kv: pb.KeyValue) -> bytes:
        # Ignore a slash directly after the prefix, so that the prefixes /a and /a/ both group /a/b/c as
        # /a/b/.
        end = kv.key.find(b"/", len(total.prefix) + 1)
        return kv.key if end < 0 else kv.key[: end + 1]

    for prefix, members in itertools.groupby(in_order, prefix_of):
        group = Group(prefix)
        for kv in members:
            group.keys += 1
            group.size += len(kv.key) + len(kv.value)
        total.keys += group.keys
        total.size += group.size
        yield group


def _spare_bytes(sizes: Sizes, report: Status) -> int:
    return max(0, report.database_bytes - sizes.live)


def _database(sizes: Sizes, report: Status | None) -> dict[str, object]:
    return {
        "live_bytes": sizes.live,
        "history_bytes_in_backup": sizes.history,
        "reported_at": moment(report.written_at * 1000) if report else None,
        "size_bytes": report.database_bytes if report else None,
        "history_or_free_bytes": _spare_bytes(sizes, report) if report else None,
        "quota_bytes": report.quota_bytes if report else None,
    }


def _print_groups(largest: list[Group], total: Group) -> None:
    rows = [(each.size, each.keys, escaped(each.prefix)) for each in largest]
    if others := total.keys - sum(each.keys for each in largest):
        rows.append((total.size - sum(each.size for each in largest), others, "(others, which --json lists)"))
    print(ROW.format("BYTES", "KEYS", "PREFIX"))
    for size, keys, name in [*rows, (total.size, total.keys, "(total)")]:
        print(ROW.format(f"{size:,}", f"{keys:,}", name))


def _print_database(sizes: Sizes, report: Status | None) -> None:
    print(f"  The live keys need {mebibytes(sizes.live)}, with etcd's own overhead.")
    print(f"  The backup holds {mebibytes(sizes.history)} of history, which etcd may have compacted since.")
    if not report:
        print("  No leader has reported the size of this database, so its free space is not known.")
        return
    size, quota, spare = report.database_bytes, report.quota_bytes, _spare_bytes(sizes, report)
    print(
        f"  The largest member had {mebibytes(size)} at {moment(report.written_at * 1000)}, "
        f"{size / max(quota, 1):.0%} of the quota of {mebibytes(quota)}."
    )
    print(f"  About {mebibytes(spare)} of that ({spare / max(size, 1):.0%}) is history or free space.")
