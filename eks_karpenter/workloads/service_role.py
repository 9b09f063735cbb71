"""The IAM role of an add-on's or a chart's service account."""

import json
from collections import defaultdict
from collections.abc import Mapping

from aws_cdk import Aws, Stack
from aws_cdk import aws_eks_v2 as eks
from aws_cdk import aws_iam as iam
from constructs import Construct

from eks_karpenter.settings import placeholders
from eks_karpenter.settings.roles import Role
from etcd_agent.common.eks_roles import irsa_trust_policy
from etcd_agent.nag import acknowledge, aws_policies, wildcard


class ServiceRole(Construct):
    """Deploys an IAM role that one service account assumes through IRSA.

    Unlike Pod Identity, IRSA needs no agent and works on Fargate. Each cdk-nag finding is acknowledged with
    the reason that the settings give for it.
    """

    def __init__(
        self,
        scope: Construct,
        id: str,
        *,
        cluster: eks.ICluster,
        namespace: str,
        settings: Role,
        facts: Mapping[str, str],
    ) -> None:
        super().__init__(scope, id)
        policies = [f"arn:{Aws.PARTITION}:iam::aws:policy/{name}" for name in settings.aws_policies]
        policies += dict.fromkeys(settings.policy_arns)
        if settings.statements:
            policies.append(self._policy(settings, facts).ref)
        trust = irsa_trust_policy(cluster, namespace=namespace, name=settings.service_account)
        role = iam.CfnRole(
            self,
            "Resource",
            assume_role_policy_document=Stack.of(self).to_json_string(trust),
            managed_policy_arns=policies,
        )
        for name, reason in settings.aws_policies.items():
            acknowledge(role, *aws_policies(name), reason=reason)
        self.arn = role.attr_arn

    def _policy(self, settings: Role, facts: Mapping[str, str]) -> iam.CfnManagedPolicy:
        document = json.loads(placeholders.to_json(settings.policy_document(), facts))
        policy = iam.CfnManagedPolicy(self, "Policy", policy_document=document)
        reasons: dict[str, list[str]] = defaultdict(list)
        for statement, filled in zip(settings.statements, document["Statement"], strict=True):
            findings = [f"IAM5[Action::{action}]" for action in filled["Action"] if "*" in action]
            findings += [wildcard(self, arn) for arn in filled["Resource"] if "*" in arn]
            for finding in findings:
                reasons[finding].append(str(statement.reason))
        # cdk-nag reports a wildcard once even if several statements use it, so their reasons are joined.
        for finding, given in reasons.items():
            acknowledge(policy, finding, reason=" ".join(dict.fromkeys(given)))
        return policy
