"""Finds the platform's stacks that the settings no longer have. CDK forgets them, but deletes none."""

from collections.abc import Iterator
from typing import Any

from platform_app.cli.commands.doctor.assembly import Stack
from platform_app.cli.commands.doctor.deployment import DeployedStack, Deployment
from platform_app.cli.commands.doctor.results import Caution, Results, attempt
from platform_app.cli.commands.doctor.standing import by_name, cli_options
from platform_app.cli.commands.doctor.updates.stack_states import unprotect_stack

# These tell the platform's stacks from somebody else's that have the same name.
DESCRIPTIONS = {
    "contiv": "Contiv's etcd on EKS",
    "eks": "EKS with Karpenter",
    "etcd": "etcd on ECS Fargate",
    "network": "The shared VPC",
}


def check_forgotten_stacks(deployment: Deployment) -> Results:
    """Reports them in the order in which they can be deleted."""
    settings = deployment.settings
    wanted = {
        "contiv": settings.contiv.enabled,
        "eks": settings.eks.enabled,
        "etcd": settings.etcd.enabled,
        "network": not settings.network.vpc_id,
    }
    for part in DESCRIPTIONS:
        if not wanted[part]:
            yield from attempt(_part(deployment, part))
    yield from attempt(_replica(deployment))


def _part(deployment: Deployment, part: str) -> Results:
    stack = by_name(deployment, part)
    deployed = deployment.deployed(stack)
    if deployed and deployed.template.get("Description") == DESCRIPTIONS[part]:
        yield _forgotten(deployment, stack, deployed)


def _replica(deployment: Deployment) -> Results:
    """Only the deployed etcd stack tells the region of an earlier replica, and only until its next update."""
    etcd, settings = deployment.deployed(by_name(deployment, "etcd")), deployment.settings.etcd
    if not etcd:
        return
    name = by_name(deployment, "etcd-replica").name
    for region in {each.get("Region") for each in _outputs_read(etcd.template) if each["StackName"] == name}:
        stack = by_name(deployment, "etcd-replica", region)
        wanted = settings.enabled and region == settings.replica_region
        if not wanted and (deployed := deployment.deployed(stack)):
            yield _forgotten(deployment, stack, deployed)


def _outputs_read(value: Any) -> Iterator[dict[str, Any]]:
    """The arguments of each Fn::GetStackOutput in a part of a template."""
    if isinstance(value, dict) and "Fn::GetStackOutput" in value:
        yield value["Fn::GetStackOutput"]
    elif isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _outputs_read(each)


def _forgotten(deployment: Deployment, stack: Stack, deployed: DeployedStack) -> Caution:
    options = cli_options(deployment, stack)
    commands = [*unprotect_stack(deployed, options), f"`aws cloudformation delete-stack {options}`"]
    return Caution(
        f"The stack {stack.name} is deployed, but the settings no longer have it. "
        "CDK will neither update nor delete it, and it is still billed.",
        "If you meant that, deploy the rest, read Turning a part off in docs/settings.md, "
        f"and run {' and '.join(commands)}.",
    )
