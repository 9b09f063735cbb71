"""Finds deployed stacks whose state blocks `cdk deploy`, or makes it roll back or delete them first."""

from platform_app.cli.commands.doctor.assembly import Stack
from platform_app.cli.commands.doctor.deployment import DeployedStack, Deployment
from platform_app.cli.commands.doctor.results import Caution, Problem, Results, attempt
from platform_app.cli.commands.doctor.stack_lookup import EMPTY, ROLLED_BACK, cli_options, stack_to_update


def check_stack_states(deployment: Deployment) -> Results:
    for stack in deployment.stacks:
        yield from attempt(_check_state(deployment, stack))


def check_first_protection(deployment: Deployment) -> Results:
    """Warns if `protect` is on while a stack has yet to be created.

    `cdk deploy` turns termination protection on before the stack's resources are created. If the creation
    fails, the protection stops the next `cdk deploy` from deleting the stack and trying again.
    """
    if not deployment.settings.protect:
        return
    prefix = f"{deployment.settings.name}-"
    platform_stacks = (stack for stack in deployment.stacks if stack.name.startswith(prefix))
    if new := [stack.name for stack in platform_stacks if not stack_to_update(deployment, stack)]:
        yield Caution(
            f"`protect` is on, and this is the first deployment of {', '.join(new)}. "
            "If a stack's creation fails, its protection keeps `cdk deploy` from trying again.",
            "Add `-c protect=false` to `cdk deploy`, and leave it out once every stack has deployed.",
        )


def _check_state(deployment: Deployment, stack: Stack) -> Results:
    deployed = deployment.deployed(stack)
    if not deployed:
        return
    status = deployed.description["StackStatus"]
    options = cli_options(deployment, stack)
    state = f"The stack {stack.name} is in the state {status}"
    read_cause = f"Remove the cause that `aws cloudformation describe-stack-events {options}` shows"
    if status.endswith("_IN_PROGRESS") and status != EMPTY:
        yield Problem(
            f"{state}, and takes no other change meanwhile.",
            f"Wait until `aws cloudformation describe-stacks {options}` shows that it has finished.",
        )
    elif status in ROLLED_BACK:
        commands = unprotect_stack_commands(deployed, options) + _unprotect_cluster_commands(
            deployment, stack, deployed
        )
        if commands:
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
        yield from _check_paused(deployment, stack, deployed, state)
    elif status == "UPDATE_ROLLBACK_FAILED":
        # `cdk deploy` can offer to finish a rollback, but it creates a change set first, and CloudFormation
        # refuses a change set in this state.
        yield Problem(
            f"{state}, and cannot be updated until its rollback has finished.",
            f"{read_cause}, then run `cdk rollback {stack.name}` with your settings. "
            "Add `--orphan <logical id>` for a resource that cannot go back.",
        )
    elif status == "DELETE_FAILED":
        commands = _unprotect_cluster_commands(deployment, stack, deployed)
        commands.append(f"`aws cloudformation delete-stack {options}`")
        yield Problem(
            f"{state}, and can only be deleted. That destroys what is left of it, even if it is in use.",
            f"{read_cause}, then run {' and '.join(commands)}. To keep a resource that could not be deleted, "
            "such as a protected cluster, run only the last command, with `--retain-resources <logical id>`.",
        )
    elif status.endswith("_FAILED"):
        yield Problem(f"{state}, which `cdk deploy` cannot go on from.", f"{read_cause}.")


def _check_paused(deployment: Deployment, stack: Stack, deployed: DeployedStack, state: str) -> Results:
    """Reports a stack that a failed deployment with `--no-rollback` has left half done.

    `cdk deploy` rolls such a stack back first. If the failed deployment was creating the stack, CDK must then
    also delete the stack, which protection can forbid.
    """
    steps = []
    if deployed.description["StackStatus"] == "CREATE_FAILED":
        steps = [f"run {command}" for command in _unprotect_cluster_commands(deployment, stack, deployed)]
        # `cdk deploy` applies `protect` before it rolls back. Turning termination protection off by hand
        # would not last, so the cure is to override the setting.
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


def unprotect_stack_commands(deployed: DeployedStack, options: str) -> list[str]:
    """Returns the command that turns the stack's termination protection off, or [] if it is off."""
    if not deployed.description.get("EnableTerminationProtection"):
        return []
    return [
        f"`aws cloudformation update-termination-protection --no-enable-termination-protection {options}`"
    ]


def _unprotect_cluster_commands(deployment: Deployment, stack: Stack, deployed: DeployedStack) -> list[str]:
    """Returns a command to turn deletion protection off for each protected EKS cluster in the stack."""
    region = deployment.region(stack)
    commands = []
    for logical_id in deployed.template.resources("AWS::EKS::Cluster"):
        name = deployed.physical_ids.get(logical_id)
        if name and deployment.account.eks_cluster(name, region).get("deletionProtection"):
            options = f"--name {name} --no-deletion-protection --region {region}"
            commands.append(f"`aws eks update-cluster-config {options}`")
    return commands
