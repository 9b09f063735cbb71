"""`backups`: what can be restored."""

import json
from argparse import Namespace

from etcd_agent.runtime.backup import plan
from etcd_agent.runtime.vault.catalog import Snapshot, V2Dump
from platform_app.cli.cluster import Cluster
from platform_app.cli.text import moment, table


def backups(cluster: Cluster, arguments: Namespace) -> int:
    record, vault = cluster.history(), cluster.vault
    rows: list[tuple[int, str, int | None, str]] = []
    for generation in record.history:
        number = generation.number
        snapshots = list(Snapshot.of(vault, generation))
        rows += [(number, "snapshot", each.revision, moment(each.time_ms)) for each in snapshots]
        start = snapshots[-1].revision if snapshots else generation.start
        if steps := list(plan.follow(vault, generation, start)):
            rows.append((number, "end of log", steps[-1].revisions[-1], moment(steps[-1].segment.time_ms)))
        if dumps := list(V2Dump.of(vault, generation)):
            rows.append((number, "first v2 keys", None, moment(dumps[0].time_ms)))
            rows.append((number, "last v2 keys", None, moment(dumps[-1].time_ms)))
    header = ("generation", "kind", "revision", "time")
    if arguments.json:
        print(json.dumps([dict(zip(header, row, strict=True)) for row in rows], indent=2))
    else:
        table([[name.upper() for name in header], *([cell or "" for cell in row] for row in rows)])
        print("\nThe change log also restores the times and revisions between a generation's rows.")
    return 0
