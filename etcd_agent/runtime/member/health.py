"""Keeps the files that the probes read. It asks only the local etcd, never AWS or a quorum."""

from etcd_agent.runtime.member.local import LocalMember
from etcd_agent.runtime.member.survey import Survey, leads

# How far behind its leader's commits a member may be and still be ready.
READY_LAG_ENTRIES = 1000


class Health:
    """The health thread owns its state, except `standing_by`, which the loop writes. Any thread may read."""

    def __init__(self, local: LocalMember) -> None:
        self._local = local
        self._survey = Survey(local)
        self._healthy, self._ready = local.config.conf_dir / "healthy", local.config.conf_dir / "ready"
        self._healthy.unlink(missing_ok=True)
        self._ready.unlink(missing_ok=True)
        self._voted = local.disk is not None and local.disk.voted
        self.standing_by = False
        self.has_leader = False
        self.leading = False

    def check(self) -> None:
        local = self._local
        answer = self._survey.ask([local.me.address]).get(local.me.address) if local.running else None
        status = answer.status if answer else None
        self.has_leader, self.leading = bool(status and status.leader), leads(status)
        voting = status is not None and not status.isLearner
        self._voted |= voting

        # A member that the agent stopped on purpose stays healthy: ECS must not destroy it in a recovery.
        disk = local.disk
        stopped_on_purpose = disk is None or disk.retired
        if self.standing_by or (self._voted and (answer or stopped_on_purpose)):
            self._healthy.touch()
        current = status and status.leader and status.raftIndex - status.raftAppliedIndex < READY_LAG_ENTRIES
        if self.standing_by or (voting and current):
            self._ready.touch()
        else:
            self._ready.unlink(missing_ok=True)
