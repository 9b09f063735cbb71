"""Gives IAM roles their access to the cluster, and the nodes their extra IAM policies."""

from collections import defaultdict
from hashlib import sha256

from aws_cdk import aws_eks_v2 as eks
from aws_cdk import aws_iam as iam

from eks_karpenter.settings import EksSettings
from eks_karpenter.settings.access import ACCESS_POLICIES, EVERY_NAMESPACE
from etcd_agent.common.references import stable_text
from etcd_agent.nag import acknowledge, aws_policies


def grant_roles(cluster: eks.Cluster, settings: EksSettings) -> None:
    """Creates the access entries for `eks.admin_role_arns` and `eks.access`.

    The settings are grouped by role and policy, because EKS allows only one entry for each role, and each
    policy only once in an entry.
    """
    for arn in sorted(set(settings.admin_role_arns)):
        cluster.grant_cluster_admin(_entry_id(cluster, arn), arn)
    roles: dict[str, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    for access in settings.access:
        roles[access.role_arn][access.policy].update(access.namespaces)
    for arn, policies in sorted(roles.items()):
        scoped = [_scoped_policy(policy, namespaces) for policy, namespaces in sorted(policies.items())]
        cluster.grant_access(_entry_id(cluster, arn), arn, scoped)


def _entry_id(cluster: eks.Cluster, arn: str) -> str:
    """Returns the construct id of a role's access entry, whether or not the role is an administrator.

    A role that moves between `eks.admin_role_arns` and `eks.access` must keep its id. With a new id,
    CloudFormation would create the new entry before deleting the old one, and EKS refuses a second entry for
    a role.
    """
    return f"Admin{sha256(stable_text(cluster, arn).encode()).hexdigest()[:8]}"


def _scoped_policy(policy: str, namespaces: set[str]) -> eks.IAccessPolicy:
    name = ACCESS_POLICIES[policy]
    if EVERY_NAMESPACE in namespaces:
        return eks.AccessPolicy.from_access_policy_name(name, access_scope_type=eks.AccessScopeType.CLUSTER)
    return eks.AccessPolicy.from_access_policy_name(
        name, access_scope_type=eks.AccessScopeType.NAMESPACE, namespaces=sorted(namespaces)
    )


def attach_node_policies(role: iam.Role, arns: list[str]) -> None:
    for index, arn in enumerate(sorted(set(arns))):
        if name := arn.partition(":iam::aws:policy/")[2]:
            role.add_managed_policy(iam.ManagedPolicy.from_aws_managed_policy_name(name))
            acknowledge(role, *aws_policies(name), reason="eks.node_policy_arns asks for this policy.")
        else:
            role.add_managed_policy(iam.ManagedPolicy.from_managed_policy_arn(role, f"Policy{index}", arn))
