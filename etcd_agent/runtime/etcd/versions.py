"""Decides which versions of etcd can share a cluster.

Every CDK synth imports this module, so it must not import gRPC or boto3.
"""

import subprocess
from collections.abc import Iterable

Version = tuple[int, ...]

# For each minor version, the oldest patch release from which etcd supports upgrading to the next minor.
UPGRADES_FROM: dict[Version, Version] = {(3, 5): (3, 5, 32), (3, 6): (3, 6, 11)}


def installed() -> str:
    return subprocess.check_output(["etcd", "--version"], text=True).split()[2]


def parse(version: str) -> Version:
    return tuple(map(int, version.split("-")[0].split(".")))


def refusal(joining: str, running: Iterable[str]) -> str | None:
    """Returns why etcd at version `joining` cannot join members at the `running` versions, or None if it can.

    The oldest running version decides, because a cluster runs at its oldest member's version.
    """
    oldest = min(running, key=parse, default=joining)
    new, old = parse(joining), parse(oldest)
    new_minor, old_minor = new[:2], old[:2]
    needed = UPGRADES_FROM.get(old_minor, old)
    if new_minor < old_minor:
        cure = f"set etcd.version to {oldest} or later"
    elif new_minor > (old[0], old[1] + 1):
        cure = f"deploy {old[0]}.{old[1] + 1} first"
    elif new_minor > old_minor and old < needed:
        cure = f"deploy {'.'.join(map(str, needed))} or a later patch first"
    else:
        return None
    return f"etcd {joining} cannot join a cluster at {oldest}: {cure}"
