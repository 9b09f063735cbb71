"""Guards etcd's quota: abandons a snapshot that would fill it, and refuses a task whose quota is too low."""

import time
from collections.abc import Iterable

from etcd_agent.runtime.errors import AgentError
from etcd_agent.runtime.etcd.client import Etcd
from etcd_agent.runtime.member.survey import Answer
from etcd_agent.runtime.vault.status import Status

# The leader clears etcd's NOSPACE alarm only once every database is below this share of the quota.
WRITABLE_BELOW = 0.9
# During a snapshot, the pages in use may grow to at least this share of the quota.
SNAPSHOT_BELOW = 0.7
CHECK_SECONDS = 0.5


class SnapshotAbandoned(AgentError):
    def __init__(self) -> None:
        super().__init__("writes would have filled the quota before the snapshot was complete")


class SnapshotGuard:
    """Raises SnapshotAbandoned from `check` if the database nears its quota during a snapshot.

    etcd reuses almost no page while it sends a snapshot, so heavy writes can fill the quota meanwhile.
    """

    def __init__(self, etcd: Etcd, quota_bytes: int) -> None:
        self._etcd, self._checked_at = etcd, time.monotonic()
        # A nearly full database needs snapshots too, so its pages may take a third of the remaining room.
        status = etcd.status()
        used = status.dbSizeInUse
        self._limit = max(SNAPSHOT_BELOW * quota_bytes, used + (quota_bytes - used) / 3)
        # Limit the file's size too, because etcd's NOSPACE alarm goes by that size. The file can grow even
        # while it has free pages, if they are too scattered to use.
        self._file_limit = max(WRITABLE_BELOW * quota_bytes, (status.dbSize + quota_bytes) / 2)

    def check(self) -> None:
        if time.monotonic() - self._checked_at >= CHECK_SECONDS:
            status = self._etcd.status()
            if status.dbSizeInUse > self._limit or status.dbSize > self._file_limit:
                raise SnapshotAbandoned
            self._checked_at = time.monotonic()


def outgrown(quota_bytes: int, report: Status | None, answers: Iterable[Answer]) -> str | None:
    """Returns why the database is too large for a new task's quota, or None if the task may join.

    Only a lowered quota is ever refused, so that a full cluster can still replace its members.
    """
    if report is None or quota_bytes >= report.quota_bytes:
        return None
    size = max((answer.status.dbSize for answer in answers if answer.status), default=report.database_bytes)
    if size < WRITABLE_BELOW * quota_bytes:
        return None
    return (
        f"the database takes {size >> 20} MiB, so etcd would refuse writes under this task's quota of "
        f"{quota_bytes >> 20} MiB: keep etcd.memory_mib, or first delete keys, compact and defragment"
    )
