"""The Fargate profiles, and the logging configuration of their pods."""

import json
from hashlib import sha256
from typing import cast

from aws_cdk import Stack
from aws_cdk import aws_eks_v2 as eks
from aws_cdk import aws_iam as iam
from aws_cdk import aws_logs as logs
from constructs import Construct

from eks_karpenter.cluster import coredns
from eks_karpenter.cluster.control_plane import WORKLOAD_SUBNETS
from eks_karpenter.settings import FargateSelector
from eks_karpenter.settings.charts import COREDNS, KARPENTER
from etcd_agent.nag import acknowledge, aws_policies

PULL_POLICY = "AmazonEKSFargatePodExecutionRolePolicy"
LOGGING_NAMESPACE = "aws-observability"
BUILT_IN_PROFILES = {
    # In kube-system, select only CoreDNS, because other pods there need EC2 hosts.
    COREDNS.namespace: [FargateSelector(namespace=COREDNS.namespace, labels=coredns.POD_LABELS)],
    KARPENTER.namespace: [FargateSelector(namespace=KARPENTER.namespace)],
}


class Fargate(Construct):
    """Deploys the Fargate profiles, their shared pod execution role, and their logging configuration.

    Fargate sends a pod's logs to `log_group` only if the pod starts after the `logging` manifest is applied.
    """

    def __init__(
        self,
        scope: Construct,
        id: str,
        *,
        cluster: eks.Cluster,
        cluster_name: str,
        extra_profiles: dict[str, list[FargateSelector]],
        log_group: logs.CfnLogGroup,
    ) -> None:
        super().__init__(scope, id)
        stack = Stack.of(self)
        own_profiles = stack.format_arn(
            service="eks", resource="fargateprofile", resource_name=f"{cluster_name}/*"
        )
        write_logs = iam.PolicyStatement(
            actions=["logs:CreateLogStream", "logs:DescribeLogStreams", "logs:PutLogEvents"],
            resources=[log_group.attr_arn],
        )
        role = iam.Role(
            self,
            "PodExecutionRole",
            assumed_by=iam.ServicePrincipal(
                "eks-fargate-pods.amazonaws.com", conditions={"ArnLike": {"aws:SourceArn": own_profiles}}
            ),
            managed_policies=[
                iam.ManagedPolicy.from_aws_managed_policy_name(PULL_POLICY),
                iam.ManagedPolicy(self, "WriteLogs", statements=[write_logs]),
            ],
        )
        acknowledge(
            role,
            *aws_policies(PULL_POLICY),
            reason="It only pulls images, which may be in any ECR repository.",
        )

        for name, selectors in (BUILT_IN_PROFILES | dict(sorted(extra_profiles.items()))).items():
            fields = [selector.model_dump() for selector in selectors]
            # Changing the selectors replaces a profile, and CloudFormation can replace a named resource only
            # if the name changes too. A user's profile therefore has a digest of its selectors in its name.
            digest = sha256(json.dumps(fields, sort_keys=True).encode()).hexdigest()[:8]
            eks.FargateProfile(
                self,
                f"Profile-{name}",
                cluster=cluster,
                fargate_profile_name=name if name in BUILT_IN_PROFILES else f"{name}-{digest}",
                selectors=[eks.Selector(**selector) for selector in fields],
                pod_execution_role=role,
                vpc=cluster.vpc,
                subnet_selection=WORKLOAD_SUBNETS,
            )

        fluent_bit_output = [
            "[OUTPUT]",
            "    Name cloudwatch_logs",
            "    Match *",
            f"    region {stack.region}",
            f"    log_group_name {log_group.ref}",
            "    log_stream_prefix pod-",
            "    auto_create_group false",
        ]
        self.logging = eks.KubernetesManifest(
            self,
            "Logging",
            cluster=cast(eks.ICluster, cluster),
            overwrite=True,
            manifest=[
                {
                    "apiVersion": "v1",
                    "kind": "Namespace",
                    "metadata": {"name": LOGGING_NAMESPACE, "labels": {LOGGING_NAMESPACE: "enabled"}},
                },
                {
                    "apiVersion": "v1",
                    "kind": "ConfigMap",
                    "metadata": {"name": "aws-logging", "namespace": LOGGING_NAMESPACE},
                    "data": {"output.conf": "\n".join(fluent_bit_output) + "\n"},
                },
            ],
        )
