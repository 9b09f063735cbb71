"""The container's health and readiness command, which passes if the agent's heartbeat is recent.

The command runs every few seconds, so it imports little and starts in milliseconds.
"""

import os
import sys
import time
from pathlib import Path

from etcd_agent.runtime.names import VOLUME, variable

FRESH_SECONDS = 15


def main(name: str) -> int:
    """Returns 0 if the heartbeat called `name`, "healthy" or "ready", is fresh, and otherwise 1."""
    path = Path(os.environ.get(variable("conf_dir"), VOLUME), name)
    try:
        return 1 if time.time() - path.stat().st_mtime > FRESH_SECONDS else 0
    except OSError:  # The agent has not started, or has ended.
        return 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
