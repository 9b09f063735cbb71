"""Checks that a snapshot is not too new for the cluster's version of etcd."""

from pathlib import Path

from etcd_agent.runtime.errors import AgentError
from etcd_agent.runtime.etcd.storage.database import Database
from etcd_agent.runtime.etcd.versions import parse


def check_snapshot(path: Path, version: str) -> None:
    """Raises AgentError if the snapshot comes from a later minor release of etcd than `version`.

    etcd migrates an older snapshot by itself. A trial start would not catch a newer snapshot: etcd 3.5
    ignores a later storage version but keeps it in every snapshot, and 3.6 then refuses all those snapshots.
    """
    with Database(path) as database:
        release = database.minor_release
    if release and release > parse(version)[:2]:
        needed = "{}.{}".format(*release)
        raise AgentError(
            f"the snapshot is from etcd {needed}, and this cluster runs {version}: first upgrade "
            f"etcd.version to {needed}, one minor release at a time, or restore into a new stack that has it"
        )
