"""etcd as a child process."""

import contextlib
import json
import math
import os
import re
import signal
import subprocess
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from etcd_agent.runtime.log import log, log_change

# etcd's other fields can quote a request, keys included.
LOGGED_FIELDS = ("level", "msg", "error", "remote-addr", "remote-peer-id")
# A line for each slow request, which says nothing without those fields.
REQUEST_STATS = b'"msg":"request stats"'
# What etcd prints outside its log as it exits. A panic is cut where it could begin to quote data.
HEADLINE = re.compile(
    r"(flag provided but not defined|flag needs an argument|invalid (boolean )?value|bad flag syntax).*"
    r"|(panic|fatal error): [\w :,.'-]{0,200}"
)
# etcd waits about seven seconds for open watches, and then closes its database.
STOP_SECONDS = 30
# Of the task's memory, for Go's heap. The rest is for the agent and the database's pages.
HEAP_SHARE = 0.6
# Below that share, the heap may grow by this much between collections. Go's own 100 costs more CPU.
HEAP_GROWTH_PERCENT = 400


class Activity(NamedTuple):
    cpu_seconds: float
    busy: bool
    """A thread runs, waits for a processor, or waits for the disk."""
    stopped: bool
    """By a signal."""


def loggable(line: str) -> dict[str, object]:
    """What may be logged of a line that etcd printed."""
    if headline := HEADLINE.match(line):
        return {"level": "fatal", "msg": headline[0].strip()}
    try:
        entry = json.loads(line)
    except ValueError:
        return {}
    return (
        {field: entry[field] for field in LOGGED_FIELDS if field in entry} if isinstance(entry, dict) else {}
    )


def go_settings(cpu_units: int, memory_bytes: int) -> dict[str, str]:
    """The variables that fit Go's runtime to the task. A limit of zero leaves Go's defaults."""
    settings = {}
    if cpu_units:
        # Go would run at least two threads, which use a smaller task's CPU quota up in waking each other.
        settings["GOMAXPROCS"] = math.ceil(cpu_units / 1024)
    if memory_bytes:
        settings |= {"GOMEMLIMIT": int(HEAP_SHARE * memory_bytes), "GOGC": HEAP_GROWTH_PERCENT}
    return {name: str(value) for name, value in settings.items()}


class Process:
    def __init__(self, flags: Mapping[str, object], environment: Mapping[str, str] | None = None) -> None:
        self._child = subprocess.Popen(
            ["etcd", *(f"--{flag}={value}" for flag, value in flags.items())],
            env={**os.environ, **(environment or {})},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
        )
        self._offer_to_oom_killer()
        threading.Thread(target=self._relay, daemon=True).start()

    @property
    def running(self) -> bool:
        return self._child.poll() is None

    @property
    def status(self) -> int:
        """Waits for it to end."""
        return self._child.wait()

    def activity(self) -> Activity:
        states, ticks = set(), 0
        for path in Path(f"/proc/{self._child.pid}").glob("task/*/stat"):
            with contextlib.suppress(OSError):  # The thread has ended.
                state, *numbers = path.read_text().rpartition(")")[2].split()
                states.add(state)
                ticks += int(numbers[10]) + int(numbers[11])  # utime and stime.
        return Activity(ticks / os.sysconf("SC_CLK_TCK"), bool(states & {"R", "D"}), "T" in states)

    def heap_bytes(self) -> int:
        """Its resident memory, without the database and the program that it maps. Zero once it has ended."""
        try:
            _, resident, mapped, *_ = Path(f"/proc/{self._child.pid}/statm").read_text().split()
        except OSError:
            return 0
        return (int(resident) - int(mapped)) * os.sysconf("SC_PAGE_SIZE")

    def terminate(self) -> None:
        self._child.terminate()

    def stop(self) -> bool:
        """Whether it closed its database in time."""
        self.terminate()
        try:
            return self._child.wait(STOP_SECONDS) in (
                0,
                -signal.SIGTERM,
            )  # It ends by raising the signal again.
        except subprocess.TimeoutExpired:
            self.kill()
            return False

    def kill(self) -> None:
        self._child.kill()
        self._child.wait()

    def _offer_to_oom_killer(self) -> None:
        """Has the kernel kill etcd before the agent, whose end would take a Fargate task's disk with it.

        Raising a score needs no privilege. A thousand points count as much as all of the memory.
        """
        with contextlib.suppress(OSError):  # etcd has already exited.
            score = int(Path("/proc/self/oom_score_adj").read_text()) + 1000
            Path(f"/proc/{self._child.pid}/oom_score_adj").write_text(str(min(score, 1000)))

    def _relay(self) -> None:
        assert self._child.stderr
        with self._child.stderr as lines:
            for line in lines:
                if REQUEST_STATS not in line and (fields := loggable(line.decode(errors="replace"))):
                    log_change("etcd", "etcd", **fields)
        log("etcd exited", status=self._child.wait())
