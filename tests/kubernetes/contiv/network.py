"""The nodes' isolated network: a bridge in a new network namespace, with no route to the outside."""

import contextlib
from pathlib import Path

from tests.kubernetes.contiv.images import run
from tests.support import namespaces

# The bridge's address, at which the nodes reach the API server and the AWS emulator.
HUB = "10.250.0.1"


@contextlib.contextmanager
def inside(pid):
    """Moves the calling thread into the network namespace of process `pid` until the block ends.

    Sockets, threads and processes that are created in the block stay in that namespace.
    """
    with Path(f"/proc/{pid}/ns/net").open() as namespace, namespaces.entered(namespace):
        yield


@contextlib.contextmanager
def private_network():
    """Creates the namespace and its bridge, and keeps the calling thread in it until the block ends."""
    with namespaces.create() as namespace, namespaces.entered(namespace):
        ip("link set lo up", "link add bridge type bridge", f"address add {HUB}/24 dev bridge")
        # Fix the bridge's MAC address. By default a bridge uses the lowest MAC address of its ports, which
        # changes as nodes are added and removed.
        ip("link set bridge address 02:00:00:00:00:01 up")
        yield


def plug(pid, address):
    """Connects a process's network namespace to the bridge, and returns the name of the link's bridge end."""
    link = f"host{address.rpartition('.')[2]}"
    ip(f"link add {link} type veth peer name eth0 netns {pid}", f"link set {link} master bridge up")
    with inside(pid):
        ip("link set lo up", f"address add {address}/24 dev eth0", "link set eth0 up")
        ip(f"route add default via {HUB}")
    return link


def ip(*commands):
    for command in commands:
        run("ip", *command.split())
