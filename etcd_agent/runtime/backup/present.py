"""Rebuilds the present, for a restore to compare the past with."""

from pathlib import Path
from typing import NamedTuple

from etcd_agent.runtime.backup import plan, v2
from etcd_agent.runtime.backup.rebuild import Damage, Rebuild
from etcd_agent.runtime.vault.bucket import Vault
from etcd_agent.runtime.vault.catalog import Segment, Snapshot
from etcd_agent.runtime.vault.record import Record


class Present(NamedTuple):
    path: Path
    plan: plan.Plan


def rebuild(vault: Vault, record: Record, scratch: Path) -> Present | None:
    """None if damage hides the end of the backups. An earlier state must not pass for the present."""
    last = record.history[-1]
    saved = max((each.revision for each in Snapshot.of(vault, last)), default=last.start)
    end = max((each.last for each in Segment.of(vault, last, since=saved)), default=saved)
    (folder := scratch / "present").mkdir()
    rebuilt = Rebuild(vault, record, folder, {})
    try:
        chosen = rebuilt.build(plan.newest(record), check_pages=True)
    except plan.NoBackup:
        return None
    whole = chosen.reaches.generation == last.number and chosen.reaches.revision >= end
    return Present(rebuilt.path, chosen) if whole else None


def v2_keys(vault: Vault, record: Record) -> v2.Keys:
    """Empty if their last backup is damaged."""
    damage: Damage = {}
    try:
        keys = v2.newest(vault, record.history[-1], damage)
    except plan.NoBackup:
        return v2.Keys()
    return v2.Keys() if damage else keys
