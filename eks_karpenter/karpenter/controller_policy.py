"""The IAM policy statements of Karpenter's controller.

These are the statements that Karpenter publishes, except those that create and change instance profiles,
because CloudFormation manages the nodes' profile. They are split into `node_lifecycle` and `integrations`
because a single policy would exceed IAM's limit of 6,144 characters. A third policy, `node_classes`, covers
the KMS keys and SSM parameters that the node pools name.
"""

import re
from collections.abc import Iterable
from typing import Any

from aws_cdk import Aws

from eks_karpenter.settings import NodePool
from eks_karpenter.settings.pools import specs

Statement = dict[str, Any]

_LAUNCH_ACTIONS = ["ec2:RunInstances", "ec2:CreateFleet"]
_CREATED_KINDS = (
    "fleet",
    "instance",
    "volume",
    "network-interface",
    "launch-template",
    "spot-instances-request",
)
_EBS_KEY_ACTIONS = [
    "kms:CreateGrant",
    "kms:Decrypt",
    "kms:DescribeKey",
    "kms:GenerateDataKeyWithoutPlaintext",
    "kms:ReEncryptFrom",
    "kms:ReEncryptTo",
]
_DESCRIBED_KINDS = (
    "CapacityReservations",
    "Images",
    "Instances",
    "InstanceStatus",
    "InstanceTypeOfferings",
    "InstanceTypes",
    "LaunchTemplates",
    "PlacementGroups",
    "SecurityGroups",
    "SpotPriceHistory",
    "Subnets",
)


def _allow(actions: list[str], resources: list[str], conditions: Statement | None = None) -> Statement:
    statement = {"Effect": "Allow", "Action": actions, "Resource": resources}
    return statement | ({"Condition": conditions} if conditions else {})


def _ec2_arns(*kinds: str, account: str = "*") -> list[str]:
    return [f"arn:{Aws.PARTITION}:ec2:{Aws.REGION}:{account}:{kind}/*" for kind in kinds]


def node_lifecycle(cluster_name: str) -> list[Statement]:
    """Returns statements that allow creating, tagging and deleting only this cluster's EC2 resources.

    A new resource must be given the cluster's tags, and an existing resource must already have them.
    """
    owned = {
        "StringEquals": {f"aws:ResourceTag/kubernetes.io/cluster/{cluster_name}": "owned"},
        "StringLike": {"aws:ResourceTag/karpenter.sh/nodepool": "*"},
    }
    name_tag = {"aws:RequestTag/eks:eks-cluster-name": cluster_name}
    cluster_tags = {f"aws:RequestTag/kubernetes.io/cluster/{cluster_name}": "owned", **name_tag}
    tagged = {"StringEquals": cluster_tags, "StringLike": {"aws:RequestTag/karpenter.sh/nodepool": "*"}}
    creating = {"ec2:CreateAction": ["RunInstances", "CreateFleet", "CreateLaunchTemplate"]}
    renaming = {
        "StringEqualsIfExists": name_tag,
        "ForAllValues:StringEquals": {
            "aws:TagKeys": ["eks:eks-cluster-name", "karpenter.sh/nodeclaim", "Name"]
        },
    }
    return [
        _allow(
            _LAUNCH_ACTIONS,
            _ec2_arns("image", "snapshot", account="")
            + _ec2_arns("security-group", "subnet", "capacity-reservation", "placement-group"),
        ),
        _allow(_LAUNCH_ACTIONS, _ec2_arns("launch-template"), owned),
        _allow([*_LAUNCH_ACTIONS, "ec2:CreateLaunchTemplate"], _ec2_arns(*_CREATED_KINDS), tagged),
        _allow(
            ["ec2:CreateTags"], _ec2_arns(*_CREATED_KINDS), tagged | {"StringEquals": cluster_tags | creating}
        ),
        _allow(["ec2:CreateTags"], _ec2_arns("instance"), owned | renaming),
        _allow(
            ["ec2:TerminateInstances", "ec2:DeleteLaunchTemplate"],
            _ec2_arns("instance", "launch-template"),
            owned,
        ),
    ]


def integrations(*, cluster_arn: str, node_role_arn: str, queue_arn: str) -> list[Statement]:
    """Returns statements that allow passing the node role, reading the interruption queue, and lookups."""
    return [
        _allow(
            ["iam:PassRole"],
            [node_role_arn],
            {"StringEquals": {"iam:PassedToService": ["ec2.amazonaws.com", "ec2.amazonaws.com.cn"]}},
        ),
        _allow(["eks:DescribeCluster"], [cluster_arn]),
        _allow(["sqs:DeleteMessage", "sqs:GetQueueUrl", "sqs:ReceiveMessage"], [queue_arn]),
        _allow(
            ["arc-zonal-shift:GetManagedResource"],
            ["*"],
            {"StringEquals": {"arc-zonal-shift:ResourceIdentifier": cluster_arn}},
        ),
        _allow(
            [f"ec2:Describe{kind}" for kind in _DESCRIBED_KINDS],
            ["*"],
            {"StringEquals": {"aws:RequestedRegion": Aws.REGION}},
        ),
        _allow(["ssm:GetParameter"], [f"arn:{Aws.PARTITION}:ssm:{Aws.REGION}::parameter/aws/service/*"]),
        _allow(["pricing:GetProducts"], ["*"]),
        # An EC2NodeClass's finalizer makes these two calls even when Karpenter owns no instance profile.
        _allow(["iam:ListInstanceProfiles"], ["*"]),
        _allow(["iam:GetInstanceProfile"], [f"arn:{Aws.PARTITION}:iam::{Aws.ACCOUNT_ID}:instance-profile/*"]),
    ]


def node_classes(pools: Iterable[NodePool]) -> list[Statement]:
    """Returns statements that allow using the pools' disk keys and reading their AMI parameters."""
    keys, parameters = set(), set()
    for pool in pools:
        for disk in specs.disks(pool):
            if key := disk["ebs"].get("kmsKeyID"):
                keys.add(_arn("kms", "key", key))
        for term in specs.ami_terms(pool):
            name = term.get("ssmParameter")
            # AWS's public parameters are skipped, because `integrations` already allows reading them.
            if name and not re.match(r"(.*::parameter)?/aws/service/", name):
                without_version = re.sub(r":[^:/]+$", "", name)
                parameters.add(_arn("ssm", "parameter", without_version))
    statements = [
        _allow(
            _EBS_KEY_ACTIONS,
            sorted(keys),
            {"StringEquals": {"kms:ViaService": f"ec2.{Aws.REGION}.amazonaws.com"}},
        ),
        _allow(["ssm:GetParameter"], sorted(parameters)),
    ]
    return [statement for statement in statements if statement["Resource"]]


def _arn(service: str, kind: str, name: str) -> str:
    if name.startswith("arn:"):
        return name
    return f"arn:{Aws.PARTITION}:{service}:{Aws.REGION}:{Aws.ACCOUNT_ID}:{kind}/{name.removeprefix('/')}"
