"""Works out from the snapshots which generations a record lacks, when no version of it has them."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping

from etcd_agent.runtime.vault.catalog import GENERATION_ID, Snapshot
from etcd_agent.runtime.vault.record import Generation, Record


def with_snapshots(
    record: Record, snapshots: Iterable[Snapshot], metadata: Callable[[str], Mapping[str, str]]
) -> Record:
    """Adds the generations that began after the record was written. `metadata` takes a snapshot's key."""
    since_ms = record.history[-1].began_ms if record.history else 0
    unclaimed = [
        each for each in snapshots if each.generation > record.generation and each.time_ms > since_ms
    ]
    added = []
    for number, group in itertools.groupby(_last_cluster(unclaimed), lambda each: each.generation):
        newest_first = list(group)
        last, first = newest_first[0], newest_first[-1]
        added.append(
            Generation(
                number=number,
                id=metadata(last.key).get(GENERATION_ID),
                began_at=first.time_ms / 1000,
                start=first.revision,
                reason="unknown",
            )
        )
    if not added:
        return record
    return record.replace(generation=added[0].number, history=(*record.history, *reversed(added)))


def _last_cluster(snapshots: Iterable[Snapshot]) -> Iterator[Snapshot]:
    """Goes back in time until a generation's number rises or its snapshots reach a first start."""
    later = None
    for each in sorted(snapshots, key=lambda each: each.time_ms, reverse=True):
        if later and each.generation > later.generation:
            return
        if later and later.revision == 1 and each.revision > 1:
            return
        yield (later := each)
