"""Keeps a restore from turning off authentication that was turned on by hand."""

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
    """Gives the restored data the cluster's present users and roles, if only the cluster has it on.

    Users that admit none of the clients are not kept, so that a restore can undo such a lockout.
    """
    with Database(path) as restored:
        if restored.auth_enabled:
            return
    copy = path.with_name("present.db")
    for generation, backup in _newest_first(vault, record):
        if not backup.auth % 2:
            return
        try:
            require_id(vault.head(backup.key).metadata.get(GENERATION_ID), generation)
            vault.download(backup.key, copy)
            snapshot.verify(copy)
        except (Corrupt, Missing):
            continue  # The restore may be the cure for this very damage.
        with Database(copy) as present, Database(path, writable=True) as restored:
            if present.users_with_roles() & {*clients}:
                restored.take_users(present)
                restored.commit(granted={})
                log("authentication kept on", users_from=backup.key)
        copy.unlink()
        return


def _newest_first(vault: Vault, record: Record) -> Iterator[tuple[Generation, Snapshot]]:
    for generation in reversed(record.history):
        for backup in sorted(Snapshot.of(vault, generation), key=lambda each: each.auth, reverse=True):
            yield generation, backup
