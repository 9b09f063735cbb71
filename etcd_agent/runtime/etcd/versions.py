"""Which versions of etcd can share a cluster. Every synth imports this, so it needs no gRPC or boto3."""

import subprocess
from collections.abc import Iterable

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
