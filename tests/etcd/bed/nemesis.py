"""Injects random, overlapping faults for the soak test.

A seed fixes the random choices, but a run does not repeat exactly, because real processes' timing varies.
"""

import contextlib
import os
import signal
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from etcd_agent.runtime.names import RECORD_KEY
from etcd_agent.runtime.vault.catalog import Segment

# The actions during which an agent has work half done. Half of the faults try to strike during one.
DELICATE = {"join", "promote", "open_port", "hand_over", "leave", "retire", "save", "bootstrap"}
AWS_FAULTS = ["failing", "throttling", "hanging", "stale", "losing replies"]
# The faults that must lose no acknowledged write, however they overlap, each with its relative frequency. The
# fault "x" is injected by the method `Nemesis._x`.
GENTLE = {
    "stop": 4,
    "crash": 4,
    "hang": 3,
    "freeze": 3,
    "freeze_disk": 3,
    "partition": 4,
    "false_404s": 1.5,
    "switch_addresses": 1.5,
    "aws": 5,
    "resize": 1,
    "stop_all": 0.5,
    "revoke": 1,
    "delete_record": 1.5,
    "put_record_back": 1.5,
}
# The added faults destroy disks or backups, or turn back data, so they may lose the latest writes.
HARSH = GENTLE | {
    "kill": 4,
    "go_dark": 1.5,
    "kill_most": 1,
    "kill_all": 0.5,
    "restore": 1,
    "empty_vault": 1.5,
}


class Nemesis:
    def __init__(self, bed, random):
        self._bed, self._random = bed, random
        self._cures = []
        self.struck, self.aimed = Counter(), Counter()
        """How often each fault was injected, and how often each DELICATE action was hit."""
        self.frozen = set()
        self.revoked = []
        self._pool, self._repairs = ThreadPoolExecutor(1), []

    def storm(self, faults, weights):
        """Injects that many random faults, drawn by their weights, and undoes them before it returns."""
        for _ in range(faults):
            (fault,) = self._random.choices(list(weights), weights.values())
            pause, aiming, roll = (
                self._random.uniform(0, 2),
                self._random.random() < 0.5,
                self._random.random(),
            )
            self._seconds = self._random.choice([1, 3, 6, 12, 25, 40])
            task, step = self._target(pause + 2 * aiming, aiming, roll)
            print(time.strftime("%T", time.gmtime()), fault, task.address, step or "", flush=True)
            with self._bed.scheduler.lock:
                getattr(self, f"_{fault}")(task, roll)
            self.struck[fault] += 1
            self.aimed.update([step] if step else [])
        self._cure(until=float("inf"))
        for repair in self._repairs:
            repair.result()

    def _target(self, seconds, aiming, roll):
        """Waits `seconds`, and returns a random running task and None.

        With `aiming`, returns earlier if a task begins a DELICATE action, with that task and that action.
        """
        deadline, before = time.monotonic() + seconds, {t: len(t.lines("decision")) for t in self._running()}

        def found():
            self._cure(until=time.monotonic())
            tasks = self._running()
            for task in tasks if aiming else ():
                for line in task.lines("decision")[before.get(task, 0) :][-1:]:
                    if line["action"] in DELICATE:
                        return task, line["action"]
            return tasks and time.monotonic() > deadline and (tasks[int(roll * len(tasks))], None)

        return self._bed.until(found, "a task to strike")

    def _running(self):
        return [task for task in list(self._bed.scheduler.tasks.values()) if task.state == "RUNNING"]

    def _later(self, cure):
        """Schedules `cure` for when the current fault's duration has passed."""
        self._cures.append((time.monotonic() + self._seconds, cure))

    def _cure(self, until):
        for due in [each for each in self._cures if each[0] <= until]:
            self._cures.remove(due)
            with self._bed.scheduler.lock:
                due[1]()

    def _stop(self, task, _):
        if task.wanted:
            task.terminate()

    def _stop_all(self, _, roll):
        for task in self._running():
            self._stop(task, roll)

    def _kill(self, task, _):
        task.kill()

    def _go_dark(self, task, _):
        if task.state == "RUNNING":
            task.go_dark()
            self._later(task.end)

    def _kill_most(self, task, _):
        self._bed.kill(*(other for other in self._running() if other is not task))

    def _kill_all(self, *_):
        self._bed.kill(*self._running())

    def _crash(self, task, _):
        _signal_etcd(task, signal.SIGKILL)

    def _hang(self, task, _):
        """Freezes the task's etcd. No cure is scheduled, because the agent must restart etcd itself."""
        _signal_etcd(task, signal.SIGSTOP)

    def _freeze(self, task, _):
        self.frozen.add(task)
        task.signal(signal.SIGSTOP)
        self._later(lambda: task.signal(signal.SIGCONT))

    def _freeze_disk(self, task, _):
        if task.state == "RUNNING":
            self.frozen.add(task)
            task.disk.freeze()
            self._later(task.disk.thaw)

    def _switch_addresses(self, *_):
        self._bed.scheduler.fresh_addresses = not self._bed.scheduler.fresh_addresses

    def _false_404s(self, *_):
        self._bed.gateway.false_404s = 0.2
        self._later(lambda: setattr(self._bed.gateway, "false_404s", 0))

    def _partition(self, task, _):
        self._bed.network.cut_off(task.address)
        self._later(lambda: self._bed.network.heal(task.address))

    def _aws(self, *_):
        service, faults = self._random.choice(["s3", "s3", "ecs", "kms"]), self._bed.gateway.faults
        faults[service] = self._random.choice(AWS_FAULTS)
        self._later(lambda: faults.pop(service, None))

    def _resize(self, *_):
        self._bed.begin_deployment(members=self._random.choice([3, 3, 5]))

    def _revoke(self, *_):
        self.revoked.append(self._bed.stack.secret("leaky"))
        self._bed.vault.update(lambda record: record.with_revoked({"leaky"}))

    def _delete_record(self, *_):
        self._bed.vault.delete([RECORD_KEY])

    def _put_record_back(self, _, roll):
        (versions,) = self._bed.vault.versions(RECORD_KEY)
        self._bed.vault.store_again(RECORD_KEY, versions.stored[int(roll * len(versions.stored))])

    def _empty_vault(self, *_):
        """Empties the vault, and later runs `repair` as an operator would, even if the cluster has healed."""
        self._bed.empty_vault()
        self._later(lambda: self._repairs.append(self._pool.submit(self._bed.command, "repair", "--yes")))

    def _restore(self, *_):
        last = self._bed.record.history[-1]
        shipped = (segment.last for segment in Segment.listed(self._bed.vault, last.number))
        self._bed.restore(max(shipped, default=last.start), last.number)


def _signal_etcd(task, number):
    if pid := task.etcd_pid():
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, number)
