"""Computes the agent's metrics, and writes them to the log in CloudWatch's embedded metric format.

A `page` in this module is the text that etcd serves at /metrics, in Prometheus's format.
"""

import re
import time
from collections.abc import Iterable, Mapping

from etcd_agent.runtime.log import log
from etcd_agent.runtime.member import cgroup
from etcd_agent.runtime.names import (
    MEMBER_DIMENSION,
    METRIC_DIMENSION,
    METRIC_NAMESPACE,
    MemberMetric,
    Metric,
)
from etcd_agent.runtime.vault.catalog import now_ms


def _sum_and_count(histogram: str, labels: str = "") -> re.Pattern[str]:
    return re.compile(rf"\n{histogram}_(sum|count){labels} (\S+)")


def _request_durations(methods: str) -> re.Pattern[str]:
    return _sum_and_count("grpc_server_handling_seconds", rf'\{{grpc_method="(?:{methods})",[^}}]*\}}')


# The read and write times reflect clients' requests: the agents rarely call these methods, and none streams.
DURATIONS = {
    Metric.FSYNC: _sum_and_count("etcd_disk_wal_fsync_duration_seconds"),
    Metric.READ_LATENCY: _request_durations("Range"),
    Metric.WRITE_LATENCY: _request_durations("Put|DeleteRange|Txn"),
}
# Only these methods count as clients' requests. The list leaves out the methods that the agents poll, and
# also watches and lease renewals, which are long-lived streams.
V3_REQUESTS = re.compile(
    r'\ngrpc_server_handled_total\{grpc_code="(\w+)",'
    r'grpc_method="(?:Range|RangeStream|Put|DeleteRange|Txn|Lease(?:Grant|Revoke))",[^}]*\} (\S+)'
)
V2_REQUESTS = re.compile(r"\netcd_http_received_total\{[^}]*\} (\S+)")
# A missing key (404) and a failed comparison (412) do not count as v2 errors, because they are not errors in
# the v3 API either.
V2_ERRORS = re.compile(r'\netcd_http_failed_total\{code="(?!404|412)[^}]*\} (\S+)')
WATCHERS = re.compile(r"\netcd_debugging_(?:mvcc_watcher_total|store_watchers) (\S+)")


def emit(cluster: str, values: Mapping[Metric, float]) -> None:
    _emit({METRIC_DIMENSION: cluster}, values.items())


def emit_for_member(cluster: str, member: str, values: Mapping[MemberMetric, float]) -> None:
    _emit({METRIC_DIMENSION: cluster, MEMBER_DIMENSION: member}, values.items())


def _emit(dimensions: Mapping[str, str], values: Iterable[tuple[str, float]]) -> None:
    numbers = {str(name): round(float(value), 3) for name, value in values}
    directive = {
        "Namespace": METRIC_NAMESPACE,
        "Dimensions": [list(dimensions)],
        "Metrics": [{"Name": name} for name in numbers],
    }
    log("metrics", _aws={"Timestamp": now_ms(), "CloudWatchMetrics": [directive]}, **dimensions, **numbers)


def _sum(pattern: re.Pattern[str], page: str) -> float:
    return sum(map(float, pattern.findall(page)))


class Traffic:
    """Counts the requests and errors since the previous page of metrics, and the current watchers."""

    def __init__(self) -> None:
        self._process: object = None
        self._requests = self._errors = 0.0

    def counts(self, page: str, process: object) -> dict[Metric, float]:
        if process is not self._process:  # etcd has restarted, which resets its counters to zero.
            self._process, self._requests, self._errors = process, 0, 0
        handled = [(code, float(count)) for code, count in V3_REQUESTS.findall(page)]
        requests = _sum(V2_REQUESTS, page) + sum(count for _, count in handled)
        errors = _sum(V2_ERRORS, page) + sum(count for code, count in handled if code != "OK")
        counts = {Metric.REQUESTS: requests - self._requests, Metric.ERRORS: errors - self._errors}
        self._requests, self._errors = requests, errors
        return counts | {Metric.WATCHERS: _sum(WATCHERS, page)}


class Resources:
    """Measures the container's CPU and memory from its cgroup, which works even while etcd cannot answer."""

    def __init__(self) -> None:
        self._cpu_seconds, self._read_at = cgroup.cpu_seconds(), time.monotonic()

    def used(self) -> dict[MemberMetric, float]:
        values: dict[MemberMetric, float] = {}
        cpu_seconds, now = cgroup.cpu_seconds(), time.monotonic()
        if cpu_seconds and self._cpu_seconds:
            values[MemberMetric.CPU] = (cpu_seconds - self._cpu_seconds) / (now - self._read_at)
        self._cpu_seconds, self._read_at = cpu_seconds, now
        if memory_bytes := cgroup.memory_bytes():
            values[MemberMetric.MEMORY] = memory_bytes
        return values


class Durations:
    """Computes each of the `DURATIONS` as a mean, in milliseconds, since the previous page of metrics."""

    def __init__(self) -> None:
        self._before = dict.fromkeys(DURATIONS, (0.0, 0.0))

    def means(self, page: str) -> dict[Metric, float]:
        means = {Metric.FSYNC: 0.0}
        for metric, pattern in DURATIONS.items():
            samples = pattern.findall(page)
            seconds = sum(float(value) for kind, value in samples if kind == "sum")
            count = sum(float(value) for kind, value in samples if kind == "count")
            seconds_before, count_before = self._before[metric]
            self._before[metric] = (seconds, count)
            # Totals that have fallen mean that etcd has restarted, so this interval has no mean.
            if count > count_before and seconds >= seconds_before:
                means[metric] = 1000 * (seconds - seconds_before) / (count - count_before)
        return means
