"""Prepares the data for a whole-cluster restore, and verifies it before any member stops."""

import uuid
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from pydantic import BaseModel, ValidationError

from etcd_agent.runtime.backup import v2
from etcd_agent.runtime.etcd import users, versions
from etcd_agent.runtime.etcd.snapshot_version import check_snapshot
from etcd_agent.runtime.etcd.storage.database import Database
from etcd_agent.runtime.vault.bucket import Vault
from etcd_agent.runtime.vault.catalog import UPLOADS, Snapshot, V2Dump, now_ms
from etcd_agent.runtime.vault.record import Record, Restore
from etcd_agent.runtime.vault.status import Status
from platform_app.cli.commands.restore.snapshot_file import as_snapshot
from platform_app.cli.errors import CommandError
from platform_app.cli.terminal.text import mebibytes, moment
from platform_app.cli.vault import past
from platform_app.cli.vault.cluster import Cluster, latest_members


class Source(NamedTuple):
    """The verified data that a restore will put in place, from the backups or from a file."""

    description: str
    path: Path
    """The database file on the user's machine."""
    v2_keys: v2.Keys | None
    request: Callable[[], Restore]
    """Uploads any files that the agents will need, and returns the request to write into the record."""


class V2Node(BaseModel, hide_input_in_errors=True):
    key: str
    value: str = ""
    dir: bool = False
    ttl: int = 0
    expiration: str = ""
    modifiedIndex: int = 0
    nodes: list["V2Node"] = []

    def highest_index(self) -> int:
        return max([self.modifiedIndex, *(node.highest_index() for node in self.nodes)])


class V2Root(BaseModel):
    nodes: list[V2Node] = []


class V2Listing(BaseModel):
    """The v2 API's answer to GET /v2/keys?recursive=true."""

    node: V2Root


def from_backups(vault: Vault, record: Record, arguments: Namespace, folder: Path) -> Source:
    rebuilt = past.asked_for(vault, record, arguments, folder)
    point = rebuilt.plan.reaches
    dump = rebuilt.dump
    backed_up = moment(rebuilt.plan.time_ms)
    description = f"revision {point.revision} of generation {point.generation}, backed up {backed_up}"
    if dump:
        description += f", and the v2 keys of {moment(dump.time_ms)}"
    newest = max(Snapshot.listed(vault, record.history[-1].number), default=rebuilt.plan.snapshot)
    if newest.auth != rebuilt.plan.snapshot.auth:
        print("Warning: etcd's users or roles have changed since. Those that were made by hand go back too.")
    request = Restore(
        id=uuid.uuid4().hex,
        point=point if arguments.leased_keys else None,
        guarded_point=None if arguments.leased_keys else point,
        unusable=rebuilt.unusable,
        v2=dump.key if dump else None,
        leased_keys=arguments.leased_keys,
    )
    return Source(description, rebuilt.path, rebuilt.v2_keys, lambda: request)


def from_file(
    cluster: Cluster, record: Record, report: Status | None, arguments: Namespace, folder: Path
) -> Source:
    vault = cluster.vault
    path = arguments.file
    v2_path = arguments.v2_keys
    checked = as_snapshot(path, folder)
    # Check that the members' oldest etcd version can read the snapshot. If the cluster is down, use the
    # members that ran last, because the cluster will come back with their etcd version or the next one.
    members = latest_members(record)
    if members:
        check_snapshot(checked, min((each.version for each in members), key=versions.parse))
    if report and checked.stat().st_size > report.quota_bytes:
        raise CommandError(
            f"the keys in --file {path} take {mebibytes(checked.stat().st_size)}, which is over the quota of "
            f"{mebibytes(report.quota_bytes)}: raise etcd.memory_mib, and deploy"
        )
    has_v2_keys = any(V2Dump.listed(vault))
    if v2_path and not has_v2_keys:
        raise CommandError("this cluster has no v2 keys: leave --v2-keys out")
    if has_v2_keys and not v2_path:
        raise CommandError("a snapshot holds no v2 keys, so this would delete them all: add --v2-keys")
    keys = _read_v2(v2_path) if v2_path else None
    if not any(each.enforces_access for each in members):
        # With --vault there are no stack outputs, so the clients' names come from the record's certificates.
        clients = {*cluster.secrets} or {each.client for each in record.certificates if not each.revoked}
        _warn_of_lockout(checked, clients)

    def request() -> Restore:
        name = uuid.uuid4().hex
        stem = f"{UPLOADS}{now_ms()}-{name}"
        vault.upload(checked, f"{stem}.db")
        if keys:
            vault.put(f"{stem}.json.gz", keys.encode())
        return Restore(id=name, upload=f"{stem}.db", v2=f"{stem}.json.gz" if keys else None)

    description = f"the snapshot {path}" + (f" and the v2 keys in {v2_path}" if v2_path else "")
    return Source(description, checked, keys, request)


def _warn_of_lockout(snapshot: Path, clients: set[str]) -> None:
    """Warns of the clients that would be locked out because the snapshot has authentication on.

    Without `etcd.access` the agents create no users, so each client needs a user with a role in the snapshot.
    """
    with Database(snapshot) as database:
        # ENABLED_ROLE marks authentication that agents turned on. Without `etcd.access`, the agents turn such
        # authentication off again, so no client is locked out.
        if not database.auth_enabled or database.has_role(users.ENABLED_ROLE):
            return
        locked_out = clients - database.users_with_roles()
    if locked_out:
        print(
            "Warning: the snapshot has authentication on, and no user with a role for these clients: "
            f"{', '.join(sorted(locked_out))}.\n"
            "They will be locked out, unless they log in with a password. First declare their rights in "
            "etcd.access and deploy, or give them users and roles in the old etcd and take another snapshot."
        )


def _read_v2(path: Path) -> v2.Keys:
    try:
        listing = V2Listing.model_validate_json(path.read_text(encoding="utf-8-sig"))
    except (ValidationError, UnicodeDecodeError) as error:
        raise CommandError(
            f"--v2-keys {path} is not the answer to GET /v2/keys?recursive=true, in UTF-8"
        ) from error
    return v2.Keys(
        index=max((node.highest_index() for node in listing.node.nodes), default=0),
        nodes=tuple(node.model_dump(exclude_defaults=True) for node in listing.node.nodes),
    )
