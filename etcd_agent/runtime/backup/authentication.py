"""Prevents a restore from disabling etcd authentication that an operator enabled by hand."""

from collections.abc import Collection, Iterator
from pathlib import Path

from etcd_agent.runtime.backup import snapshot
from etcd_agent.runtime.errors import Corrupt
from etcd_agent.runtime.etcd.storage.database import Database
from etcd_agent.runtime.log import log
from etcd_agent.runtime.vault.bucket import Vault
from etcd_agent.runtime.vault.catalog import GENERATION_ID, Snapshot, require_id
from etcd_agent.runtime.vault.objects import Missing
from etcd_agent.runtime.vault.record import Generation, Record


def keep_on(vault: Vault, record: Record, path: Path, clients: Collection[str]) -> None:
    """Enables authentication in the restored database at `path` if the cluster has it enabled now.

    The users and roles come from the cluster's newest usable snapshot. If that snapshot gives none of
    `clients` a role, authentication stays off, so that a restore can undo a lockout of every client.
    """
    with Database(path) as restored:
        if restored.auth_enabled:
            return
    copy = path.with_name("present.db")
    for generation, backup in _newest_first(vault, record):
        if not backup.auth_enabled:
            return
        try:
            require_id(vault.head(backup.key).metadata.get(GENERATION_ID), generation)
            vault.download(backup.key, copy)
            snapshot.verify(copy)
        except (Corrupt, Missing):
            continue  # Try an older snapshot: the restore may be meant to repair this damage.
        with Database(copy) as present, Database(path, writable=True) as restored:
            if present.users_with_roles() & {*clients}:
                restored.take_users(present)
                restored.commit(granted={})
                log("authentication kept on", users_from=backup.key)
        copy.unlink()
        return


def _newest_first(vault: Vault, record: Record) -> Iterator[tuple[Generation, Snapshot]]:
    """Yields the snapshots of every generation, beginning with those that have the newest users and roles."""
    for generation in reversed(record.history):
        for backup in sorted(Snapshot.of(vault, generation), key=lambda each: each.auth, reverse=True):
            yield generation, backup
