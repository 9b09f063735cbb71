"""Sends the agent's log to CloudWatch Logs on Kubernetes, where no log driver does so.

The cluster's metrics depend on this, because CloudWatch extracts them from the log's lines.
"""

import contextlib
import functools
import threading
from collections import deque
from typing import Any

import boto3

from etcd_agent.runtime import log
from etcd_agent.runtime.attempts import attempt
from etcd_agent.runtime.aws import FAIL_FAST

SEND_SECONDS = 5
EXIT_SECONDS = 5
# The buffer holds several hours of lines. If it overflows, the oldest lines remain only in the pod's log.
BUFFER_LINES = 5000
# These limits keep a batch within the rules of PutLogEvents: at most 1 MiB, counting 26 extra bytes for each
# line, and lines in order of time that span at most one day.
BATCH_LINES = 100
LINE_BYTES = 10_000
BATCH_SECONDS = 23 * 3600


class LogSender:
    """A background thread that sends the log in batches.

    Threads that log only append to `_buffer`. The sender's thread owns all other state.
    """

    def __init__(self, group: str, stream: str) -> None:
        self._names = {"logGroupName": group, "logStreamName": stream}
        self._buffer: deque[tuple[float, str]] = deque(maxlen=BUFFER_LINES)
        self._batch: list[tuple[float, str]] = []
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._run, name="sending the log", daemon=True)
        log.copies.append(self._buffer)
        self._thread.start()

    def close(self) -> None:
        """Sends the remaining lines, but waits no longer than EXIT_SECONDS for that."""
        self._closing.set()
        self._thread.join(EXIT_SECONDS)

    @functools.cached_property
    def _logs(self) -> Any:
        # The sender has its own session, so that it never holds a lock that the agent's other AWS calls need.
        return boto3.Session().client("logs", config=FAIL_FAST)

    def _run(self) -> None:
        last = False
        while not last:
            last = self._closing.wait(SEND_SECONDS)
            attempt("sending the log", self._send)

    def _send(self) -> None:
        while self._batch or self._buffer:
            while self._buffer and len(self._batch) < BATCH_LINES:
                self._batch.append(self._buffer.popleft())
            self._batch.sort(key=lambda entry: entry[0])
            newest, _ = self._batch[-1]
            self._put(
                # The lines are ASCII, so cutting them by characters also limits their bytes.
                [
                    {"timestamp": int(seconds * 1000), "message": line[:LINE_BYTES]}
                    for seconds, line in self._batch
                    if newest - seconds < BATCH_SECONDS
                ]
            )
            self._batch.clear()

    def _put(self, events: list[dict[str, object]]) -> None:
        try:
            self._logs.put_log_events(**self._names, logEvents=events)
        except self._logs.exceptions.ResourceNotFoundException:
            with contextlib.suppress(self._logs.exceptions.ResourceAlreadyExistsException):
                self._logs.create_log_stream(**self._names)
            self._logs.put_log_events(**self._names, logEvents=events)
