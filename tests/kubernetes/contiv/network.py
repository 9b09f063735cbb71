"""A private network with no way out: a bridge in a new namespace, which the calling thread enters."""

import contextlib
from pathlib import Path

from tests.kubernetes.contiv.images import run
from tests.support import namespaces

HUB = "10.250.0.1"


@contextlib.contextmanager
def inside(pid):
    """Sockets, threads and processes made in this block belong to that process's network."""
    with Path(f"/proc/{pid}/ns/net").open() as namespace, namespaces.entered(namespace):
        yield


@contextlib.contextmanager
def private_network():
    with namespaces.create() as namespace, namespaces.entered(namespace):
        ip("link set lo up", "link add bridge type bridge", f"address add {HUB}/24 dev bridge")
        # A bridge otherwise takes the lowest address of its ports, and changes it as hosts come and go.
        ip("link set bridge address 02:00:00:00:00:01 up")
        yield


def plug(pid, address):
    """Connects a process's network namespace to the bridge. Returns the link's name on this side."""
    link = f"host{address.rpartition('.')[2]}"
    ip(f"link add {link} type veth peer name eth0 netns {pid}", f"link set {link} master bridge up")
    with inside(pid):
        ip("link set lo up", f"address add {address}/24 dev eth0", "link set eth0 up")
        ip(f"route add default via {HUB}")
    return link


def ip(*commands):
    for command in commands:
        run("ip", *command.split())
