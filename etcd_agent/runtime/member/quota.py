"""Tells a new task that its quota is too small for the cluster's data."""

from collections.abc import Iterable

from etcd_agent.runtime.member.survey import Answer
from etcd_agent.runtime.vault.status import Status

# The leader clears etcd's NOSPACE alarm only once every database is below this share of the quota.
WRITABLE_BELOW = 0.9


def outgrown(quota_bytes: int, report: Status | None, answers: Iterable[Answer]) -> str | None:
    """A task whose quota is no smaller than the cluster's is always let in: a full cluster must heal too."""
    if report is None or quota_bytes >= report.quota_bytes:
        return None
    size = max((each.status.dbSize for each in answers if each.status), default=report.database_bytes)
    if size < WRITABLE_BELOW * quota_bytes:
        return None
    return (
        f"the database takes {size >> 20} MiB, so etcd would refuse writes under this task's quota of "
        f"{quota_bytes >> 20} MiB: keep etcd.memory_mib, or first delete keys, compact and defragment"
    )
