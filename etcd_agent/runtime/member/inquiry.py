"""A question to AWS that the loop can stop waiting for."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Generic, TypeVar

from etcd_agent.runtime.attempts import outcome
from etcd_agent.runtime.errors import describe

T = TypeVar("T")
URGENT_WAIT_SECONDS = 1


class Inquiry(Generic[T]):
    """For the loop's thread only. A failure, whatever its cause, is not evidence of anything."""

    def __init__(self, task: str) -> None:
        self._task = task
        self._pool = ThreadPoolExecutor(1)
        self._reply: Future[T | Exception] | None = None
        self.failure = ""
        """The last one."""

    def ask(self, question: Callable[[], T], urgent: Callable[[], bool]) -> T | None:
        """None if it fails, or is slow while something is urgent. A late answer is never used."""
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
