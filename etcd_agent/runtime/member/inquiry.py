"""Runs a call to the vault or the roster in another thread, so that the loop can stop waiting for it."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Generic, TypeVar

from etcd_agent.runtime.attempts import outcome
from etcd_agent.runtime.errors import describe

T = TypeVar("T")
# While it waits for a call, the loop checks this often whether it has something urgent to do instead.
URGENT_WAIT_SECONDS = 1


class Inquiry(Generic[T]):
    """A call that the loop repeats in each pass. Only the loop's thread may use an instance.

    Every failure counts as "unknown", because no error proves anything about the cluster.
    """

    def __init__(self, task: str) -> None:
        self._task = task
        self._pool = ThreadPoolExecutor(1)
        self._reply: Future[T | Exception] | None = None
        self.failure = ""
        """The description of the most recent failure."""

    def ask(self, question: Callable[[], T], urgent: Callable[[], bool]) -> T | None:
        """Returns the result of `question`, or None if the call fails.

        While `urgent()` is true, a slow call also gives None. Its late result is dropped as stale.
        """
        if self._reply and not self._reply.done() and urgent():
            return None
        self._reply = self._pool.submit(outcome, self._task, question)
        while not wait([self._reply], URGENT_WAIT_SECONDS).done:
            if urgent():
                return None
        answer = self._reply.result()
        if isinstance(answer, Exception):
            self.failure = f"{self._task}: {describe(answer)}"
            return None
        return answer
