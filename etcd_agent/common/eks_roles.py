"""IAM for the nodes and the service accounts of an EKS cluster."""

from typing import Any

from aws_cdk import aws_eks_v2 as eks
from aws_cdk import aws_iam as iam
from constructs import Construct

from etcd_agent.nag import acknowledge, aws_policies

NODE_POLICIES = ("AmazonEKSWorkerNodePolicy", "AmazonEKS_CNI_Policy", "AmazonEC2ContainerRegistryPullOnly")


def node_role(scope: Construct, id: str) -> iam.Role:
    """Creates a role with the permissions that an EC2 node needs to join the cluster and pull images."""
    role = iam.Role(
        scope,
        id,
        assumed_by=iam.ServicePrincipal("ec2.amazonaws.com"),
        managed_policies=[iam.ManagedPolicy.from_aws_managed_policy_name(name) for name in NODE_POLICIES],
    )
    acknowledge(
        role,
        *aws_policies(*NODE_POLICIES),
        reason="EKS requires these of a node, and keeps them in step with the kubelet and the VPC CNI.",
    )
    return role


def irsa_trust_policy(cluster: eks.ICluster, *, namespace: str, name: str) -> dict[str, Any]:
    """Returns an IAM trust policy that lets one Kubernetes service account assume a role.

    Pass the policy to the role as a JSON string. Its condition keys contain a reference to the OIDC issuer,
    and a template allows a reference inside a string but not in a key. CDK's eks.ServiceAccount deploys a
    Lambda function to work around the same limit.
    """
    provider = cluster.open_id_connect_provider
    issuer = provider.open_id_connect_provider_issuer
    statement = {
        "Effect": "Allow",
        "Action": "sts:AssumeRoleWithWebIdentity",
        "Principal": {"Federated": provider.open_id_connect_provider_arn},
        "Condition": {
            "StringEquals": {
                f"{issuer}:aud": "sts.amazonaws.com",
                f"{issuer}:sub": f"system:serviceaccount:{namespace}:{name}",
            }
        },
    }
    return {"Version": "2012-10-17", "Statement": [statement]}
