"""Runs etcd as a child process, and relays the safe parts of its log."""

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

# The fields of etcd's JSON log that the agent relays. Other fields can quote a request, including its keys.
LOGGED_FIELDS = ("level", "msg", "error", "remote-addr", "remote-peer-id")
# This marks etcd's log line for a slow request. The agent drops the line, because all of its information is
# in fields that are not relayed.
REQUEST_STATS = b'"msg":"request stats"'
# The agent also relays these plain-text errors, which etcd prints as it exits: bad flags and Go panics. The
# match ends where a panic's message could begin to quote users' data.
HEADLINE = re.compile(
    r"(flag provided but not defined|flag needs an argument|invalid (boolean )?value|bad flag syntax).*"
    r"|(panic|fatal error): [\w :,.'-]{0,200}"
)
# How long etcd gets to stop before it is killed. etcd waits about seven seconds for open watches, and then
# closes its database.
STOP_SECONDS = 30
# The share of the task's memory that etcd's Go heap may use (GOMEMLIMIT). The rest is for the agent and the
# database's mapped pages.
HEAP_SHARE = 0.6
# How much the heap may grow between garbage collections while it is below that limit (GOGC). Go's default of
# 100 collects more often, which costs more CPU.
HEAP_GROWTH_PERCENT = 400


class Activity(NamedTuple):
    """What the kernel reports about etcd's threads. It tells a busy etcd from a hung etcd."""

    cpu_seconds: float
    busy: bool
    """Whether any thread is running, waiting for a processor, or waiting for the disk."""
    stopped: bool
    """Whether a signal such as SIGSTOP has suspended the process."""


def loggable(line: str) -> dict[str, object]:
    """Returns the fields of one line of etcd's output that are safe to log, which may be none."""
    if headline := HEADLINE.match(line):
        return {"level": "fatal", "msg": headline[0].strip()}
    try:
        entry = json.loads(line)
    except ValueError:
        return {}
    if not isinstance(entry, dict):
        return {}
    return {field: entry[field] for field in LOGGED_FIELDS if field in entry}


def go_settings(cpu_units: int, memory_bytes: int) -> dict[str, str]:
    """Returns the environment variables that fit Go's runtime to the task's CPU and memory limits.

    A limit of zero keeps Go's defaults for that resource.
    """
    settings = {}
    if cpu_units:
        # By default Go runs at least two threads. On a task with less CPU than that, the threads waste the
        # CPU quota on waking each other.
        settings["GOMAXPROCS"] = math.ceil(cpu_units / 1024)
    if memory_bytes:
        settings |= {"GOMEMLIMIT": int(HEAP_SHARE * memory_bytes), "GOGC": HEAP_GROWTH_PERCENT}
    return {name: str(value) for name, value in settings.items()}


class Process:
    """A running etcd. Creating the object starts the process."""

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
        """Waits for etcd to exit, and returns its exit status, which is negative if a signal ended it."""
        return self._child.wait()

    def activity(self) -> Activity:
        states = set()
        ticks = 0
        for path in Path(f"/proc/{self._child.pid}").glob("task/*/stat"):
            with contextlib.suppress(OSError):  # The thread has ended.
                state, *numbers = path.read_text().rpartition(")")[2].split()
                states.add(state)
                user_ticks, system_ticks = numbers[10], numbers[11]  # proc(5) calls them utime and stime.
                ticks += int(user_ticks) + int(system_ticks)
        return Activity(ticks / os.sysconf("SC_CLK_TCK"), bool(states & {"R", "D"}), "T" in states)

    def heap_bytes(self) -> int:
        """Returns etcd's resident memory without mapped files, such as its database. Zero after it exits."""
        try:
            _, resident, mapped, *_ = Path(f"/proc/{self._child.pid}/statm").read_text().split()
        except OSError:
            return 0
        return (int(resident) - int(mapped)) * os.sysconf("SC_PAGE_SIZE")

    def terminate(self) -> None:
        self._child.terminate()

    def stop(self) -> bool:
        """Stops etcd, by force after STOP_SECONDS. Returns whether etcd closed its database cleanly."""
        self.terminate()
        try:
            # After a clean shutdown, etcd ends itself by raising SIGTERM again.
            return self._child.wait(STOP_SECONDS) in (0, -signal.SIGTERM)
        except subprocess.TimeoutExpired:
            self.kill()
            return False

    def kill(self) -> None:
        self._child.kill()
        self._child.wait()

    def _offer_to_oom_killer(self) -> None:
        """Makes the kernel's OOM killer choose etcd before the agent.

        A killed etcd restarts on its disk, whereas a killed agent ends the Fargate task and loses the disk.
        Raising `oom_score_adj` needs no privilege, and 1000 points weigh as much as using all of the memory.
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
