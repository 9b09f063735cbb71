"""Metrics, in CloudWatch's embedded format on the log, and the leader's status in the vault."""

import re
import time
from collections.abc import Mapping

from etcd_agent.runtime.etcd.api import pb
from etcd_agent.runtime.etcd.client import Etcd
from etcd_agent.runtime.log import log
from etcd_agent.runtime.member.local import LocalMember
from etcd_agent.runtime.member.observer import Answer
from etcd_agent.runtime.names import METRIC_DIMENSION, METRIC_NAMESPACE, Metric
from etcd_agent.runtime.vault.catalog import now_ms
from etcd_agent.runtime.vault.record import Record
from etcd_agent.runtime.vault.status import MemberStatus, Status

FSYNC = re.compile(r"^etcd_disk_wal_fsync_duration_seconds_(?:sum|count) (\S+)$", re.MULTILINE)


def emit(local: LocalMember, values: Mapping[Metric, float]) -> None:
    directive = {
        "Namespace": METRIC_NAMESPACE,
        "Dimensions": [[METRIC_DIMENSION]],
        "Metrics": [{"Name": name} for name in values],
    }
    log(
        "metrics",
        _aws={"Timestamp": now_ms(), "CloudWatchMetrics": [directive]},
        **{METRIC_DIMENSION: local.config.cluster},
        **{str(name): round(float(value), 3) for name, value in values.items()},
    )


class DiskMetrics:
    def __init__(self, quota: int) -> None:
        self._quota = quota
        self._seconds = self._count = 0.0

    def read(self, etcd: Etcd) -> dict[Metric, float]:
        used = 100 * etcd.status().dbSize / self._quota
        seconds, count = map(float, FSYNC.findall(etcd.http.request("GET", "/metrics").data.decode()))
        # The counters start again with etcd.
        mean = (seconds - self._seconds) / (count - self._count) if count > self._count else 0
        self._seconds, self._count = seconds, count
        return {Metric.QUOTA_USED: used, Metric.FSYNC: max(0, 1000 * mean)}


def describe(
    local: LocalMember, etcd: Etcd, record: Record, answers: Mapping[str, Answer], backed_up_at: float
) -> Status:
    members = []
    for member in sorted(etcd.members(), key=lambda each: each.address):
        entry, answer = record.members.get(member.address), answers.get(member.address)
        members.append(
            MemberStatus(
                name=entry.name if entry else f"{member.id:x}",
                address=member.address,
                zone=entry.zone if entry else "",
                version=answer.status.version if answer and answer.status else "",
                role="leader"
                if member.address == local.me.address
                else "learner"
                if member.learner
                else "follower",
                answering=answer is not None,
                database_bytes=answer.status.dbSize if answer and answer.status else 0,
            )
        )
    return Status(
        written_at=time.time(),
        generation=record.generation,
        revision=etcd.status().header.revision,
        wanted=local.config.members,
        quota_bytes=local.config.quota_bytes,
        members=tuple(members),
        alarms=tuple(sorted({pb.AlarmType.Name(alarm.alarm) for alarm in etcd.alarms()})),
        backed_up_at=backed_up_at,
    )
