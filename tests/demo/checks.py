"""Checks that this machine can run the demo. A failed check exits with the cause and the cure."""

import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

from etcd_agent.runtime.etcd.versions import parse
from etcd_agent.runtime.names import CLIENT_PORT, PEER_PORT
from etcd_fargate.settings import EtcdSettings
from tests.support.tools import search_path

OLDEST_ETCD, DEFAULT_ETCD = "3.5.16", EtcdSettings().version


def require_etcd():
    """Returns the folder of etcd, etcdctl and etcdutl. Exits if one is missing or etcd is too old."""
    etcd = shutil.which("etcd", path=search_path())
    if not etcd:
        problem = "none was found (only on Debian does the demo fetch one by itself)"
    elif missing := [name for name in ("etcdctl", "etcdutl") if not Path(etcd).with_name(name).exists()]:
        problem = f"{etcd} has no {' or '.join(missing)} beside it"
    elif parse(version := subprocess.check_output([etcd, "--version"], text=True).split()[2]) < parse(
        OLDEST_ETCD
    ):
        problem = f"{etcd} is {version}"
    else:
        return Path(etcd).parent
    sys.exit(
        f"The demo needs etcd {OLDEST_ETCD} or later, but {problem}.\n"
        "Unpack a release from https://github.com/etcd-io/etcd/releases, and set ETCD_BIN to its folder.\n"
        "On x86-64, these lines do so:\n\n"
        f"    .github/download_etcd.sh {DEFAULT_ETCD}\n"
        f"    ETCD_BIN=build/etcd/{DEFAULT_ETCD} make demo\n"
    )


def require_free_ports(address):
    """Exits if etcd's ports are taken at this address.

    Each demo has its own random loopback addresses, so the usual cause is a server that listens on 0.0.0.0.
    """
    for port in (CLIENT_PORT, PEER_PORT):
        try:
            socket.create_server((address, port)).close()
        except OSError as error:
            sys.exit(
                f"The demo cannot listen on {address}:{port}: {os.strerror(error.errno)}.\n"
                f"If your own etcd or container listens on 0.0.0.0:{port}, stop it or bind it to 127.0.0.1."
            )
