"""Helpers to look up a deployed stack, and to name it in a command."""

from platform_app.cli.commands.doctor.assembly import Stack, Template
from platform_app.cli.commands.doctor.deployment import DeployedStack, Deployment

# The states of a stack whose creation failed. `cdk deploy` deletes such a stack and creates it again.
ROLLED_BACK = ("ROLLBACK_COMPLETE", "ROLLBACK_FAILED")
# The state of a stack that has no resources, because its first change set was never executed.
EMPTY = "REVIEW_IN_PROGRESS"


def stack_to_update(deployment: Deployment, stack: Stack) -> DeployedStack | None:
    """Returns the deployed stack that `cdk deploy` would update, or None if it would create the stack."""
    deployed = deployment.deployed(stack)
    return deployed if deployed and deployed.description["StackStatus"] not in (*ROLLED_BACK, EMPTY) else None


def stack_named(deployment: Deployment, part: str, region: str | None = None) -> Stack:
    """Returns an empty Stack called `<name>-<part>`, to look up the deployed stack without a synth."""
    return Stack(f"{deployment.settings.name}-{part}", None, region, Template())


def cli_options(deployment: Deployment, stack: Stack) -> str:
    """Returns the options that select the stack in an `aws cloudformation` command."""
    return f"--stack-name {stack.name} --region {deployment.region(stack)}"
