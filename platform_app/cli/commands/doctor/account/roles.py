"""Whether the IAM roles and policies that the stacks name exist, and those that they create do not."""

from typing import Any

from eks_karpenter.settings.pools import specs
from eks_karpenter.settings.pools.requirements import CAPACITY_TYPE, allows
from platform_app.cli.commands.doctor.assembly import joined
from platform_app.cli.commands.doctor.deployment import Deployment
from platform_app.cli.commands.doctor.results import Caution, Problem, Results, attempt
from platform_app.cli.deploying.account import SPOT_ROLE, Account
from platform_app.cli.deploying.asking import NotMade

UNKNOWN = "\0"


def check_service_linked_roles(deployment: Deployment) -> Results:
    """EKS and Elastic Load Balancing create theirs, and wait for them."""
    if deployment.settings.etcd.enabled:
        yield from attempt(_check_ecs_role(deployment.account))
    if deployment.settings.eks.enabled:
        yield from attempt(_check_spot_role(deployment))


def _check_ecs_role(account: Account) -> Results:
    if not account.role_arn("AWSServiceRoleForECS"):
        yield Caution(
            "The account has never used ECS. ECS creates its service-linked role during the deployment, "
            "which fails if IAM is slow to spread that role.",
            "Run `aws iam create-service-linked-role --aws-service-name ecs.amazonaws.com` first.",
        )


def _check_spot_role(deployment: Deployment) -> Results:
    eks, exists = deployment.settings.eks, deployment.account.role_arn(SPOT_ROLE)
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
    eks = deployment.settings.eks
    keys = {access.role_arn: "eks.access" for access in eks.access}
    keys |= dict.fromkeys(eks.admin_role_arns, "eks.admin_role_arns")
    for arn, key in keys.items():
        yield from attempt(_check_cluster_role(deployment, key, arn))


def _check_cluster_role(deployment: Deployment, key: str, arn: str) -> Results:
    account = deployment.account
    if arn.split(":")[4] != account.id:
        raise NotMade(f"{arn} is in another account.")
    name = arn.rpartition("/")[2]
    found = account.role_arn(name)
    if found == arn:
        return
    if not found and _creates(deployment, "AWS::IAM::Role", "RoleName", name):
        yield Caution(
            f"{key} names {arn}, which your app has yet to create.",
            "Make sure that the role is deployed before the cluster's access entry.",
        )
        return
    # EKS looks a role up only when it creates the role's access entry.
    is_new = any(each["PrincipalArn"] == arn for _, each in deployment.to_create("AWS::EKS::AccessEntry"))
    yield (Problem if is_new else Caution)(
        f"{key} names {arn}, which does not exist.",
        f"Write its whole ARN: {found}" if found else "Create the role, or remove it from the settings.",
    )


def check_policies(deployment: Deployment) -> Results:
    """A misspelt managed policy or permissions boundary fails the role that has it."""
    account = deployment.account
    known = {"AWS::Partition": account.partition, "AWS::AccountId": account.id}
    users: dict[str, str] = {}
    for stack in deployment.stacks:
        for role in stack.template.resources("AWS::IAM::Role").values():
            for value in _policies_of(role):
                users.setdefault(joined(value, lambda part: known.get(part.get("Ref"), UNKNOWN)), stack.name)
    for arn, stack_name in users.items():
        name = arn.rpartition("/")[2]
        if UNKNOWN not in arn and not _creates(
            deployment, "AWS::IAM::ManagedPolicy", "ManagedPolicyName", name
        ):
            yield from attempt(_check_policy(account, arn, stack_name))


def _creates(deployment: Deployment, kind: str, key: str, name: str) -> bool:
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
