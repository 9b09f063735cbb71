"""Reads this container's counters from cgroup v1 or v2. Each function returns None if it finds no counter."""

import contextlib
import re
from pathlib import Path

MEMBERSHIPS = Path("/proc/self/cgroup")
MOUNT = Path("/sys/fs/cgroup")


def memory_bytes() -> int | None:
    """Returns the memory in use without the page cache, which the kernel frees before it kills a process."""
    return number("memory", "memory.stat", "total_rss ") or number("", "memory.stat", "anon ")


def cpu_seconds() -> float | None:
    if nanoseconds := number("cpuacct", "cpuacct.usage"):
        return nanoseconds / 1e9
    microseconds = number("", "cpu.stat", "usage_usec ")
    return microseconds and microseconds / 1e6


def number(controller: str, file: str, label: str = "") -> int | None:
    """Returns the number that follows `label` at the start of a line in one of this cgroup's files.

    Name the `controller` for a file of cgroup v1, which has a hierarchy for each controller. Pass "" for a
    file of cgroup v2, which has a single hierarchy.
    """
    for line in MEMBERSHIPS.read_text().splitlines():
        _, controllers, own = line.split(":", 2)
        if controller not in controllers.split(","):
            continue
        # Also look at the root of the mount. A container runtime mounts the container's own cgroup there,
        # whatever path the kernel lists for it.
        for folder in (MOUNT / controller / own.lstrip("/"), MOUNT / controller):
            with contextlib.suppress(OSError):
                if match := re.search(rf"^{label}(\d+)$", (folder / file).read_text(), re.MULTILINE):
                    return int(match[1])
    return None
