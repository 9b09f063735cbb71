"""The SNS topic that alarms publish to: creates a topic, or prepares a topic that the caller supplies."""

import hashlib
from collections.abc import Sequence
from typing import cast

import jsii
from aws_cdk import Annotations, AspectPriority, Aspects, IAspect, Stack
from aws_cdk import aws_iam as iam
from aws_cdk import aws_kms as kms
from aws_cdk import aws_sns as sns
from aws_cdk import aws_sns_subscriptions as subscriptions
from constructs import Construct, IConstruct

from etcd_agent.common.accounts import is_foreign, require_own_region
from etcd_agent.common.encryption import add_to_key_policy
from etcd_agent.common.references import stable_text


def own_topic(scope: Construct, *, key: kms.IKey, emails: Sequence[str]) -> sns.ITopic:
    """Creates an encrypted topic that alarms may publish to, and subscribes `emails` to it."""
    topic = sns.Topic(scope, "Topic", master_key=key, enforce_ssl=True)
    # enforce_ssl replaces the topic's default policy, which would have let CloudWatch publish.
    topic.add_to_resource_policy(_publish_statement(scope, topic))
    _admit_to_key(scope, key)
    for address in emails:
        name = stable_text(scope, address)
        if name == address:
            topic.add_subscription(subscriptions.EmailSubscription(address))
        else:
            # This address contains a token. CDK would give such subscriptions sequential ids, so removing one
            # address would replace the subscriptions after it. A hash gives each a stable id.
            id = f"Email{hashlib.sha256(name.encode()).hexdigest()[:8]}"
            sns.Subscription(
                topic, id, topic=topic, protocol=sns.SubscriptionProtocol.EMAIL, endpoint=address
            )
    return topic


def adopt_topic(scope: Construct, topic: sns.ITopic, *, emails: Sequence[str]) -> sns.ITopic:
    """Lets the alarms in `scope` publish to a caller's topic, and changes nothing for its other users."""
    where = f"{scope.node.path}: alarm_topic"
    key = topic.master_key
    if emails:
        raise ValueError(
            f"{where} replaces the topic that `alarm_emails` subscribes to: remove that setting, and "
            "subscribe the addresses to your topic"
        )
    if topic.fifo:
        raise ValueError(f"{where} is a FIFO topic, to which alarms cannot publish: pass a standard one")
    if key and key.key_arn.endswith(":alias/aws/sns"):
        raise ValueError(f"{where} is encrypted with aws/sns, which alarms cannot use: give it your own key")
    require_own_region(scope, topic.env.region, "alarm_topic")
    if key:
        _admit_to_key(scope, key)
    if not sns.Topic.is_owned_resource(topic):
        Annotations.of(scope).add_warning_v2(
            "etcd-agent:importedTopic",
            f"The topic {topic.node.path} is imported, so this app cannot change its policy. Alarms reach "
            "nobody unless that policy allows cloudwatch.amazonaws.com sns:Publish for this account. If the "
            "topic is encrypted, its key's policy must allow that service kms:Decrypt and "
            "kms:GenerateDataKey*, which the key aws/sns does not.",
        )
    elif is_foreign(scope, topic.env.account):
        _admit_from_another_account(scope, topic)
    else:
        aspect = _AddToExistingPolicy(topic, _publish_statement(scope, topic))
        Aspects.of(Stack.of(topic)).add(aspect, priority=AspectPriority.MUTATING)
    return topic


def _admit_from_another_account(scope: Construct, topic: sns.ITopic) -> None:
    if not topic.node.try_find_child("Policy"):
        # A topic's first policy replaces SNS's default policy, which lets the services of the topic's own
        # account publish. This statement keeps that permission.
        topic.add_to_resource_policy(
            iam.PolicyStatement(
                principals=[iam.AnyPrincipal()],
                actions=["sns:Publish"],
                resources=[topic.topic_arn],
                conditions={"StringEquals": {"AWS:SourceOwner": topic.env.account}},
            )
        )
    topic.add_to_resource_policy(_publish_statement(scope, topic))
    # Deploy the topic's stack first. CDK adds no dependency between stacks of different accounts.
    Stack.of(scope).add_stack_dependency(Stack.of(topic))


@jsii.implements(IAspect)
class _AddToExistingPolicy:
    """An aspect that adds a statement to the topic's policy at synth, but never creates a policy.

    A topic without a policy has SNS's default policy, which already lets the account's alarms publish. A new
    policy would replace that default and shut out the topic's other publishers.
    """

    def __init__(self, topic: sns.ITopic, statement: iam.PolicyStatement) -> None:
        self._arn, self._statement = topic.topic_arn, statement

    def visit(self, node: IConstruct) -> None:
        if not isinstance(node, sns.TopicPolicy):
            return
        if self._arn in cast(sns.CfnTopicPolicy, node.node.default_child).topics:
            node.document.add_statements(self._statement)


def _publish_statement(scope: Construct, topic: sns.ITopic) -> iam.PolicyStatement:
    return iam.PolicyStatement(
        principals=[_alarm_principal(scope)], actions=["sns:Publish"], resources=[topic.topic_arn]
    )


def _admit_to_key(scope: Construct, key: kms.IKey) -> None:
    statement = iam.PolicyStatement(
        principals=[_alarm_principal(scope)], actions=["kms:Decrypt", "kms:GenerateDataKey*"], resources=["*"]
    )
    add_to_key_policy(scope, key, statement, warning="etcd-agent:importedKeyForAlarms", need="alarms")


def _alarm_principal(scope: Construct) -> iam.ServicePrincipal:
    from_own_account = {"StringEquals": {"aws:SourceAccount": Stack.of(scope).account}}
    return iam.ServicePrincipal("cloudwatch.amazonaws.com", conditions=from_own_account)
