"""Decides whether this member is healthy and ready, and updates the heartbeats that the probes read.

The check asks only the local etcd, so health depends neither on AWS nor on quorum.
"""

from etcd_agent.runtime.etcd.process import Process
from etcd_agent.runtime.member.heartbeat import Heartbeat
from etcd_agent.runtime.member.local import LocalMember
from etcd_agent.runtime.member.survey import Answer, Survey, leads
from etcd_agent.runtime.member.watchdog import Watchdog

# A member is ready only while it has fewer committed Raft entries than this left to apply.
READY_LAG_ENTRIES = 1000


class Health:
    """The local etcd's condition, as of the last `check`.

    The thread that calls `check` writes the fields, except where a field says otherwise. Any thread may read.
    """

    def __init__(self, local: LocalMember) -> None:
        self._local = local
        self._survey = Survey(local)
        self._watchdog: Watchdog | None = None
        self._healthy = Heartbeat(local.config.conf_dir / "healthy")
        self._ready = Heartbeat(local.config.conf_dir / "ready")
        self._voted = local.disk is not None and local.disk.voted
        self._knows_leader = False
        self.leading = False
        self.standing_by = False
        """Whether this node is idle because it has no seat. The control loop writes this field."""
        self.fails_reads = False
        """Whether etcd failed the last linearizable read. The stall check writes this field."""
        self.stalled: Process | None = None
        """The etcd process that the stall check removed from the cluster. That check writes this field."""

    @property
    def has_leader(self) -> bool:
        """Whether etcd names a leader and serves reads. Even a stalled etcd names its last known leader."""
        return self._knows_leader and not self.fails_reads

    @property
    def hung(self) -> bool:
        watchdog = self._watchdog
        return watchdog is not None and watchdog.process is self._local.process and watchdog.hung

    def check(self) -> None:
        answer = None if self._local.process is self.stalled else self._ask()
        status = answer.status if answer else None
        self._knows_leader = bool(status and status.leader)
        self.leading = leads(status)
        voting = status is not None and not status.isLearner
        self._voted |= voting

        # A member whose etcd the agent stopped on purpose stays healthy. ECS would otherwise destroy the
        # task and its disk in the middle of a recovery.
        disk = self._local.disk
        stopped_on_purpose = disk is None or disk.retired
        alive = self._local.running and not self.hung and self._local.process is not self.stalled
        if self.standing_by or (self._voted and (alive or stopped_on_purpose)):
            self._healthy.beat()
        current = status and status.leader and status.raftIndex - status.raftAppliedIndex < READY_LAG_ENTRIES
        if self.standing_by or (voting and current):
            self._ready.beat()
        else:
            self._ready.clear()

    def _ask(self) -> Answer | None:
        local, process = self._local, self._local.process
        if not (process and process.running):
            return None
        if self._watchdog is None or self._watchdog.process is not process:
            self._watchdog = Watchdog(process)
        answer = self._survey.ask([local.me.address]).get(local.me.address)
        # A missing status is no sign of a hang in two cases. A defragmenting etcd can sit idle while it waits
        # for a slow reader, and an agent whose certificate has expired cannot ask etcd at all.
        has_status = answer is not None and answer.status is not None
        excused = not has_status and (
            (answer is not None and local.defragmenting) or local.files.life_left() <= 0
        )
        self._watchdog.note(answer, excused=excused)
        return answer
