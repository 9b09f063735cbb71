"""`backups`, and the points in history that times and revisions stand for."""

import itertools
import json
import time
from argparse import Namespace
from datetime import datetime

from etcd_agent.runtime.backup import plan
from etcd_agent.runtime.vault.bucket import Vault
from etcd_agent.runtime.vault.catalog import Snapshot, V2Dump
from etcd_agent.runtime.vault.record import Point, Record
from platform_app.cli.cluster import Cluster, CommandError
from platform_app.cli.text import moment, table

SEE_BACKUPS = "`backups` lists what can be restored"


def backups(cluster: Cluster, arguments: Namespace) -> int:
    record, vault = cluster.record(), cluster.vault
    rows: list[tuple[int, str, int | None, str]] = []
    for generation in record.history:
        number = generation.number
        snapshots = list(Snapshot.listed(vault, number))
        rows += [(number, "snapshot", each.revision, moment(each.time_ms)) for each in snapshots]
        start = Point(generation=number, revision=snapshots[-1].revision if snapshots else generation.start)
        if steps := list(plan.follow(vault, start)):
            rows.append((number, "end of log", steps[-1].revisions[-1], moment(steps[-1].segment.time_ms)))
        if dumps := list(V2Dump.listed(vault, number)):
            rows.append((number, "first v2 keys", None, moment(dumps[0].time_ms)))
            rows.append((number, "last v2 keys", None, moment(dumps[-1].time_ms)))
    header = ("generation", "kind", "revision", "time")
    if arguments.json:
        print(json.dumps([dict(zip(header, row, strict=True)) for row in rows], indent=2))
    else:
        table([[name.upper() for name in header], *([cell or "" for cell in row] for row in rows)])
        print("\nThe change log also restores the times and revisions between a generation's rows.")
    return 0


def at_revision(record: Record, revision: int) -> Point:
    begun = [each for each in record.history if each.start <= revision]
    if not begun:
        raise CommandError(f"--revision {revision} is before the first backup: {SEE_BACKUPS}")
    return Point(generation=begun[-1].number, revision=revision)


def at_time(vault: Vault, record: Record, when: datetime) -> Point:
    """The last revision that had been backed up by then."""
    if when.timestamp() > time.time() + 1:
        raise CommandError(f"--time {when.isoformat()} is in the future: {SEE_BACKUPS}")
    begun = [each for each in record.history if each.began_at <= when.timestamp()]
    if not begun:
        raise CommandError(f"--time {when.isoformat()} is before the first backup: {SEE_BACKUPS}")
    number, limit = begun[-1].number, when.timestamp() * 1000
    revisions = [each.revision for each in Snapshot.listed(vault, number) if each.time_ms <= limit]
    start = Point(generation=number, revision=max(revisions, default=begun[-1].start))
    steps = itertools.takewhile(lambda step: step.segment.time_ms <= limit, plan.follow(vault, start))
    return start.replace(revision=max((step.revisions[-1] for step in steps), default=start.revision))
