"""Counts the processes that the kernel has killed for lack of memory."""

import time
from pathlib import Path

from etcd_agent.runtime.files import replace
from etcd_agent.runtime.log import log
from etcd_agent.runtime.member import cgroup

NODE_COUNTERS = Path("/proc/vmstat")


def memory_kills() -> int:
    """Returns the number of out-of-memory kills in this container, or zero if its cgroup has no count.

    The kernel counts a kill in the victim's own cgroup, whichever limit was reached, and only then sends
    SIGKILL. So if this number rose while a process died of SIGKILL, the process was killed for memory.
    """
    in_v1 = cgroup.number("memory", "memory.oom_control", "oom_kill ")
    return in_v1 or cgroup.number("", "memory.events", "oom_kill ") or 0


class MemoryKills:
    """The out-of-memory kills that this agent has noticed. Only `check` writes, and any thread may read.

    On Kubernetes with cgroup v2, a kill ends the whole container, and the next container counts from zero. A
    pod therefore stores the node's count of kills in the file `node_count`. If a new container finds that the
    count has risen, it assumes that the previous container was the victim. On Fargate, a kill that also hits
    the agent ends the task and is never reported.
    """

    def __init__(self, node_count: Path | None = None) -> None:
        self.total = 0
        self.last_at: float | None = None
        self._in_container = memory_kills()
        self._node_count = node_count
        self._on_node: int | None = None

    def check(self) -> None:
        before = self._in_container
        self._in_container = memory_kills()
        self._add(self._in_container - before)
        if self._node_count:
            self._follow_node(self._node_count)

    def _follow_node(self, file: Path) -> None:
        counters = dict(line.split() for line in NODE_COUNTERS.read_text().splitlines())
        before = self._on_node
        self._on_node = int(counters["oom_kill"])
        if before is None and file.exists() and self._on_node > int(file.read_text()):
            self._add(1)
        if self._on_node != before:
            replace(file, b"%d" % self._on_node)

    def _add(self, kills: int) -> None:
        if kills > 0:
            self.total += kills
            self.last_at = time.time()
            log("killed for memory", processes=kills)
