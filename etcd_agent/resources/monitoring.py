"""Alarms and a dashboard on the metrics that the agents write to their log."""

from collections.abc import Sequence
from dataclasses import dataclass

from aws_cdk import aws_cloudwatch as cloudwatch
from aws_cdk import aws_cloudwatch_actions as actions
from aws_cdk import aws_kms as kms
from aws_cdk import aws_logs as logs
from aws_cdk import aws_sns as sns
from constructs import Construct

from etcd_agent.resources.alarm_topic import adopt_topic, own_topic
from etcd_agent.resources.dashboard import TaskSize, cluster_metric, widgets
from etcd_agent.resources.replication import Replication
from etcd_agent.runtime.names import NEAR_QUOTA, RECENT_KILL_MINUTES, STALE_BACKUP_SECONDS, Metric

BELOW = cloudwatch.ComparisonOperator.LESS_THAN_THRESHOLD
ABOVE = cloudwatch.ComparisonOperator.GREATER_THAN_THRESHOLD


@dataclass(frozen=True)
class Symptom:
    """The definition of one alarm."""

    title: str
    """The alarm's title, which is also the heading of its section in the runbook."""
    statistic: str
    metric: Metric | cloudwatch.Metric
    """One of the agents' metrics, or one of AWS's."""
    comparison: cloudwatch.ComparisonOperator
    threshold: int
    minutes: int
    """The number of one-minute periods that the alarm evaluates."""
    when_missing: cloudwatch.TreatMissingData = cloudwatch.TreatMissingData.NOT_BREACHING
    bad_minutes: int | None = None
    """How many of those periods must breach the threshold to raise the alarm. None means all of them."""

    @property
    def anchor(self) -> str:
        return self.title.lower().replace(" ", "-")


def symptoms(members: int) -> list[Symptom]:
    """Returns the alarms that every cluster has.

    Most alarms wait, so that the agents have time to fix the problem by themselves. The others report
    damage that is already done.
    """
    return [
        Symptom("No leader", "Maximum", Metric.HAS_LEADER, BELOW, 1, minutes=2),
        Symptom("Too few voters", "Minimum", Metric.VOTERS, BELOW, members, minutes=10),
        Symptom("Voters crowded in one zone", "Minimum", Metric.ZONE_HOLDS_QUORUM, ABOVE, 0, minutes=30),
        Symptom("Stale backup", "Maximum", Metric.BACKUP_AGE, ABOVE, STALE_BACKUP_SECONDS, minutes=3),
        Symptom("Backup unproven", "Maximum", Metric.BACKUP_UNPROVEN, ABOVE, 0, minutes=1),
        Symptom("Corrupt data", "Maximum", Metric.CORRUPT, ABOVE, 0, minutes=3),
        Symptom(
            "Database near quota", "Maximum", Metric.QUOTA_USED, ABOVE, round(100 * NEAR_QUOTA), minutes=5
        ),
        Symptom("Full database refuses writes", "Maximum", Metric.DATABASE_FULL, ABOVE, 0, minutes=3),
        Symptom(
            "Killed for memory", "Sum", Metric.MEMORY_KILLS, ABOVE, 0, RECENT_KILL_MINUTES, bad_minutes=1
        ),
        Symptom("Slow disk", "Maximum", Metric.FSYNC, ABOVE, 25, minutes=10),
        Symptom("Certificate near expiry", "Minimum", Metric.CERTIFICATE_LIFE_LEFT, BELOW, 50, minutes=10),
        Symptom("Recovery may have lost writes", "Maximum", Metric.LOSSY_RECOVERY, ABOVE, 0, minutes=1),
        Symptom("Client shut out", "Minimum", Metric.CLIENT_PROBLEMS, ABOVE, 0, minutes=5),
        # Only this alarm fires on missing data, so an outage that stops all metrics pages just once.
        Symptom(
            "Silence",
            "SampleCount",
            Metric.HAS_LEADER,
            BELOW,
            1,
            minutes=5,
            when_missing=cloudwatch.TreatMissingData.BREACHING,
        ),
    ]


def replica_symptoms(replication: Replication) -> list[Symptom]:
    # S3 publishes no failure metric while it has nothing to copy, but an object that failed is still missing
    # from the replica. So the alarm on failures keeps its state while data is missing.
    keep_state = cloudwatch.TreatMissingData.IGNORE
    return [
        Symptom("Replica behind", "Maximum", Metric.REPLICA_BEHIND, ABOVE, 0, minutes=3),
        Symptom(
            "Replication failed", "Sum", replication.failures, ABOVE, 0, minutes=1, when_missing=keep_state
        ),
    ]


class Monitoring(Construct):
    """Deploys a cluster's alarms and its dashboard.

    Each alarm notifies `topic` when it fires and when it clears. If `topic` is None, the construct creates a
    topic and subscribes `emails` to it.
    """

    def __init__(
        self,
        scope: Construct,
        id: str,
        *,
        name: str,
        key: kms.IKey,
        log_group: logs.ILogGroup,
        members: int,
        emails: Sequence[str],
        runbook_url: str | None,
        topic: sns.ITopic | None,
        replication: Replication | None = None,
        task_size: TaskSize | None = None,
    ) -> None:
        super().__init__(scope, id)
        self.topic = (
            adopt_topic(scope, topic, emails=emails) if topic else own_topic(self, key=key, emails=emails)
        )

        runbook = runbook_url or "docs/runbook.md"
        watched = symptoms(members) + (replica_symptoms(replication) if replication else [])
        self.alarms = {symptom.anchor: self._alarm(name, symptom, runbook) for symptom in watched}
        rows = widgets(name, alarms=list(self.alarms.values()), log_group=log_group, size=task_size)
        cloudwatch.Dashboard(self, "Dashboard", widgets=rows)

    def _alarm(self, name: str, symptom: Symptom, runbook: str) -> cloudwatch.Alarm:
        anchor, metric = symptom.anchor, symptom.metric
        if isinstance(metric, Metric):
            metric = cluster_metric(name, metric)
        alarm = cloudwatch.Alarm(
            self,
            anchor,
            alarm_name=f"{name}-{anchor}",
            alarm_description=f"{name}: {symptom.title}. What to do: {runbook}#{anchor}",
            metric=metric.with_(statistic=symptom.statistic),
            comparison_operator=symptom.comparison,
            threshold=symptom.threshold,
            evaluation_periods=symptom.minutes,
            datapoints_to_alarm=symptom.bad_minutes,
            treat_missing_data=symptom.when_missing,
        )
        alarm.add_alarm_action(actions.SnsAction(self.topic))
        alarm.add_ok_action(actions.SnsAction(self.topic))
        return alarm
