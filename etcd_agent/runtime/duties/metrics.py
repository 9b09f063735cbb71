"""Metrics, in CloudWatch's embedded format on the log."""

import re
from collections.abc import Mapping

from etcd_agent.runtime.etcd.client import Etcd
from etcd_agent.runtime.log import log
from etcd_agent.runtime.names import METRIC_DIMENSION, METRIC_NAMESPACE, Metric
from etcd_agent.runtime.vault.catalog import now_ms

FSYNC = re.compile(r"^etcd_disk_wal_fsync_duration_seconds_(?:sum|count) (\S+)$", re.MULTILINE)


def emit(cluster: str, values: Mapping[Metric, float]) -> None:
    directive = {
        "Namespace": METRIC_NAMESPACE,
        "Dimensions": [[METRIC_DIMENSION]],
        "Metrics": [{"Name": name} for name in values],
    }
    log(
        "metrics",
        _aws={"Timestamp": now_ms(), "CloudWatchMetrics": [directive]},
        **{METRIC_DIMENSION: cluster},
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
