"""The widgets of a cluster's CloudWatch dashboard, and the agents' metrics that they show."""

from collections.abc import Sequence
from typing import NamedTuple

from aws_cdk import Duration
from aws_cdk import aws_cloudwatch as cloudwatch
from aws_cdk import aws_logs as logs

from etcd_agent.runtime.names import (
    MEMBER_DIMENSION,
    METRIC_DIMENSION,
    METRIC_NAMESPACE,
    MemberMetric,
    Metric,
)


class TaskSize(NamedTuple):
    """The CPU and memory of one member, which the dashboard draws as limit lines."""

    vcpus: float
    memory_bytes: int


def cluster_metric(cluster: str, metric: Metric) -> cloudwatch.Metric:
    return cloudwatch.Metric(
        namespace=METRIC_NAMESPACE,
        metric_name=metric.value,
        dimensions_map={METRIC_DIMENSION: cluster},
        period=Duration.minutes(1),
    )


def named_metric(cluster: str, metric_name: str) -> cloudwatch.Metric:
    if metric_name not in list(Metric):
        raise ValueError(f"the agents have no metric {metric_name!r}: choose from {', '.join(Metric)}")
    return cluster_metric(cluster, Metric(metric_name))


def widgets(
    cluster: str, *, alarms: Sequence[cloudwatch.IAlarm], log_group: logs.ILogGroup, size: TaskSize | None
) -> list[list[cloudwatch.IWidget]]:
    """Returns the dashboard's three rows: the state of the alarms, the graphs, and the members' log."""

    def line(metric: Metric, statistic: str, label: str) -> cloudwatch.Metric:
        return cluster_metric(cluster, metric).with_(statistic=statistic, label=label)

    def rate(metric: Metric) -> cloudwatch.MathExpression:
        name = metric.lower()
        return cloudwatch.MathExpression(
            expression=f"{name} / PERIOD({name})",
            using_metrics={name: line(metric, "Sum", metric.value)},
            label=metric.value,
            period=Duration.minutes(1),
        )

    graphs = [
        _graph(
            "CPU of each member, in vCPUs",
            _each_member(cluster, MemberMetric.CPU, "Average"),
            limit=size.vcpus if size else None,
        ),
        _graph(
            "Memory of each member, in bytes",
            _each_member(cluster, MemberMetric.MEMORY, "Maximum"),
            limit=size.memory_bytes if size else None,
        ),
        _graph("Kills for memory", line(Metric.MEMORY_KILLS, "Sum", "All members")),
        _graph("Requests and errors a second", rate(Metric.REQUESTS), rate(Metric.ERRORS)),
        _graph(
            "Latency on the slowest member, in milliseconds",
            line(Metric.READ_LATENCY, "Maximum", "Reads"),
            line(Metric.WRITE_LATENCY, "Maximum", "Writes"),
            line(Metric.FSYNC, "Maximum", "WAL fsync"),
        ),
        _graph(
            "Watchers and leases",
            line(Metric.WATCHERS, "Maximum", "Watchers on the busiest member"),
            line(Metric.WATCHERS, "Average", "Watchers on the average member"),
            line(Metric.LEASES, "Maximum", "Leases"),
        ),
        _graph(
            "Database, in bytes",
            line(Metric.BYTES_IN_USE, "Maximum", "In use"),
            line(Metric.LIVE_BYTES, "Maximum", "Live keys, when measured"),
            line(Metric.HISTORY_BYTES, "Maximum", "History, when measured"),
            line(Metric.FREE_BYTES, "Maximum", "Free pages"),
        ),
        _graph("Quota used, in percent", line(Metric.QUOTA_USED, "Maximum", "Fullest member"), limit=100),
        _graph(
            "Voters and leader changes",
            line(Metric.VOTERS, "Minimum", "Voters"),
            line(Metric.LEADER_CHANGES, "Sum", "Leader changes"),
        ),
    ]
    log = cloudwatch.LogQueryWidget(
        title="Log",
        log_group_names=[log_group.log_group_name],
        query_lines=[
            "fields @timestamp, @logStream, @message",
            'filter @message not like /"event": "metrics"/',
            "sort @timestamp desc",
            "limit 100",
        ],
        width=24,
    )
    return [[cloudwatch.AlarmStatusWidget(title=cluster, alarms=alarms, width=24)], graphs, [log]]


def _each_member(cluster: str, metric: MemberMetric, statistic: str) -> cloudwatch.SearchExpression:
    """Returns a search that graphs `metric` for each member. The members' names are unknown at synth."""
    schema = f"{{{METRIC_NAMESPACE},{METRIC_DIMENSION},{MEMBER_DIMENSION}}}"
    terms = f'{METRIC_DIMENSION}="{cluster}" MetricName="{metric}"'
    return cloudwatch.SearchExpression(
        expression=f"SEARCH('{schema} {terms}', '{statistic}')",
        label=f"${{PROP('Dim.{MEMBER_DIMENSION}')}}",
        period=Duration.minutes(1),
    )


def _graph(title: str, *lines: cloudwatch.IMetric, limit: float | None = None) -> cloudwatch.IWidget:
    return cloudwatch.GraphWidget(
        title=title,
        left=list(lines),
        left_y_axis=cloudwatch.YAxisProps(min=0, show_units=False),
        left_annotations=[cloudwatch.HorizontalAnnotation(value=limit, label="Limit")] if limit else None,
        width=8,
    )
