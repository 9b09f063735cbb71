"""The agent's log, which has one JSON object on each line.

Callers may log names, revisions and reasons, but never etcd's keys or values, nor secrets.
"""

import json
import sys
import threading
import time
from collections import deque
from datetime import UTC, datetime

# `log_change` repeats an unchanged line this often, so that an alarm's cause is among the newest lines.
REPEAT_SECONDS = 60

_lock = threading.RLock()
# This holds the fields of each topic's last line, and the time at which it was logged. `_lock` guards it.
_last: dict[str, tuple[dict[str, object], float]] = {}
# `log` also appends every line, with its time, to each of these buffers. A LogSender adds its buffer here.
copies: list[deque[tuple[float, str]]] = []


def timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds")


def log(event: str, **fields: object) -> None:
    now = time.time()
    line = json.dumps({"time": timestamp(now), "event": event, **fields})
    with _lock:
        for copy in copies:
            copy.append((now, line))
        sys.stdout.write(line + "\n")
        sys.stdout.flush()


def log_change(topic: str, event: str, **fields: object) -> bool:
    """Logs the event if its fields differ from the topic's last line, or if that line is a minute old.

    Returns whether the fields differ.
    """
    with _lock:
        before, logged_at = _last.get(topic, (None, 0))
        if before != fields or time.monotonic() - logged_at >= REPEAT_SECONDS:
            _last[topic] = fields, time.monotonic()
            log(event, **fields)
    return before != fields


def forget(topic: str) -> None:
    """Forgets the topic's last line, so that `log_change` logs the next one even if it is the same."""
    with _lock:
        _last.pop(topic, None)
