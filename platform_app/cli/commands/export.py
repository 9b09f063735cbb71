"""`export`: a standard snapshot, of the end of the log or of the past. It only reads the vault."""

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

    record, vault = cluster.history(), cluster.vault
    with tempfile.TemporaryDirectory(dir=target.parent) as name:
        path, chosen, _, keys, _ = past.asked_for_or_newest(vault, record, arguments, Path(name))
        snapshot.append_checksum(path)
        path.chmod(0o600)
        path.replace(target)
    print(f"Wrote {target}, at revision {chosen.reaches.revision}, backed up {moment(chosen.time_ms)}.")
    if keys:
        replace(v2_target, json.dumps({"node": {"dir": True, "nodes": keys.nodes}}).encode())
        print(f"Wrote {v2_target}, with the v2 keys, which no snapshot holds.")
    return 0
