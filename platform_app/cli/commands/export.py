"""The `export` command, which writes a standard etcd snapshot from the backups without changing the vault."""

import json
import tempfile
from argparse import Namespace
from pathlib import Path

from etcd_agent.runtime.backup import snapshot
from etcd_agent.runtime.files import replace
from platform_app.cli.errors import CommandError
from platform_app.cli.terminal.text import moment
from platform_app.cli.vault import past
from platform_app.cli.vault.cluster import Cluster


def export(cluster: Cluster, arguments: Namespace) -> int:
    target: Path = arguments.file
    v2_target = Path(f"{target}.v2.json")
    for path in (target, v2_target):
        if path.exists():
            raise CommandError(f"{path} exists: remove it, or name another file")
    if not target.parent.is_dir():
        raise CommandError(f"the folder {target.parent} does not exist")

    record = cluster.history()
    vault = cluster.vault
    with tempfile.TemporaryDirectory(dir=target.parent) as name:
        rebuilt = past.asked_for_or_newest(vault, record, arguments, Path(name))
        snapshot.append_checksum(rebuilt.path)
        rebuilt.path.chmod(0o600)
        rebuilt.path.replace(target)
    plan = rebuilt.plan
    print(f"Wrote {target}, at revision {plan.reaches.revision}, backed up {moment(plan.time_ms)}.")
    if rebuilt.v2_keys:
        replace(v2_target, json.dumps({"node": {"dir": True, "nodes": rebuilt.v2_keys.nodes}}).encode())
        print(f"Wrote {v2_target}, with the v2 keys, which no snapshot holds.")
    return 0
