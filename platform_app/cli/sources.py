"""What a restore is made from, fully verified before any member stops."""

import tempfile
import uuid
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from pydantic import BaseModel, ValidationError

from etcd_agent.runtime.backup import plan, snapshot, v2
from etcd_agent.runtime.vault.bucket import Vault
from etcd_agent.runtime.vault.catalog import UPLOADS, Corrupt, Snapshot, V2Dump, now_ms
from etcd_agent.runtime.vault.record import Record, Restore
from etcd_agent.runtime.vault.status import Status
from platform_app.cli.backups import SEE_BACKUPS, at_revision, at_time
from platform_app.cli.cluster import CommandError
from platform_app.cli.text import mebibytes, moment

# At offset 16 of every bbolt database.
BBOLT_MAGIC = (0xED0CDAED).to_bytes(4, "little")


class Source(NamedTuple):
    description: str
    request: Callable[[], Restore]
    """Uploads whatever the agent will need."""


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


def from_backups(vault: Vault, record: Record, arguments: Namespace) -> Source:
    when = arguments.time
    point = at_time(vault, record, when) if when else at_revision(record, arguments.revision)
    asked = f"--time {when.isoformat()}" if when else f"--revision {point.revision}"
    limit = when.timestamp() * 1000 if when else plan.END
    # A later snapshot of the same revision has later users and roles.
    snapshots = Snapshot.listed(vault, point.generation)
    unusable = {each.key for each in snapshots if each.time_ms > limit and each.revision <= point.revision}
    with tempfile.TemporaryDirectory() as folder:
        try:
            chosen = plan.fetch(vault, record, point, Path(folder), unusable)
        except plan.NoBackup as error:
            raise CommandError(f"no usable backup is as old as {asked}: {SEE_BACKUPS}") from error
    if chosen.reaches != point:
        raise CommandError(
            f"the backups reach revision {chosen.reaches.revision}, not {asked}: {SEE_BACKUPS}"
        )

    description = (
        f"revision {point.revision} of generation {point.generation}, backed up {moment(chosen.time_ms)}"
    )
    dump = None
    if any(V2Dump.listed(vault)):
        if not when and plan.choose(vault, record, point.replace(revision=plan.END)).reaches != point:
            limit = chosen.time_ms
        dump = max(
            (each for each in V2Dump.listed(vault, point.generation) if each.time_ms <= limit), default=None
        )
        if dump is None:
            raise CommandError(f"no backup of the v2 keys is as old as {asked}: {SEE_BACKUPS}")
        try:
            v2.decode(vault.get(dump.key))
        except Corrupt as error:
            raise CommandError(
                f"{dump.key} is damaged: choose a time before {moment(dump.time_ms)}"
            ) from error
        description += f", and the v2 keys of {moment(dump.time_ms)}"
    request = Restore(
        id=uuid.uuid4().hex, point=point, unusable=tuple(unusable), v2=dump.key if dump else None
    )
    return Source(description, lambda: request)


def from_file(vault: Vault, path: Path, v2_path: Path | None, report: Status | None) -> Source:
    _check_snapshot(path)
    if report and path.stat().st_size > report.quota_bytes:
        raise CommandError(
            f"--file {path} is over the quota of {mebibytes(report.quota_bytes)}: "
            "defragment its etcd first, or raise etcd.memory_mib"
        )
    if any(V2Dump.listed(vault)) != bool(v2_path):
        raise CommandError(
            "this cluster has no v2 keys: leave --v2-keys out"
            if v2_path
            else "a snapshot holds no v2 keys, so this would delete them all: add --v2-keys"
        )
    keys = _read_v2(v2_path) if v2_path else None

    def request() -> Restore:
        name = uuid.uuid4().hex
        stem = f"{UPLOADS}{now_ms()}-{name}"
        print(f"Uploading {path}.")
        vault.upload(path, f"{stem}.db")
        if keys:
            vault.put(f"{stem}.json.gz", keys.encode())
        return Restore(id=name, upload=f"{stem}.db", v2=f"{stem}.json.gz" if keys else None)

    return Source(f"the snapshot {path}" + (f" and the v2 keys in {v2_path}" if v2_path else ""), request)


def _check_snapshot(path: Path) -> None:
    try:
        with path.open("rb") as file:
            if file.read(20)[16:] != BBOLT_MAGIC:
                raise Corrupt("it is not an etcd database")
        snapshot.verify(path)
    except Corrupt as error:
        raise CommandError(f"--file {path}: {error}. Take one with `etcdctl snapshot save`") from error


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
