"""Which versions of etcd can share a cluster, and which data they can take."""

import subprocess
from collections.abc import Iterable
from pathlib import Path

from etcd_agent.runtime.errors import AgentError
from etcd_agent.runtime.etcd.storage.database import Database

Version = tuple[int, ...]

# The oldest release from which etcd supports an upgrade to the next minor version.
UPGRADES_FROM: dict[Version, Version] = {(3, 5): (3, 5, 32), (3, 6): (3, 6, 11)}


def installed() -> str:
    return subprocess.check_output(["etcd", "--version"], text=True).split()[2]


def parse(version: str) -> Version:
    return tuple(map(int, version.split("-")[0].split(".")))


def refusal(mine: str, theirs: Iterable[str]) -> str | None:
    """Why my version cannot take over from theirs. A cluster runs at its oldest member's version."""
    oldest = min(theirs, key=parse, default=mine)
    new, old = parse(mine), parse(oldest)
    if new[:2] < old[:2]:
        cure = f"set etcd.version to {oldest} or later"
    elif new[:2] > (old[0], old[1] + 1):
        cure = f"deploy {old[0]}.{old[1] + 1} first"
    elif new[:2] > old[:2] and old < (needed := UPGRADES_FROM.get(old[:2], old)):
        cure = f"deploy {'.'.join(map(str, needed))} or a later patch first"
    else:
        return None
    return f"etcd {mine} cannot join a cluster at {oldest}: {cure}"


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
