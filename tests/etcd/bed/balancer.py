"""Simulates the Network Load Balancer with HAProxy, configured from the synthesized target group."""

import csv
import socket
import subprocess
import time

from tests.etcd.bed.timing import DEREGISTRATION_LAG_SECONDS, SCALE
from tests.support.tools import tool
from tests.support.waiting import until

# The last octets of the addresses that tasks can have. HAProxy's configuration must list them in advance.
HOSTS = range(2, 16)
# Like a Network Load Balancer, this configuration never retries a connection on a second target, and sends
# clients to all registered targets when none is healthy.
CONFIG = """
global
  stats socket {socket} level admin
  maxconn 200
  nbthread 1
defaults
  mode tcp
  retries 0
  timeout connect 20s
  timeout client 350s
  timeout server 350s
  timeout check {HealthCheckTimeoutSeconds}s
frontend clients
  bind {address}:{listener_port}
  use_backend registered if {{ nbsrv(checked) eq 0 }}
  default_backend checked
backend registered
{servers}
backend checked
  {protocol}
  default-server check port {check_port} inter {interval_ms}
  default-server rise {HealthyThresholdCount} fall {UnhealthyThresholdCount}
{servers}
"""


def attribute(group, key, default):
    return {each["Key"]: each["Value"] for each in group["TargetGroupAttributes"]}.get(key, default)


class Balancer:
    def __init__(self, folder, network, group, listener):
        self.address, self._socket = network.router, folder / "haproxy.sock"
        interval = group["HealthCheckIntervalSeconds"] * SCALE
        # A new target's first health check is immediate, so N failed checks take only N - 1 intervals.
        self._initial_seconds = (group["UnhealthyThresholdCount"] - 1) * interval
        self.draining_seconds = int(attribute(group, "deregistration_delay.timeout_seconds", 300)) * SCALE
        self._resets = attribute(group, "deregistration_delay.connection_termination.enabled", "") == "true"
        self._registered, self._drained = {}, set()
        addresses = [f"{network.prefix}.{host}" for host in HOSTS]
        config = CONFIG.format(
            **group,
            socket=self._socket,
            address=self.address,
            listener_port=listener["Port"],
            protocol={"HTTP": "option httpchk GET /", "TCP": ""}[group.get("HealthCheckProtocol", "TCP")],
            check_port=group.get("HealthCheckPort", group["Port"]),
            interval_ms=round(interval * 1000),
            servers="\n".join(f"  server {each} {each}:{group['Port']} disabled" for each in addresses),
        )
        (folder / "haproxy.cfg").write_text(config)
        self._process = subprocess.Popen([tool("haproxy"), "-q", "-db", "-f", folder / "haproxy.cfg"])
        until(self._socket.exists, "HAProxy")

    def close(self):
        self._process.kill()
        self._process.wait()

    def update(self, tasks):
        """Registers running tasks, deregisters stopping ones, and updates each `task.target`."""
        now = time.monotonic()
        for task in tasks:
            if task.wanted and task.state == "RUNNING" and self._registered.get(task.address) is not task:
                self._registered[task.address] = task
                self._ask(*self._set(task, "ready"), f"set server checked/{task.address} health down")
        rows = csv.DictReader(self._ask("show stat").splitlines())
        statuses = {row["svname"]: row["status"] for row in rows if row["# pxname"] == "checked"}
        for address, task in list(self._registered.items()):
            if task.wanted:
                self._judge(task, statuses[address], now)
            elif now >= task.stopping_since + DEREGISTRATION_LAG_SECONDS:
                self._ask(*self._set(self._registered.pop(address), "maint"))
        for task in tasks:
            drained = not task.wanted and now >= task.stopping_since + self.draining_seconds
            if drained and self._resets and task not in self._drained:
                self._drained.add(task)
                self._reset(task)

    def _judge(self, task, status, now):
        """Sets `task.target` from HAProxy's status, and resets the connections of a task that fails.

        The status is UP or DOWN. While recent checks contradict it, HAProxy adds a count, as in `UP 9/10`.
        """
        task.turned_unhealthy |= task.target == "healthy" and status != "UP"
        if status.startswith("UP"):
            task.target = "healthy"
        elif task.target == "healthy" or (
            task.target == "initial" and now - task.starts_at > self._initial_seconds
        ):
            task.target = "unhealthy"
            self._reset(task)

    def _reset(self, task):
        self._ask(*(f"shutdown sessions server {each}/{task.address}" for each in ("registered", "checked")))

    @staticmethod
    def _set(task, state):
        return [f"set server {each}/{task.address} state {state}" for each in ("registered", "checked")]

    def _ask(self, *commands):
        with socket.socket(socket.AF_UNIX) as connection:
            connection.connect(str(self._socket))
            connection.sendall(f"{';'.join(commands)}\n".encode())
            with connection.makefile() as reply:
                return reply.read()
