"""The leader reclaims space: it defragments the members one at a time, and clears etcd's NOSPACE alarm."""

from collections.abc import Callable

from etcd_agent.runtime.duties.backups import Backups
from etcd_agent.runtime.duties.compaction import Compactor
from etcd_agent.runtime.etcd.api import pb
from etcd_agent.runtime.etcd.client import Etcd
from etcd_agent.runtime.log import log
from etcd_agent.runtime.member.health import Health
from etcd_agent.runtime.member.local import LocalMember
from etcd_agent.runtime.member.observer import Observer
from etcd_agent.runtime.member.quota import WRITABLE_BELOW
from etcd_agent.runtime.names import NEAR_QUOTA

DEFRAGMENT_SECONDS = 600
# Free pages count as waste once no write has needed them for this long.
UNUSED_SECONDS = 3600
# Free pages count as waste sooner if the database file is near the quota.
UNUSED_NEAR_QUOTA_SECONDS = 60


def wasteful(size: int, used: int, quota: int, peak: Callable[[float], int], *, full: bool) -> bool:
    """Returns whether a database file of `size` bytes, with `used` bytes in use, is worth defragmenting.

    `full` says that the NOSPACE alarm is on. `peak(seconds)` returns the most bytes in use during the last
    `seconds`. Pages that were in use recently are not waste, because a steady load soon refills the pages
    that each compaction frees. Defragmenting would block each member in turn, and the file would grow again.
    """
    if full:
        writable_below = WRITABLE_BELOW * quota
        would_become_writable = size >= writable_below and used < writable_below
        return would_become_writable and size - used > quota / 100
    if size > NEAR_QUOTA * quota:
        return size - max(used, peak(UNUSED_NEAR_QUOTA_SECONDS)) > quota / 20
    return size - max(used, peak(UNUSED_SECONDS)) > quota / 5


class Upkeep:
    def __init__(
        self, local: LocalMember, observer: Observer, health: Health, backups: Backups, compactor: Compactor
    ) -> None:
        self._local, self._observer, self._health, self._backups = local, observer, health, backups
        self._compactor = compactor
        self.leader_needs_defragmenting = False
        """Whether the loop should transfer leadership, so that the next leader can defragment this member.

        Only the upkeep thread writes this field.
        """

    def reclaim_space(self) -> None:
        """Defragments at most one member, or clears the NOSPACE alarm, if this member leads."""
        self.leader_needs_defragmenting = False
        if self._health.leading:
            with self._local.connection() as etcd:
                self._step(etcd)

    def _step(self, etcd: Etcd) -> None:
        quota, me = self._local.config.quota_bytes, self._local.me.address
        alarms = [alarm for alarm in etcd.alarms() if alarm.alarm == pb.NOSPACE]
        observed = [answer.status for answer in self._observer.answers.values() if answer.status]
        waste = any(
            wasteful(status.dbSize, status.dbSizeInUse, quota, self._peak, full=False) for status in observed
        )
        if not (alarms or waste):
            return
        if alarms:
            # Compact only as far as the change log has been shipped. If shipping has stalled, compact all
            # history, so that writes do not have to wait for S3.
            etcd.compact(self._backups.shipped_revision or etcd.status().header.revision, physical=True)
        # Asking every member raises an error while any member is down or still defragmenting. That error
        # keeps a second member from being taken out of service.
        statuses = {member.address: self._status(member.address) for member in etcd.members()}
        # A member updates `dbSizeInUse` only when it writes. Under NOSPACE, only the leader, which was just
        # asked to compact, has a current figure, so the leader's figure is used for every member.
        due = [
            address
            for address, status in statuses.items()
            if wasteful(
                status.dbSize,
                (statuses[me] if alarms else status).dbSizeInUse,
                quota,
                self._peak,
                full=bool(alarms),
            )
        ]
        voters = [address for address, status in statuses.items() if not status.isLearner]
        if followers := [address for address in due if address != me]:
            self._defragment(followers[0])
        elif due and len(voters) > 1:
            self.leader_needs_defragmenting = True
        elif due and (statuses[me].dbSize >= WRITABLE_BELOW * quota or self._backups.needs_smaller_file):
            # Defragmenting the only voter is an outage, so it is done only when the file is nearly at the
            # quota, or is too large for a snapshot to finish.
            self._defragment(me)
        elif alarms and all(status.dbSize < WRITABLE_BELOW * quota for status in statuses.values()):
            for alarm in alarms:
                etcd.disarm(alarm)
            log("alarm cleared", alarm="NOSPACE")

    def _peak(self, seconds: float) -> int:
        """Returns the most bytes in use during the last `seconds`.

        Just after a snapshot was abandoned, returns zero instead, so that all free pages count as waste.
        """
        return 0 if self._backups.needs_smaller_file else self._compactor.peak(seconds)

    def _status(self, address: str) -> pb.StatusResponse:
        with self._local.connect(address) as etcd:
            return etcd.status()

    def _defragment(self, address: str) -> None:
        log("defragmenting", member=address)
        with self._local.connect(address) as etcd:
            etcd.maintenance.Defragment(pb.DefragmentRequest(), timeout=DEFRAGMENT_SECONDS)
        log("defragmented", member=address)
