"""Rebuilds the cluster's present data from its newest backups, for a restore to compare with the past."""

from pathlib import Path
from typing import NamedTuple

from etcd_agent.runtime.backup import plan, v2
from etcd_agent.runtime.backup.rebuild import Damage, Rebuild
from etcd_agent.runtime.vault.bucket import Vault
from etcd_agent.runtime.vault.catalog import Segment, Snapshot, V2Dump
from etcd_agent.runtime.vault.record import Generation, Record
from etcd_agent.runtime.vault.status import Status, read_status


class Present(NamedTuple):
    path: Path
    v2_keys: v2.Keys


def known_end(
    record: Record, generation: Generation, snapshots: list[Snapshot], report: Status | None
) -> int:
    """Returns the highest revision that the generation is known to have reached, without reading its log.

    The evidence is the record, the snapshots and the leader's report. A change log that ends before this
    revision has lost its last segments.
    """
    points = [record.sealed, *(each.continues for each in record.history)]
    revisions = [point.revision for point in points if point and point.generation == generation.number]
    if report and report.generation == generation.number:
        revisions.append(report.backed_up_revision)
    return max([generation.start, *revisions, *(each.revision for each in snapshots)])


def rebuild(vault: Vault, record: Record, scratch: Path) -> Present | None:
    """Rebuilds the newest state in a folder under `scratch`.

    Returns None if the last backups are damaged or missing, so that an earlier state is never mistaken for
    the present.
    """
    last = record.history[-1]
    report = read_status(vault)
    known = known_end(record, last, list(Snapshot.of(vault, last)), report)
    end = max((each.last for each in Segment.of(vault, last, since=known)), default=known)
    folder = scratch / "present"
    folder.mkdir()
    rebuilt = Rebuild(vault, record, folder, {})
    try:
        reaches = rebuilt.build(plan.newest(record), check_pages=True).reaches
        keys = _v2_keys(vault, last, report) if any(V2Dump.listed(vault)) else v2.Keys()
    except plan.NoBackup:
        return None
    complete = reaches.generation == last.number and reaches.revision >= end
    return Present(rebuilt.path, keys) if complete and keys else None


def _v2_keys(vault: Vault, generation: Generation, report: Status | None) -> v2.Keys | None:
    """Returns the newest v2 keys, or None if a newer dump is damaged or, by the leader's report, missing."""
    damage: Damage = {}
    keys = v2.newest(vault, generation, damage)
    reported = report.v2_index if report and report.generation == generation.number else 0
    return None if damage or keys.index < reported else keys
