"""Simulates one Fargate task, by running the container's command as a process group at its own address."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import threading
import time
import uuid
from dataclasses import dataclass
from pathlib import Path

from tests.etcd.bed.cgroups import Cgroup
from tests.etcd.bed.container import Container
from tests.etcd.bed.disk import Disk
from tests.etcd.bed.image import Image
from tests.etcd.bed.network import Vpc
from tests.etcd.bed.timing import SCALE, STOPPED_SECONDS
from tests.support.intrinsics import REGION


@dataclass(eq=False)
class Revision:
    """The service, task definition, image and environment of one deployment."""

    service: dict
    definition: dict
    image: Image
    environment: dict
    draining_seconds: float | None = None
    """The load balancer's deregistration delay, or None without a load balancer."""

    @property
    def container(self):
        return self.definition["ContainerDefinitions"][0]


class Task:
    """An agent and its etcd, with the state that ECS would report.

    `state` goes from PENDING through RUNNING and DEPROVISIONING to STOPPED. `health` is the result of the
    container's health check.
    """

    def __init__(self, cluster, folder, network, address, zone, revision, environment):
        self.id = uuid.uuid4().hex
        self.address, self.zone, self.revision = address, REGION + zone, revision
        self._cluster, self._network = cluster, network
        self.volume = folder / self.id
        self.log_path = folder / f"{address}-{self.id[:6]}.log"
        self.log_path.touch()
        self.environment = {"AGENT_DATA_DIR": str(self.volume)} | revision.environment | environment
        self.environment |= {
            "AGENT_CONF_DIR": str(self.volume),
            "ECS_CONTAINER_METADATA_URI_V4": f"{self.environment['AWS_ENDPOINT_URL']}/metadata/{self.id}",
        }
        self.state, self.health = "PENDING", "UNKNOWN"
        self.target = None if revision.draining_seconds is None else "initial"
        """The load balancer's verdict: "initial", "healthy" or "unhealthy". None without a load balancer."""
        self.was_healthy = self.turned_unhealthy = False
        self.starts_at = time.monotonic()
        self.stopping_since = self.stop_deadline = self.process = None
        self.disk = self.cgroup = self._container = self._stopped_at = None
        self._checked_at = self._failed_checks = 0
        self._lines, self._read, self._reading = [], 0, threading.Lock()

    def start(self, own_disk):
        self.volume.mkdir()
        if own_disk:
            self.disk = Disk(self.volume)
        if isinstance(self._network, Vpc):
            volumes = {self.environment["AGENT_DATA_DIR"], self.environment["AGENT_CONF_DIR"]}
            programs = self.environment["PATH"].split(":")
            self._container = Container(self.revision.container, self.revision.image, volumes, programs)
            size = self.revision.definition
            self.cgroup = Cgroup(f"task-{self.id}", int(size["Cpu"]), int(size["Memory"]))
        command = self._network.attach(self.address, self.inside(self.revision.container["Command"]))
        if self.cgroup:
            command = self.cgroup.command(command)
        with self.log_path.open("a") as log:
            self.process = subprocess.Popen(
                command, env=self.environment, cwd=self.volume, stdout=log, stderr=log, start_new_session=True
            )
        self.state, self.starts_at = "RUNNING", time.monotonic()

    def inside(self, command):
        """Returns a command line that runs `command` in the task's container, if the task has one."""
        return self._container.command(command) if self._container else command

    def metadata(self):
        return {
            "Cluster": self._cluster,
            "TaskARN": f"{self._cluster.replace(':cluster/', ':task/')}/{self.id}",
            "AvailabilityZone": self.zone,
            "Containers": [{"Networks": [{"NetworkMode": "awsvpc", "IPv4Addresses": [self.address]}]}],
        }

    def description(self):
        """Returns the task's statuses as ECS's DescribeTasks reports them."""
        desired = "RUNNING" if self.wanted else "STOPPED"
        return {"lastStatus": self.state, "desiredStatus": desired, "healthStatus": self.health}

    @property
    def wanted(self):
        """Returns whether the task has neither been told to stop nor died."""
        return self.stopping_since is None

    @property
    def healthy(self):
        return self.health == "HEALTHY"

    @property
    def in_service(self):
        """Returns whether the task passes the container's health check and the load balancer's, if any."""
        return self.healthy and self.target in (None, "healthy")

    @property
    def status(self):
        """Returns the agent's exit status, or None if the agent has not exited."""
        return self.process and self.process.returncode

    def etcd_pid(self):
        """Returns the process id of the agent's etcd, or None unless the agent has exactly one child."""
        with contextlib.suppress(OSError, ValueError):
            (pid,) = Path(f"/proc/{self.process.pid}/task/{self.process.pid}/children").read_text().split()
            return int(pid)

    def signal(self, number):
        """Sends a signal to both the agent and its etcd."""
        if self.state == "RUNNING":
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.process.pid, number)

    def terminate(self):
        """Stops the task gracefully. Behind a load balancer, SIGTERM waits for the deregistration delay."""
        self.stopping_since = self.stopping_since or time.monotonic()
        if self.target is None:
            self._send_sigterm()

    def _send_sigterm(self):
        self.stop_deadline = time.monotonic() + self.revision.container["StopTimeout"]
        if self.process:
            self.process.terminate()

    @property
    def _deregistered_at(self):
        return self.stopping_since + (self.revision.draining_seconds or 0)

    def kill(self):
        """Kills the task as a host failure would, so that its peers do not even see connections close.

        The caller must hold the scheduler's lock.
        """
        self.stopping_since, self.stop_deadline = self.stopping_since or time.monotonic(), 0
        if self.state == "RUNNING":
            self.signal(signal.SIGSTOP)
            self._network.detach(self.address)
            self.signal(signal.SIGKILL)

    def go_dark(self):
        """Kills the task but leaves it STOPPING, with its last health, until `end`.

        ECS can report a task in this way when its host has died.
        """
        self.kill()
        self.state = "STOPPING"

    def advance(self, own_disk):
        """Moves the task to its next state, if that is due. The scheduler calls this in every pass."""
        now = time.monotonic()
        if self.state == "PENDING" and not self.wanted:
            self.state = "STOPPED"
        elif self.state == "PENDING" and now >= self.starts_at:
            self.start(own_disk)
        elif self.state == "RUNNING":
            signalled = self.stop_deadline is not None
            if self.process.poll() is not None or (signalled and now > self.stop_deadline):
                self.end()
            elif self.target and not (self.wanted or signalled) and now > self._deregistered_at:
                self._send_sigterm()
        elif self.state == "DEPROVISIONING" and now > self._stopped_at:
            self.state = "STOPPED"

    def end(self):
        """Kills whatever still runs, deletes the task's disk, and begins deprovisioning."""
        self.kill()
        if self.disk:
            self.disk.thaw()  # Killed processes cannot exit while they wait for a frozen disk.
        self.process.wait()
        if self.cgroup:
            self.cgroup.remove()
        if self.disk:
            self.disk.remove()
        shutil.rmtree(self.volume, ignore_errors=True)
        # ECS waits for the deregistration delay before it reports STOPPED, even if the container has died.
        self._stopped_at = max(time.monotonic(), self._deregistered_at) + STOPPED_SECONDS
        self.state = "DEPROVISIONING"

    def probe(self):
        """Runs the container's health check command once, and returns whether it passed."""
        _, *command = self.revision.container["HealthCheck"]["Command"]
        return subprocess.run(self.inside(command), env=self.environment, cwd="/").returncode == 0

    def check_health(self):
        """Runs the health check if it is due, and updates `health` as ECS would.

        `turned_unhealthy` is stricter than ECS: it records even a single failure after the first pass.
        """
        check, now = self.revision.container["HealthCheck"], time.monotonic()
        if now - self._checked_at < check["Interval"] * SCALE:
            return
        self._checked_at = now
        if self._passes():
            self.health, self.was_healthy, self._failed_checks = "HEALTHY", True, 0
        elif self.was_healthy or now - self.starts_at > check["StartPeriod"] * SCALE:
            self.turned_unhealthy |= self.was_healthy and self.wanted
            self._failed_checks += 1
            if self._failed_checks >= check["Retries"]:
                self.health = "UNHEALTHY"

    def _passes(self):
        """Returns whether the health check passes.

        To save CPU, the command is skipped if its answer is clear from the agent's `healthy` file.
        """
        try:
            fresh = time.time() - (self.volume / "healthy").stat().st_mtime < 5
        except OSError:
            return False
        return (fresh and self.healthy) or self.probe()

    def lines(self, event=None):
        """Returns the task's parsed log lines, optionally of one event only. Fails if a line is not JSON."""
        with self._reading, self.log_path.open("rb") as log:
            log.seek(self._read)
            whole = log.read().split(b"\n")[:-1]
            assert all(line.startswith(b"{") for line in whole), b"\n".join(whole).decode()
            self._lines += map(json.loads, whole)
            self._read += sum(len(line) + 1 for line in whole)
        return [entry for entry in self._lines if event in (None, entry["event"])]

    def said(self, words):
        """Returns whether the words appear in the `reason` or `error` of any of the task's log lines."""
        return any(words in line.get("reason", "") + line.get("error", "") for line in self.lines())
