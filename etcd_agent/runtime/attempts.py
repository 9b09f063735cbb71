"""Runs work whose failure is logged and survived: the container, and on Fargate the disk, would go too."""

import threading
import time
from collections.abc import Callable, Iterable
from typing import NamedTuple, TypeVar

from etcd_agent.runtime import errors
from etcd_agent.runtime.log import forget, log_change

T = TypeVar("T")
SHORTEST_PAUSE_SECONDS = 0.05
# An election, a restart of etcd or a lost race fails an attempt or two. Only the log tells of those.
PATIENCE_SECONDS = 10
# A task that has not been tried again for this long is no longer needed.
FAILURE_STANDS_SECONDS = 30
# A race that was lost is over as soon as the agent has turned to something else, such as waiting its turn.
RACE_STANDS_SECONDS = 3


class Failure(NamedTuple):
    """The attempts at one task that have failed in a row."""

    error: str
    first_at: float
    last_at: float
    stands_seconds: float
    retrying: bool = False

    def is_current(self) -> bool:
        return self.retrying or time.monotonic() - self.last_at < self.stands_seconds


_lock = threading.Lock()
# By task. Guarded by `_lock`.
_failures: dict[str, Failure] = {}


def outcome(task: str, work: Callable[[], T]) -> T | Exception:
    began = time.monotonic()
    with _lock:
        if (before := _failures.pop(task, None)) and before.is_current():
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
    """The error of each task that has been failing for a while, and is still being tried."""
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
    return not isinstance(outcome(task, work), Exception)


class GaveUp(Exception):
    """Its message is the cause."""


def eventually(task: str, work: Callable[[], T], seconds: float) -> T:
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
