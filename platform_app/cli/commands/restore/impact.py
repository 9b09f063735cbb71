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
    """How many keys differ between the restored data and the present, and have no lease in either."""
    leased: int
    """How many keys differ, and have a lease (or, for v2 keys, a TTL) in the restored data or at present."""
    present_is_known: bool
    """False if the newest backups are damaged or missing. The counts then assume an empty cluster."""


def of(source: Source, vault: Vault, record: Record, folder: Path) -> Impact:
    now = present.rebuild(vault, record, folder)
    by_lease = Counter(each.leased for each in changes.differences(source.path, now.path if now else None))
    unleased_keys = by_lease[False]
    leased_keys = by_lease[True]
    if source.v2_keys:
        past_nodes = source.v2_keys.nodes
        present_nodes = now.v2_keys.nodes if now else ()
        without_ttl = v2.count_differences(leased.keep_present_v2(past_nodes, present_nodes), present_nodes)
        unleased_keys += without_ttl
        leased_keys += v2.count_differences(past_nodes, present_nodes) - without_ttl
    return Impact(unleased_keys, leased_keys, present_is_known=now is not None)
