"""The leader gives space back: defragmentation, and the way out of a NOSPACE alarm."""

from collections.abc import Mapping
from typing import Any

from etcd_agent.runtime.etcd.api import pb
from etcd_agent.runtime.etcd.client import REQUEST_TIMEOUT_SECONDS, Etcd
from etcd_agent.runtime.log import log
from etcd_agent.runtime.member.local import LocalMember

# Compaction itself is etcd's, every hour.
ROOM = 0.9
DEFRAGMENT_SECONDS = 600


def wasteful(size: int, used: int, quota: int, *, full: bool) -> bool:
    waste = size - used
    if full:
        return size >= ROOM * quota > used and waste > quota / 100
    return waste > quota / 5 or (waste > quota / 20 and size > 0.7 * quota)


def reclaim_space(local: LocalMember, etcd: Etcd, shipped: int | None) -> None:
    """One step. `shipped` is how far the change log has come, if that is known."""
    quota, me = local.config.quota_bytes, local.me.address
    alarms = [alarm for alarm in etcd.alarms() if alarm.alarm == pb.NOSPACE]
    if alarms:
        etcd.compact(shipped or etcd.status().header.revision, physical=True)
    # This fails while any member is down or still defragmenting, so a second is never taken away.
    statuses = _statuses(local, etcd)
    # A member counts its free pages only as it writes. While writes are refused, only the one that was just
    # asked to compact has done so.
    due = [
        address
        for address, status in statuses.items()
        if wasteful(status.dbSize, (statuses[me] if alarms else status).dbSizeInUse, quota, full=bool(alarms))
    ]
    followers = [address for address, status in statuses.items() if address != me and not status.isLearner]

    if waiting := [address for address in due if address != me]:
        _defragment(local, waiting[0])
    elif due and followers:
        log("handing over", reason="the leader needs defragmenting", to=followers[0])
        request = pb.MoveLeaderRequest(targetID=statuses[followers[0]].header.member_id)
        etcd.maintenance.MoveLeader(request, timeout=REQUEST_TIMEOUT_SECONDS)
    elif due and alarms:
        _defragment(local, me)  # A single member has nobody to hand over to, and refuses writes already.
    elif alarms and all(status.dbSize < ROOM * quota for status in statuses.values()):
        for alarm in alarms:
            etcd.disarm(alarm)
        log("alarm cleared", alarm="NOSPACE")


def _statuses(local: LocalMember, etcd: Etcd) -> Mapping[str, Any]:
    statuses = {}
    for member in etcd.members():
        with local.connect(member.address) as other:
            statuses[member.address] = other.status()
    return statuses


def _defragment(local: LocalMember, address: str) -> None:
    log("defragmenting", member=address)
    with local.connect(address) as etcd:
        etcd.maintenance.Defragment(pb.DefragmentRequest(), timeout=DEFRAGMENT_SECONDS)
    log("defragmented", member=address)
