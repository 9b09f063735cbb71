"""Metrics, in CloudWatch's embedded format on the log."""

import re
from collections.abc import Mapping

from etcd_agent.runtime.log import log
from etcd_agent.runtime.names import METRIC_DIMENSION, METRIC_NAMESPACE, Metric
from etcd_agent.runtime.vault.catalog import now_ms


def _totals(histogram: str, labels: str = "") -> re.Pattern[str]:
    return re.compile(rf"\n{histogram}_(sum|count){labels} (\S+)")


def _requests(methods: str) -> re.Pattern[str]:
    return _totals("grpc_server_handling_seconds", rf'\{{grpc_method="(?:{methods})",[^}}]*\}}')


# None of these methods is a stream, and the agents call them only rarely.
DURATIONS = {
    Metric.FSYNC: _totals("etcd_disk_wal_fsync_duration_seconds"),
    Metric.READ_LATENCY: _requests("Range"),
    Metric.WRITE_LATENCY: _requests("Put|DeleteRange|Txn"),
}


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


class Durations:
    """The means between one page of etcd's metrics and the next."""

    def __init__(self) -> None:
        self._before = dict.fromkeys(DURATIONS, (0.0, 0.0))

    def means(self, page: str) -> dict[Metric, float]:
        means = {Metric.FSYNC: 0.0}
        for metric, pattern in DURATIONS.items():
            found = pattern.findall(page)
            seconds, count = (sum(float(n) for kind, n in found if kind == part) for part in ("sum", "count"))
            (seconds_before, count_before), self._before[metric] = self._before[metric], (seconds, count)
            if count > count_before and seconds >= seconds_before:  # The counters start again with etcd.
                means[metric] = 1000 * (seconds - seconds_before) / (count - count_before)
        return means
