"""Finds deployed stacks of the platform that the settings no longer include. CDK never deletes them."""

from collections.abc import Iterator
from typing import Any

from platform_app.cli.commands.doctor.assembly import Stack
from platform_app.cli.commands.doctor.deployment import DeployedStack, Deployment
from platform_app.cli.commands.doctor.results import Caution, Results, attempt
from platform_app.cli.commands.doctor.stack_lookup import cli_options, stack_named
from platform_app.cli.commands.doctor.updates.stack_states import unprotect_stack_commands

# Each stack's description, which distinguishes the platform's stack from an unrelated stack of the same name.
# The stacks are listed in the order in which they can be deleted.
DESCRIPTIONS = {
    "contiv": "Contiv's etcd on EKS",
    "eks": "EKS with Karpenter",
    "etcd": "etcd on ECS Fargate",
    "network": "The shared VPC",
}


def check_forgotten_stacks(deployment: Deployment) -> Results:
    """Yields a caution for each stack that is left behind, in an order in which they can be deleted."""
    settings = deployment.settings
    wanted = {
        "contiv": settings.contiv.enabled,
        "eks": settings.eks.enabled,
        "etcd": settings.etcd.enabled,
        "network": not settings.network.vpc_id,
    }
    for part in DESCRIPTIONS:
        if not wanted[part]:
            yield from attempt(_check_part(deployment, part))
    yield from attempt(_check_replica(deployment))


def _check_part(deployment: Deployment, part: str) -> Results:
    stack = stack_named(deployment, part)
    deployed = deployment.deployed(stack)
    if deployed and deployed.template.get("Description") == DESCRIPTIONS[part]:
        yield _forgotten(deployment, stack, deployed)


def _check_replica(deployment: Deployment) -> Results:
    """Finds a replica stack in a region that `etcd.replica_region` no longer names.

    Only the deployed etcd stack's template records the replica's region, so the replica can be found only
    until the etcd stack is next updated.
    """
    etcd = deployment.deployed(stack_named(deployment, "etcd"))
    settings = deployment.settings.etcd
    if not etcd:
        return
    name = stack_named(deployment, "etcd-replica").name
    regions = {read.get("Region") for read in _outputs_read(etcd.template) if read["StackName"] == name}
    for region in regions:
        stack = stack_named(deployment, "etcd-replica", region)
        wanted = settings.enabled and region == settings.replica_region
        if not wanted and (deployed := deployment.deployed(stack)):
            yield _forgotten(deployment, stack, deployed)


def _outputs_read(value: Any) -> Iterator[dict[str, Any]]:
    """Yields the arguments of each Fn::GetStackOutput in `value`, which is any part of a template."""
    if isinstance(value, dict) and "Fn::GetStackOutput" in value:
        yield value["Fn::GetStackOutput"]
    elif isinstance(value, dict | list):
        children = value.values() if isinstance(value, dict) else value
        for child in children:
            yield from _outputs_read(child)


def _forgotten(deployment: Deployment, stack: Stack, deployed: DeployedStack) -> Caution:
    options = cli_options(deployment, stack)
    commands = [*unprotect_stack_commands(deployed, options), f"`aws cloudformation delete-stack {options}`"]
    return Caution(
        f"The stack {stack.name} is deployed, but the settings no longer have it. "
        "CDK will neither update nor delete it, and it is still billed.",
        'If you meant that, deploy the rest, read "Turning a part off" in docs/settings.md, '
        f"and run {' and '.join(commands)}.",
    )
