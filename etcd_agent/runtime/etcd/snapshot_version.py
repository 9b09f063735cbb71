"""Which snapshots a version of etcd can take."""

from pathlib import Path

from etcd_agent.runtime.errors import AgentError
from etcd_agent.runtime.etcd.storage.database import Database
from etcd_agent.runtime.etcd.versions import parse


def check_snapshot(path: Path, version: str) -> None:
    """Refuses a snapshot from a later minor release than `version`. etcd migrates an earlier one by itself.

    Starting etcd on the data is no test: 3.5 ignores a later storage version, but keeps it in every
    snapshot, and 3.6 then refuses them all.
    """
    with Database(path) as database:
        release = database.minor_release
    if release and release > parse(version)[:2]:
        theirs = "{}.{}".format(*release)
        raise AgentError(
            f"the snapshot is from etcd {theirs}, and this cluster runs {version}: first upgrade "
            f"etcd.version to {theirs}, one minor release at a time, or restore into a new stack that has it"
        )
