"""The `history` command, which lists each put and delete under a prefix, across generations."""

import math
import tempfile
from argparse import Namespace
from collections.abc import Iterable
from datetime import datetime
from pathlib import Path

from etcd_agent.runtime.vault.record import Generation
from platform_app.cli.errors import CommandError
from platform_app.cli.terminal.json_output import lossless, print_list
from platform_app.cli.terminal.text import escaped, moment
from platform_app.cli.vault import past
from platform_app.cli.vault.changes import Change, Changes, Gap, HistoryRow, Period
from platform_app.cli.vault.cluster import Cluster

ROW = "{:<20}  {:>11}  {:<6}  {:>7}  {}"


def history(cluster: Cluster, arguments: Namespace) -> int:
    period = _period(arguments.since, arguments.until)
    record = cluster.history()
    past.warn_of_v2_keys(cluster.vault, "history")
    with tempfile.TemporaryDirectory() as folder:
        entries = Changes(cluster.vault, record, arguments.prefix, period, Path(folder))
        if arguments.json:
            print_list(map(_as_json, entries))
        else:
            _print_text(cluster, entries)
    return 0


def _period(since: datetime | None, until: datetime | None) -> Period:
    if since and until and since > until:
        raise CommandError(f"--since {since.isoformat()} is after --until {until.isoformat()}: swap them")
    # Times are printed rounded up to a second. Begin a second early, so that --since with the time printed on
    # a row includes that row.
    after_ms = (math.ceil(since.timestamp()) - 1) * 1000 if since else -math.inf
    return Period(after_ms, until.timestamp() * 1000 if until else math.inf)


def _print_text(cluster: Cluster, entries: Iterable[HistoryRow]) -> None:
    print(ROW.format("BACKED UP", "REVISION", "CHANGE", "BYTES", "KEY"))
    last_change = last_deletion = None
    for entry in entries:
        if isinstance(entry, Change):
            kind, size = ("delete", "") if entry.size is None else ("put", entry.size)
            key = escaped(entry.key) + ("  (dropped by a recovery)" if entry.dropped else "")
            print(ROW.format(moment(entry.time_ms), entry.revision, kind, size, key))
            last_change = entry
            if entry.size is None and not entry.dropped:
                last_deletion = entry
        elif isinstance(entry, Gap):
            print(f"-- {_describe_gap(entry)}")
        else:
            print(f"-- {_describe_generation(entry)}")
    if example := last_deletion or last_change:
        print("\netcd does not record who wrote. A row's time and revision both include its change.")
        print("For a key as it was just before, use the revision minus one:")
        print(f"  {past.suggestion(cluster, 'get', example.key, f'--revision {example.revision - 1}')}")
    else:
        print("\nThe log has no such change.")


def _describe_gap(gap: Gap) -> str:
    which = f"revision {gap.first}" if gap.first == gap.last else f"revisions {gap.first} to {gap.last}"
    return f"Gap at {which}: {gap.cause}."


def _describe_generation(generation: Generation) -> str:
    began = (
        f"Generation {generation.number} began {moment(generation.began_ms)} at revision {generation.start}"
    )
    if point := generation.continues:
        loss = " Later writes may have been lost." if generation.lossy else ""
        return f"{began}, recovered from revision {point.revision}.{loss}"
    if generation.reason == "first start":
        return f"{began}, with no keys."
    if generation.reason == "restore":
        return f"{began}: a restore replaced the keys, which no row shows."
    return f"{began}, from a snapshot. No row shows how its keys differ from the earlier ones."


def _as_json(entry: HistoryRow) -> dict[str, object]:
    if isinstance(entry, Change):
        return {
            "kind": "delete" if entry.size is None else "put",
            "generation": entry.generation,
            "revision": entry.revision,
            "time": moment(entry.time_ms),
            **lossless("key", entry.key),
            "size": entry.size,
            "dropped": entry.dropped,
        }
    if isinstance(entry, Gap):
        return {"kind": "gap", **entry._asdict()}
    return {
        "kind": "generation",
        "generation": entry.number,
        "revision": entry.start,
        "time": moment(entry.began_ms),
        "reason": entry.reason,
        "continues": entry.continues.revision if entry.continues else None,
        "lossy": entry.lossy,
    }
