"""Simulates the ECS service scheduler for the synthesized service, following ECS's documentation."""

import itertools
import math
import random
import threading
import time

from tests.etcd.bed.task import Task
from tests.etcd.bed.timing import SCALE, START_SECONDS


class Scheduler:
    """Starts, health-checks and stops tasks from a background thread. Hold `lock` to pause that thread."""

    def __init__(self, cluster, folder, network, dns, balancer):
        self._cluster, self._folder, self._network, self._dns = cluster, folder, network, dns
        self._balancer = balancer
        self.tasks = {}
        """Every task that was ever launched, by id."""
        self.revision = self._completed = None
        self.launching = False
        """Whether the scheduler launches and stops tasks by itself, to reach the desired count."""
        self.start_seconds = START_SECONDS
        self.own_disks = False
        """Whether each new task gets its own file system, `task.disk`, which a drill can freeze."""
        self.fresh_addresses = False
        """Whether new tasks avoid the addresses of stopped tasks."""
        self.failed_deployments = 0
        self._failures, self._judged = 0, set()
        self.lock = threading.RLock()
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def close(self):
        self._closed.set()
        self._thread.join()
        for task in self.tasks.values():
            if task.state in ("RUNNING", "STOPPING"):
                task.end()

    def deploy(self, revision):
        with self.lock:
            self.revision, self._failures = revision, 0

    @property
    def desired(self):
        return self.revision.service["DesiredCount"]

    def running(self):
        return [task for task in self._wanted() if task.state == "RUNNING"]

    def steady(self):
        """Returns whether exactly the desired number of tasks exist, all healthy and on this revision."""
        with self.lock:
            alive = [task for task in self.tasks.values() if task.state != "STOPPED"]
            return len(alive) == self.desired and all(
                task.wanted and task.in_service and task.revision is self.revision for task in alive
            )

    def free_address(self):
        """Returns the address for the next task: the lowest free one, which is often a stopped task's.

        With `fresh_addresses`, the addresses of the last 100 tasks are skipped too.
        """
        tasks = list(self.tasks.values())
        taken = {task.address for task in tasks if task.state != "STOPPED"}
        if self.fresh_addresses:
            taken |= {task.address for task in tasks[-100:]}
        addresses = (f"{self._network.prefix}.{host}" for host in itertools.count(2))
        return next(address for address in addresses if address not in taken)

    def launch(self, **environment):
        """Starts one more task at once, with these extra environment variables, and returns it."""
        with self.lock:
            task = self._provision(environment)
            task.start(self.own_disks)
            return task

    def _provision(self, environment):
        zones = [task.zone[-1] for task in self._wanted() if task.revision is self.revision]
        zone, address = min("abc", key=zones.count), self.free_address()
        task = Task(self._cluster, self._folder, self._network, address, zone, self.revision, environment)
        task.starts_at += random.uniform(*self.start_seconds)
        self.tasks[task.id] = task
        return task

    def _wanted(self):
        """Returns the tasks that count towards the desired number. As on ECS, stopping tasks do not."""
        return [task for task in list(self.tasks.values()) if task.wanted]

    def _run(self):
        while not self._closed.wait(0.05):
            for task in self.running():
                task.check_health()
            with self.lock:
                for task in self.tasks.values():
                    task.advance(self.own_disks)
                if self._dns:
                    self._dns.register(self.running())
                if self._balancer:
                    self._balancer.update(list(self.tasks.values()))
                if self.launching:
                    self._watch_deployment()
                if self.launching:
                    self._reconcile()

    def _watch_deployment(self):
        """Simulates ECS's circuit breaker, which rolls a deployment back after repeated task failures.

        A first deployment has nothing to roll back to, so the scheduler only stops launching tasks.
        """
        for task in self.tasks.values():
            if task not in self._judged and (task.was_healthy or not task.wanted):
                self._judged.add(task)
                if task.revision is self.revision:
                    self._failures = 0 if task.was_healthy else self._failures + 1
        if self.steady():
            self._completed = self.revision
        breaker = self.revision.service["DeploymentConfiguration"]["DeploymentCircuitBreaker"]
        tripped = breaker["Enable"] and self._failures >= max(3, self.desired / 2)
        if tripped and self.revision is not self._completed:
            self.failed_deployments += 1
            if self._completed and breaker["Rollback"]:
                self.deploy(self._completed)
            else:
                self.launching = False

    def _reconcile(self):
        limits = self.revision.service["DeploymentConfiguration"]
        while task := self._next_to_stop(math.ceil(self.desired * limits["MinimumHealthyPercent"] / 100)):
            task.terminate()
        wanted, failing = self._wanted(), self._failing()
        good = sum(task.revision is self.revision and task not in failing for task in wanted)
        for _ in range(
            min(self.desired - good, self.desired * limits["MaximumPercent"] // 100 - len(wanted))
        ):
            self._provision({})

    def _failing(self):
        """Returns the unhealthy tasks that ECS would replace.

        The health check grace period protects a task only while there are no more tasks than desired.
        """
        wanted, grace = self._wanted(), self.revision.service["HealthCheckGracePeriodSeconds"] * SCALE
        return [
            task
            for task in wanted
            if (task.health == "UNHEALTHY" or task.target == "unhealthy")
            and (len(wanted) > self.desired or time.monotonic() - task.starts_at > grace)
        ]

    def _next_to_stop(self, least_healthy):
        wanted = self._wanted()
        random.shuffle(wanted)
        healthy = [task for task in wanted if task.in_service]
        old = [task for task in wanted if task.revision is not self.revision]
        # ECS keeps an unhealthy task until its replacement is healthy. If the replacement is unhealthy too,
        # ECS stops one of them at random.
        failing = self._failing()
        if failing and len(wanted) > self.desired and (len(healthy) >= self.desired or len(failing) > 1):
            return random.choice(failing)
        for task in old:
            if not task.was_healthy or (task.in_service and len(healthy) > least_healthy):
                return task
        return healthy[0] if len(healthy) > self.desired else None
