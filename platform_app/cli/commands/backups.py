"""The `backups` command, which lists the times and revisions that can be restored."""

import json
from argparse import Namespace
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from etcd_agent.runtime.backup import plan
from etcd_agent.runtime.names import RUN_REPAIR
from etcd_agent.runtime.vault.bucket import Vault
from etcd_agent.runtime.vault.catalog import Snapshot, V2Dump
from etcd_agent.runtime.vault.record import Generation
from platform_app.cli.terminal import progress
from platform_app.cli.terminal.text import moment, table
from platform_app.cli.vault.cluster import Cluster
from platform_app.cli.vault.spans import Span, restorable


class Row(NamedTuple):
    generation: int
    kind: str
    revision: int | None
    time_ms: int


def backups(cluster: Cluster, arguments: Namespace) -> int:
    record = cluster.history()
    vault = cluster.vault
    with progress.step("Listing the backups"):
        # List the rows before the spans. A running cluster keeps adding backups, and a row that is newer than
        # the spans would be left out.
        listed = [row for generation in record.history for row in _rows(vault, generation)]
        spans = list(restorable(vault, record))
    rows = list(_within(spans, listed))
    if arguments.json:
        print(json.dumps([_as_json(row, span) for row, span in rows], indent=2))
    elif spans:
        _print_text(spans, [row for row, _ in rows])
    else:
        print(f"Nothing can be restored: {RUN_REPAIR}.")
    return 0


def _rows(vault: Vault, generation: Generation) -> Iterator[Row]:
    number = generation.number
    snapshots = list(Snapshot.of(vault, generation))
    yield from (Row(number, "snapshot", each.revision, each.time_ms) for each in snapshots)
    start = snapshots[-1].revision if snapshots else generation.start
    if steps := list(plan.follow(vault, generation, start)):
        yield Row(number, "end of log", steps[-1].revisions[-1], steps[-1].segment.time_ms)
    if dumps := list(V2Dump.of(vault, generation)):
        yield Row(number, "first v2 keys", None, dumps[0].time_ms)
        yield Row(number, "last v2 keys", None, dumps[-1].time_ms)


def _within(spans: Sequence[Span], rows: Iterable[Row]) -> Iterator[tuple[Row, Span]]:
    """Yields each restorable row together with its span, with the row's time clamped to that span."""
    for row in rows:
        own = [each for each in spans if each.generation == row.generation]
        if row.revision is None:
            matching = [each for each in own if each.first_ms <= row.time_ms] or own[:1]
        else:
            matching = [each for each in own if each.holds(row.revision)]
        if matching:
            span = matching[-1]
            yield row._replace(time_ms=min(max(row.time_ms, span.first_ms), span.last_ms)), span


def _print_text(spans: Sequence[Span], rows: Sequence[Row]) -> None:
    print(f"Any time or revision in {'this span' if len(spans) == 1 else 'these spans'} can be restored:")
    for span in spans:
        print(
            f"  {moment(span.first_ms)} to {moment(span.last_ms)}, "
            f"revisions {span.first} to {span.last} of generation {span.generation}"
        )
    print()
    cells = ((row.generation, row.kind, row.revision or "", moment(row.time_ms)) for row in rows)
    table([("GENERATION", "KIND", "REVISION", "TIME"), *cells])


def _as_json(row: Row, span: Span) -> dict[str, object]:
    return {
        "generation": row.generation,
        "kind": row.kind,
        "revision": row.revision,
        "time": moment(row.time_ms),
        "span": {
            "first": {"revision": span.first, "time": moment(span.first_ms)},
            "last": {"revision": span.last, "time": moment(span.last_ms)},
        },
    }
