"""One JSON object a line. Callers pass names, revisions and reasons, never keys, values or secrets."""

import json
import sys
import threading
import time
from datetime import UTC, datetime

# So that whenever an alarm fires, its cause is among the newest lines.
REPEAT_SECONDS = 60

_lock = threading.RLock()
# Each topic's last line and when it was logged. Guarded by `_lock`.
_last: dict[str, tuple[dict[str, object], float]] = {}


def timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds")


def log(event: str, **fields: object) -> None:
    line = json.dumps({"time": timestamp(time.time()), "event": event, **fields})
    with _lock:
        sys.stdout.write(line + "\n")
        sys.stdout.flush()


def log_change(topic: str, event: str, **fields: object) -> bool:
    """Logs when the topic's line changes, and each minute while it does not. Returns whether it changed."""
    with _lock:
        before, logged_at = _last.get(topic, (None, 0))
        if before != fields or time.monotonic() - logged_at >= REPEAT_SECONDS:
            _last[topic] = fields, time.monotonic()
            log(event, **fields)
    return before != fields


def forget(topic: str) -> None:
    with _lock:
        _last.pop(topic, None)
