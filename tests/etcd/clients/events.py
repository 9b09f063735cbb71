"""The events that drills put real clients through: a deployment, a crash, a hang and a total loss."""

import os
import re
import signal
import subprocess
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from etcd_agent.runtime.names import CLIENT_PORT
from tests.support.tools import tool

# A leader refuses writes while it transfers leadership, which lasts at most one election time-out.
HANDOVER_SECONDS = 1
TERM_POLL_SECONDS = 0.2


@dataclass(frozen=True)
class Loss:
    """The revisions that a recovery lost: all after `kept` and before `next`, the new generation's start."""

    kept: int
    next: int

    def took(self, revision):
        return self.kept < revision < self.next


@dataclass(frozen=True)
class Move:
    """A change of leader, which happened between two `time.monotonic()` values."""

    earliest: float
    latest: float

    def caught(self, sent, ended):
        """Returns whether a request may have been in flight during the change of leader."""
        return sent <= self.latest + HANDOVER_SECONDS and ended >= self.earliest - HANDOVER_SECONDS


def interruptions(writes):
    """Returns the highest number of runs of consecutive failures that any one writer had.

    `writes` gives (writer, failed) for each write, in order. Runs are counted rather than failures, because a
    leader that is transferring leadership refuses at once, so one transfer can fail several writes in a row.
    """
    runs, failing = Counter(), {}
    for writer, failed in writes:
        runs[writer] += failed and not failing.get(writer)
        failing[writer] = failed
    return max(runs.values())


def deploy(bed):
    """Runs a deployment, asserts that leadership moved exactly once, and returns when it moved."""
    samples = []

    def sample():
        asked = time.monotonic()
        terms = [status.raftTerm for task in bed.tasks if task.healthy and (status := bed.status(task))]
        samples.append((asked, max(terms), time.monotonic()))

    sample()
    with ThreadPoolExecutor(1) as pool:
        deployment = pool.submit(bed.deploy)
        while not deployment.done():
            time.sleep(TERM_POLL_SECONDS)
            sample()
        deployment.result()
    first = samples[0][1]
    assert samples[-1][1] == first + 1, "leadership did not move exactly once"
    return Move(
        max(asked for asked, term, _ in samples if term == first),
        min(answered for _, term, answered in samples if term > first),
    )


def crash_leader(bed):
    bed.kill(bed.leader())
    bed.settle()


def hang_member(bed, pid):
    """Freezes the etcd to which the process `pid` has sent the most bytes, and waits for its restart."""
    task = bed.until(lambda: _member_of(bed, pid), "the client to connect")
    frozen = task.etcd_pid()
    os.kill(frozen, signal.SIGSTOP)
    bed.until(lambda: not Path(f"/proc/{frozen}").exists(), "the hung etcd to be ended")
    bed.settle()


def lose_all(bed, meanwhile=lambda: None):
    """Kills every task, waits for the recovery, and returns the revisions that were lost.

    `meanwhile` is called while no task runs. The new tasks get new addresses, so a client can find them only
    through DNS.
    """
    shipped = bed.status(bed.leader()).header.revision
    bed.shipped()
    with bed.scheduler.lock:
        lost = bed.tasks
        bed.kill(*lost)
        meanwhile()
    bed.settle()
    assert not {task.address for task in lost} & {task.address for task in bed.tasks}
    _, recovery = bed.record.history
    assert recovery.continues.revision >= shipped
    return Loss(recovery.continues.revision, recovery.start)


def _member_of(bed, pid):
    command = [tool("ss"), "-HOtnpi", "state", "established", "dport", f":{CLIENT_PORT}"]
    sockets = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    found = re.findall(rf"([\d.]+):{CLIENT_PORT} .*pid={pid},.* bytes_sent:(\d+)", sockets)
    tasks = {task.address: task for task in bed.tasks}
    sent = [(int(count), address) for address, count in found if address in tasks]
    return tasks[max(sent)[1]] if sent else None
