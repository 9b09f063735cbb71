"""The SQS queue that warns Karpenter when EC2 is about to interrupt or stop a node."""

from aws_cdk import Duration
from aws_cdk import aws_events as events
from aws_cdk import aws_iam as iam
from aws_cdk import aws_sqs as sqs
from constructs import Construct, DependencyGroup

from etcd_agent.nag import acknowledge

EVENTS = {
    "aws.health": ["AWS Health Event"],
    "aws.ec2": [
        "EC2 Spot Instance Interruption Warning",
        "EC2 Instance Rebalance Recommendation",
        "EC2 Instance State-change Notification",
        "EC2 Capacity Reservation Instance Interruption Warning",
    ],
}


class Interruptions(Construct):
    """Deploys an encrypted queue and its EventBridge rules. The queue accepts events from no other rule.

    `delivery` groups the rules and the queue's policy. Depend on it to be sure that events reach the queue.
    """

    def __init__(self, scope: Construct, id: str) -> None:
        super().__init__(scope, id)
        self.queue = sqs.Queue(
            self,
            "Queue",
            retention_period=Duration.minutes(5),
            encryption=sqs.QueueEncryption.SQS_MANAGED,
            enforce_ssl=True,
        )
        acknowledge(
            self.queue, "SQS3", reason="A warning is useless after two minutes, so none is worth replaying."
        )
        rules = [
            events.CfnRule(
                self,
                source,
                event_pattern={"source": [source], "detail-type": detail_types},
                targets=[events.CfnRule.TargetProperty(id="Queue", arn=self.queue.queue_arn)],
            )
            for source, detail_types in EVENTS.items()
        ]
        self.queue.add_to_resource_policy(
            iam.PolicyStatement(
                principals=[iam.ServicePrincipal("events.amazonaws.com")],
                actions=["sqs:SendMessage"],
                resources=[self.queue.queue_arn],
                conditions={"ArnEquals": {"aws:SourceArn": [rule.attr_arn for rule in rules]}},
            )
        )
        self.delivery = DependencyGroup(*rules, self.queue.node.find_child("Policy"))
