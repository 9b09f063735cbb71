"""Runs named pieces of work, here called tasks, and logs and remembers their failures instead of raising.

An uncaught exception could end the container, and on Fargate the member's disk would be lost with it.
"""

import threading
import time
from collections.abc import Callable, Iterable
from typing import NamedTuple, TypeVar

from etcd_agent.runtime import errors
from etcd_agent.runtime.log import forget, log_change

T = TypeVar("T")
SHORTEST_PAUSE_SECONDS = 0.05
# A task must fail for this long before `status` reports it. An election, a restart of etcd or a lost race
# fails an attempt or two, and such brief failures are only logged.
PATIENCE_SECONDS = 10
# A failure is forgotten if its task is not retried for this long, because the agent no longer needs the task.
FAILURE_STANDS_SECONDS = 30
# Losing a race to another agent is forgotten sooner. The loser normally waits for its turn or does something
# else, and then nothing is wrong.
RACE_STANDS_SECONDS = 3


class Failure(NamedTuple):
    """The attempts at one task that have failed in a row."""

    error: str
    first_at: float
    last_at: float
    stands_seconds: float
    """How long after `last_at` the failure stays current if the task is not retried."""
    retrying: bool = False
    """Whether another attempt is running now."""

    def is_current(self) -> bool:
        return self.retrying or time.monotonic() - self.last_at < self.stands_seconds


_lock = threading.Lock()
# This holds each failing task's failure, by the task's name. `_lock` guards it.
_failures: dict[str, Failure] = {}


def outcome(task: str, work: Callable[[], T]) -> T | Exception:
    """Runs `work` once. Returns its result, or logs and returns the exception that it raised."""
    began = time.monotonic()
    with _lock:
        before = _failures.pop(task, None)
        if before and before.is_current():
            began = before.first_at
            _failures[task] = before._replace(retrying=True)
    try:
        result = work()
    except Exception as error:
        log_change(f"failure of {task}", "failed", task=task, **errors.details(error))
        stands = RACE_STANDS_SECONDS if isinstance(error, errors.LostRace) else FAILURE_STANDS_SECONDS
        with _lock:
            _failures[task] = Failure(errors.describe(error), began, time.monotonic(), stands)
        return error
    forget(f"failure of {task}")
    forget_failures([task])
    return result


def standing_failures() -> dict[str, str]:
    """Returns the error of each task that has failed for PATIENCE_SECONDS and is still being retried."""
    with _lock:
        return {
            task: failure.error
            for task, failure in _failures.items()
            if failure.last_at - failure.first_at >= PATIENCE_SECONDS and failure.is_current()
        }


def forget_failures(tasks: Iterable[str]) -> None:
    with _lock:
        for task in tasks:
            _failures.pop(task, None)


def attempt(task: str, work: Callable[[], object]) -> bool:
    """Runs `work` once, logs any failure, and returns whether it succeeded."""
    return not isinstance(outcome(task, work), Exception)


class GaveUp(Exception):
    """The agent has stopped trying to do something. The message says why."""


def eventually(task: str, work: Callable[[], T], seconds: float) -> T:
    """Retries `work` every second and returns its result. Raises GaveUp if it still fails after `seconds`."""
    deadline = time.monotonic() + seconds
    while isinstance(result := outcome(task, work), Exception):
        if time.monotonic() > deadline:
            raise GaveUp(f"{task}: {errors.describe(result)}")
        time.sleep(1)
    return result


def every(seconds: float, task: str, work: Callable[[], object]) -> None:
    """Repeats the work in a thread of its own."""

    def repeat() -> None:
        while True:
            began = time.monotonic()
            attempt(task, work)
            time.sleep(max(SHORTEST_PAUSE_SECONDS, began + seconds - time.monotonic()))

    threading.Thread(target=repeat, name=task, daemon=True).start()
