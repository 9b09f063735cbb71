"""Runs HAProxy in the working folder, and changes its members and certificate while it runs."""

import os
import socket
import subprocess
import time
from collections import deque
from pathlib import Path

from .config import ProxyConfig

# The number of server slots in HAProxy. Even during a node group update there are at most nine member nodes.
SLOTS = 32


class HAProxy:
    def __init__(self, config: ProxyConfig, credentials: dict[str, str]) -> None:
        Path("ca.pem").write_text(credentials["ca"])
        Path("client.pem").write_text(_bundle(credentials))
        self._slot_by_address: dict[str, str] = {}
        # A freed slot goes to the back of this queue, so that it is reused last. A health check of its old
        # member may still be running. If that check passed, HAProxy would send clients to the slot's new
        # member, which may be a learner.
        self._free_slots = deque(f"members/slot{number}" for number in range(1, SLOTS + 1))
        # haproxy.cfg refers to these environment variables.
        variables = {
            "PROXY_PORT": str(config.port),
            "PROXY_SERVER_NAME": config.server_name,
            "PROXY_SLOTS": str(SLOTS),
        }
        self.process = subprocess.Popen(
            ["haproxy", "-db", "-f", str(Path(__file__).with_name("haproxy.cfg"))],
            env=os.environ | variables,
        )
        while not self._listening():
            if self.process.poll() is not None:
                raise SystemExit("HAProxy did not start: its reason is above")
            time.sleep(0.05)

    def set_members(self, addresses: list[str]) -> None:
        for address in self._slot_by_address.keys() - addresses:
            slot = self._slot_by_address.pop(address)
            _send(f"set server {slot} state maint; shutdown sessions server {slot}")
            self._free_slots.append(slot)
        new_addresses = [address for address in addresses if address not in self._slot_by_address]
        for address in new_addresses[: len(self._free_slots)]:
            slot = self._slot_by_address[address] = self._free_slots.popleft()
            # HAProxy treats a server that leaves maintenance as up, before any health check. Weight 0 keeps
            # traffic away until the server is marked down. After that, only a passed check brings it up.
            steps = ("weight 0", f"addr {address}", "state ready", "health down", "weight 1")
            _send("; ".join(f"set server {slot} {step}" for step in steps))

    def set_certificate(self, credentials: dict[str, str]) -> None:
        reply = _send(f"set ssl cert client.pem <<\n{_bundle(credentials)}")
        reply += _send("commit ssl cert client.pem")
        if "Success!" not in reply:
            raise SystemExit(f"HAProxy refused the new certificate: {reply.strip()}")

    @staticmethod
    def _listening() -> bool:
        try:
            return bool(_send("show version"))
        except OSError:
            return False


def _bundle(credentials: dict[str, str]) -> str:
    """Returns the certificate and key as one PEM text.

    The text has no blank line, because HAProxy takes a blank line as the end of a command's payload.
    """
    return f"{credentials['cert'].strip()}\n{credentials['key'].strip()}\n"


def _send(command: str) -> str:
    """Sends a command to HAProxy's runtime API, and returns the reply."""
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(10)
        connection.connect("haproxy.sock")
        connection.sendall(command.encode() + b"\n")
        with connection.makefile() as reply:
            return reply.read()
