"""Counts the keys that a restore of the whole cluster would change."""

from collections import Counter
from pathlib import Path
from typing import NamedTuple

from etcd_agent.runtime.backup import changes, leased, present, v2
from etcd_agent.runtime.vault.bucket import Vault
from etcd_agent.runtime.vault.record import Record
from platform_app.cli.commands.restore.sources import Source


class Impact(NamedTuple):
    unleased: int
    leased: int
    """The keys that differ, and have a lease on either side."""
    present_is_known: bool


def of(source: Source, vault: Vault, record: Record, folder: Path) -> Impact:
    now = present.rebuild(vault, record, folder)
    by_lease = Counter(each.leased for each in changes.differences(source.path, now.path if now else None))
    if source.v2_keys:
        past_nodes, present_nodes = source.v2_keys.nodes, now.v2_keys.nodes if now else ()
        without_ttl = v2.count_differences(leased.keep_present_v2(past_nodes, present_nodes), present_nodes)
        by_lease[False] += without_ttl
        by_lease[True] += v2.count_differences(past_nodes, present_nodes) - without_ttl
    return Impact(by_lease[False], by_lease[True], now is not None)
