"""`export`: a standard snapshot, of the end of the log or of the past. It only reads the vault."""

import contextlib
import json
import tempfile
from argparse import Namespace
from pathlib import Path

from etcd_agent.runtime.backup import plan, snapshot, v2
from etcd_agent.runtime.backup.rebuild import Damage, Rebuild
from etcd_agent.runtime.files import replace
from etcd_agent.runtime.names import RUN_REPAIR
from etcd_agent.runtime.vault.bucket import Vault
from etcd_agent.runtime.vault.catalog import Segment, V2Dump
from etcd_agent.runtime.vault.record import Point, Record
from platform_app.cli import past
from platform_app.cli.cluster import Cluster, CommandError
from platform_app.cli.text import moment


def export(cluster: Cluster, arguments: Namespace) -> int:
    target: Path = arguments.file
    v2_target = Path(f"{target}.v2.json")
    for path in (target, v2_target):
        if path.exists():
            raise CommandError(f"{path} exists: remove it, or name another file")
    if not target.parent.is_dir():
        raise CommandError(f"the folder {target.parent} does not exist")

    record, vault = cluster.history(), cluster.vault
    with tempfile.TemporaryDirectory(dir=target.parent) as name:
        if arguments.time or arguments.revision is not None:
            path, chosen, dump, _ = past.asked_for(vault, record, arguments, Path(name))
            keys = v2.decode(vault.get(dump.key)) if dump else None
        else:
            path, chosen, keys = _newest(vault, record, Path(name))
        snapshot.append_checksum(path)
        path.chmod(0o600)
        path.replace(target)
    print(f"Wrote {target}, at revision {chosen.reaches.revision}, backed up {moment(chosen.time_ms)}.")
    if keys:
        replace(v2_target, json.dumps({"node": {"dir": True, "nodes": keys.nodes}}).encode())
        print(f"Wrote {v2_target}, with the v2 keys, which no snapshot holds.")
    return 0


def _newest(vault: Vault, record: Record, folder: Path) -> tuple[Path, plan.Plan, v2.Keys | None]:
    damage: Damage = {}
    rebuild = Rebuild(vault, record, folder, damage)
    chosen = _latest_generation(rebuild, record)
    end = chosen.reaches
    generation = record.find(end.generation)
    keys = v2.newest(vault, generation, damage) if any(V2Dump.of(vault, generation)) else None
    for key in sorted(damage):
        print(f"Warning: {key} was not used: {damage[key]}.")
    for later in (each.number for each in record.history if each.number > end.generation):
        print(f"Warning: generation {later} has no usable snapshot, and is left out.")
    if any(Segment.of(vault, generation, since=end.revision + 1)):
        print(f"Warning: the log lacks revision {end.revision + 1}, so the later ones are left out.")
    return rebuild.path, chosen, keys


def _latest_generation(rebuild: Rebuild, record: Record) -> plan.Plan:
    """A replica's record can name a generation whose snapshot has not arrived."""
    for generation in reversed(record.history):
        with contextlib.suppress(plan.NoBackup):
            return rebuild.build(Point(generation=generation.number, revision=plan.END), check_pages=True)
    raise CommandError(f"the vault has no usable snapshot: {RUN_REPAIR}, and then `verify --all`")
