"""Finds missing IAM roles and policies, and an existing Spot role that the deployment would create again."""

from typing import Any

from eks_karpenter.settings.pools import specs
from eks_karpenter.settings.pools.requirements import CAPACITY_TYPE, allows
from platform_app.cli.commands.doctor.assembly import joined
from platform_app.cli.commands.doctor.deployment import Deployment
from platform_app.cli.commands.doctor.results import Caution, Problem, Results, attempt
from platform_app.cli.deploying.account import SPOT_ROLE, Account
from platform_app.cli.deploying.not_made import NotMade

# Replaces each part of a policy's ARN that only CloudFormation can resolve. No real ARN contains it.
UNKNOWN = "\0"


def check_service_linked_roles(deployment: Deployment) -> Results:
    """Checks the service-linked roles of ECS and of EC2 Spot.

    EKS and Elastic Load Balancing need no check: they create their own roles, and wait until the roles work.
    """
    if deployment.settings.etcd.enabled:
        yield from attempt(_check_ecs_role(deployment.account))
    if deployment.settings.eks.enabled:
        yield from attempt(_check_spot_role(deployment))


def _check_ecs_role(account: Account) -> Results:
    if not account.role_arn("AWSServiceRoleForECS"):
        yield Caution(
            "The account has never used ECS. ECS creates its service-linked role during the deployment, "
            "which fails if IAM is slow to propagate that role.",
            "Run `aws iam create-service-linked-role --aws-service-name ecs.amazonaws.com` first.",
        )


def _check_spot_role(deployment: Deployment) -> Results:
    eks = deployment.settings.eks
    exists = deployment.account.role_arn(SPOT_ROLE)
    if _creates(deployment, "AWS::IAM::ServiceLinkedRole", "AWSServiceName", "spot.amazonaws.com"):
        if exists:
            yield Problem(
                f"The deployment would create {SPOT_ROLE}, which the account has already.",
                "Remove eks.create_spot_role." if eks.create_spot_role else "Remove it from your app.",
            )
        return
    pools = [
        name
        for name, pool in eks.node_pools.items()
        if allows(specs.requirements(pool), {CAPACITY_TYPE: "spot"})
    ]
    if pools and not exists:
        yield Problem(
            f"The account lacks {SPOT_ROLE}, so Karpenter could launch no Spot node for {', '.join(pools)}.",
            "Run `aws iam create-service-linked-role --aws-service-name spot.amazonaws.com`.",
        )


def check_cluster_roles(deployment: Deployment) -> Results:
    """Checks that the IAM roles in `eks.access` and `eks.admin_role_arns` exist."""
    eks = deployment.settings.eks
    setting_by_arn = {access.role_arn: "eks.access" for access in eks.access}
    setting_by_arn |= dict.fromkeys(eks.admin_role_arns, "eks.admin_role_arns")
    for arn, setting in setting_by_arn.items():
        yield from attempt(_check_cluster_role(deployment, setting, arn))


def _check_cluster_role(deployment: Deployment, setting: str, arn: str) -> Results:
    account = deployment.account
    role_account = arn.split(":")[4]
    if role_account != account.id:
        raise NotMade(f"{arn} is in another account.")
    name = arn.rpartition("/")[2]
    actual_arn = account.role_arn(name)
    if actual_arn == arn:
        return
    if not actual_arn and _creates(deployment, "AWS::IAM::Role", "RoleName", name):
        yield Caution(
            f"{setting} names {arn}, which your app has yet to create.",
            "Make sure that the role is deployed before the cluster's access entry.",
        )
        return
    # EKS looks a role up only when it creates the role's access entry, so a missing role fails the deployment
    # only if the entry is new.
    is_new = any(entry["PrincipalArn"] == arn for _, entry in deployment.to_create("AWS::EKS::AccessEntry"))
    kind = Problem if is_new else Caution
    yield kind(
        f"{setting} names {arn}, which does not exist.",
        f"Write its whole ARN: {actual_arn}"
        if actual_arn
        else "Create the role, or remove it from the settings.",
    )


def check_policies(deployment: Deployment) -> Results:
    """Checks that the roles' managed policies and permissions boundaries exist, or will be created.

    IAM refuses to create a role that names a missing policy, as happens when the name is misspelt.
    """
    account = deployment.account
    known = {"AWS::Partition": account.partition, "AWS::AccountId": account.id}
    stack_by_policy: dict[str, str] = {}
    for stack in deployment.stacks:
        for role in stack.template.resources("AWS::IAM::Role").values():
            for value in _policies_of(role):
                stack_by_policy.setdefault(
                    joined(value, lambda part: known.get(part.get("Ref"), UNKNOWN)), stack.name
                )
    for arn, stack_name in stack_by_policy.items():
        name = arn.rpartition("/")[2]
        if UNKNOWN in arn or _creates(deployment, "AWS::IAM::ManagedPolicy", "ManagedPolicyName", name):
            continue
        yield from attempt(_check_policy(account, arn, stack_name))


def _creates(deployment: Deployment, kind: str, key: str, name: str) -> bool:
    """Returns whether the deployment creates a resource of the type `kind` whose `key` is `name`."""
    return any(properties.get(key) == name for _, properties in deployment.to_create(kind))


def _policies_of(role: dict[str, Any]) -> list[Any]:
    policies = role.get("ManagedPolicyArns")
    boundary = [role["PermissionsBoundary"]] if "PermissionsBoundary" in role else []
    return (policies if isinstance(policies, list) else []) + boundary


def _check_policy(account: Account, arn: str, stack_name: str) -> Results:
    iam = account.client("iam")
    try:
        iam.get_policy(PolicyArn=arn)
    except iam.exceptions.NoSuchEntityException:
        yield Problem(
            f"A role in {stack_name} has the policy {arn}, which does not exist.",
            "Correct its name in the settings or in cdk.json. Some of AWS's own have a path, such as "
            "service-role/.",
        )
