"""`export`: a standard snapshot, current to the end of the log."""

import json
import shutil
import tempfile
import time
from argparse import Namespace
from pathlib import Path

from etcd_agent.runtime.backup import plan, staging, v2
from etcd_agent.runtime.config import DAY
from etcd_agent.runtime.etcd.flags import url
from etcd_agent.runtime.files import replace
from etcd_agent.runtime.tls.authority import Authority, new_key
from etcd_agent.runtime.tls.certificates import LOOPBACK, TlsFiles
from etcd_agent.runtime.vault.catalog import V2Dump
from etcd_agent.runtime.vault.record import Point
from platform_app.cli.cluster import POLL_SECONDS, Cluster, CommandError, is_current

LEADER_SECONDS = 900


def export(cluster: Cluster, arguments: Namespace) -> int:
    target: Path = arguments.file
    v2_target = Path(f"{target}.v2.json")
    for path in (target, v2_target):
        if path.exists():
            raise CommandError(f"{path} exists: remove it, or name another file")
    if not target.parent.is_dir():
        raise CommandError(f"the folder {target.parent} does not exist")

    record, vault, bad = cluster.record(), cluster.vault, set[str]()
    with tempfile.TemporaryDirectory(dir=target.parent) as name:
        folder = Path(name)
        chosen = plan.fetch(vault, record, _end(cluster), folder, bad)
        path = _replayed(chosen, folder) if chosen.steps else plan.local(folder, chosen.snapshot.key)
        path.chmod(0o600)
        path.replace(target)
    for key in sorted(bad):
        print(f"Warning: {key} is damaged, and was not used.")
    print(f"Wrote {target}, at revision {chosen.reaches.revision}.")
    if any(V2Dump.listed(vault, chosen.reaches.generation)):
        keys = v2.newest(vault, chosen.reaches.generation, bad)
        replace(v2_target, json.dumps({"node": {"dir": True, "nodes": keys.nodes}}).encode())
        print(f"Wrote {v2_target}, with the v2 keys, which no snapshot holds.")
    return 0


def _end(cluster: Cluster) -> Point:
    """The end of the log. A running leader is asked to take a snapshot there, which spares the replay."""
    record, vault = cluster.record(), cluster.vault
    newest = plan.newest(record)
    chosen = plan.choose(vault, record, newest)
    if not chosen.steps or not is_current(cluster.last_status(), record):
        return newest
    end = chosen.reaches
    print("Asking the leader for a snapshot.")
    vault.update(lambda now: now.replace(snapshot_through=max(now.snapshot_through, end.revision)))
    deadline = time.monotonic() + LEADER_SECONDS
    while time.monotonic() < deadline and is_current(cluster.last_status(), record):
        taken = plan.choose(vault, record, newest).snapshot
        if taken.revision >= end.revision:
            return newest.replace(revision=taken.revision)
        time.sleep(POLL_SECONDS)
    return newest


def _replayed(chosen: plan.Plan, folder: Path) -> Path:
    if not (shutil.which("etcd") and shutil.which("etcdutl")):
        raise CommandError(
            "the log runs past the last snapshot and no leader can take another: "
            "put etcd and etcdutl on the PATH, so that it can be replayed here"
        )
    print("Replaying the change log.")
    files = TlsFiles(folder / "tls")
    files.renew(Authority.create(new_key(), "export"), LOOPBACK, (), DAY)
    private = staging.Staging(files, "export", folder / "data", url(LOOPBACK, 0), "export", logged=False)
    # Not zero if the log crosses into a later generation, whose revisions are higher.
    skipped = chosen.reaches.revision - chosen.snapshot.revision - sum(len(s.revisions) for s in chosen.steps)
    private.unpack(plan.local(folder, chosen.snapshot.key), bump=skipped)
    with private.running() as etcd:
        staging.replay(etcd, chosen, folder)
        etcd.save(folder / "export.db")
    return folder / "export.db"
