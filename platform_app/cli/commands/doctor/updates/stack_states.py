"""Finds the stacks in a state that `cdk deploy` cannot go on from, or only with a detour."""

from platform_app.cli.commands.doctor.assembly import Stack
from platform_app.cli.commands.doctor.deployment import DeployedStack, Deployment
from platform_app.cli.commands.doctor.results import Caution, Problem, Results, attempt
from platform_app.cli.commands.doctor.standing import EMPTY, ROLLED_BACK, cli_options, standing


def check_stack_states(deployment: Deployment) -> Results:
    for stack in deployment.stacks:
        yield from attempt(_state(deployment, stack))


def check_first_protection(deployment: Deployment) -> Results:
    """`cdk deploy` turns a stack's protection on before the stack is created."""
    if not deployment.settings.protect:
        return
    ours = (each for each in deployment.stacks if each.name.startswith(f"{deployment.settings.name}-"))
    if new := [each.name for each in ours if not standing(deployment, each)]:
        yield Caution(
            f"`protect` is on, and this is the first deployment of {', '.join(new)}. "
            "If a stack's creation fails, its protection keeps `cdk deploy` from trying again.",
            "Add `-c protect=false` to `cdk deploy`, and leave it out once every stack has deployed.",
        )


def _state(deployment: Deployment, stack: Stack) -> Results:
    deployed = deployment.deployed(stack)
    if not deployed:
        return
    status, options = deployed.description["StackStatus"], cli_options(deployment, stack)
    state = f"The stack {stack.name} is in the state {status}"
    read_cause = f"Remove the cause that `aws cloudformation describe-stack-events {options}` shows"
    if status.endswith("_IN_PROGRESS") and status != EMPTY:
        yield Problem(
            f"{state}, and takes no other change meanwhile.",
            f"Wait until `aws cloudformation describe-stacks {options}` shows that it has finished.",
        )
    elif status in ROLLED_BACK:
        if commands := unprotect_stack(deployed, options) + _unprotect_clusters(deployment, stack, deployed):
            yield Problem(
                f"{state}, so `cdk deploy` must delete it first, which its protection forbids.",
                f"Run {' and '.join(commands)}.",
            )
        elif status == "ROLLBACK_FAILED":
            yield Caution(
                f"{state}. `cdk deploy` deletes it first, and stops if that fails too.",
                f"{read_cause}. Delete any bucket and key that the stack leaves behind yourself.",
            )
    elif status in ("CREATE_FAILED", "UPDATE_FAILED"):
        yield from _paused(deployment, stack, deployed, state)
    elif status == "UPDATE_ROLLBACK_FAILED":
        # `cdk deploy` would offer to finish the rollback, but only after a change set, which is refused.
        yield Problem(
            f"{state}, and cannot be updated until its rollback has finished.",
            f"{read_cause}, then run `cdk rollback {stack.name}` with your settings. "
            "Add `--orphan <logical id>` for a resource that cannot go back.",
        )
    elif status == "DELETE_FAILED":
        commands = _unprotect_clusters(deployment, stack, deployed)
        commands.append(f"`aws cloudformation delete-stack {options}`")
        yield Problem(
            f"{state}, and can only be deleted. That destroys what is left of it, even if it is in use.",
            f"{read_cause}, then run {' and '.join(commands)}. To keep a resource that could not be deleted, "
            "such as a protected cluster, run only the last command, with `--retain-resources <logical id>`.",
        )
    elif status.endswith("_FAILED"):
        yield Problem(f"{state}, which `cdk deploy` cannot go on from.", f"{read_cause}.")


def _paused(deployment: Deployment, stack: Stack, deployed: DeployedStack, state: str) -> Results:
    """A deployment with `--no-rollback` has failed. A new stack that is rolled back must then be deleted."""
    steps = []
    if deployed.description["StackStatus"] == "CREATE_FAILED":
        steps = [f"run {each}" for each in _unprotect_clusters(deployment, stack, deployed)]
        # `cdk deploy` sets the stack's protection before it rolls back, so it would undo a change by hand.
        if deployment.settings.protect and deployed.description.get("EnableTerminationProtection"):
            steps.append("add `-c protect=false` to `cdk deploy`")
    if steps:
        yield Problem(
            f"{state}, so `cdk deploy` would roll it back and delete it, which its protection forbids.",
            f"Go on from where it stopped with `--no-rollback`, or {' and '.join(steps)}.",
        )
    else:
        yield Caution(
            f"{state}. `cdk deploy` asks whether to roll it back first, and fails if it has no terminal.",
            f"Run `cdk rollback {stack.name}` with your settings, "
            "or go on from where it stopped with `--no-rollback`.",
        )


def unprotect_stack(deployed: DeployedStack, options: str) -> list[str]:
    if not deployed.description.get("EnableTerminationProtection"):
        return []
    return [
        f"`aws cloudformation update-termination-protection --no-enable-termination-protection {options}`"
    ]


def _unprotect_clusters(deployment: Deployment, stack: Stack, deployed: DeployedStack) -> list[str]:
    region, commands = deployment.region(stack), []
    for logical_id in deployed.template.resources("AWS::EKS::Cluster"):
        name = deployed.physical_ids.get(logical_id)
        if name and deployment.account.eks_cluster(name, region).get("deletionProtection"):
            options = f"--name {name} --no-deletion-protection --region {region}"
            commands.append(f"`aws eks update-cluster-config {options}`")
    return commands
