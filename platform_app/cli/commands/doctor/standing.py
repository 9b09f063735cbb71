"""Finds the deployed stacks that a deployment builds on."""

from platform_app.cli.commands.doctor.assembly import Stack, Template
from platform_app.cli.commands.doctor.deployment import DeployedStack, Deployment

# `cdk deploy` deletes a stack in one of these states, and creates it anew.
ROLLED_BACK = ("ROLLBACK_COMPLETE", "ROLLBACK_FAILED")
# The stack has only a change set, which was never executed.
EMPTY = "REVIEW_IN_PROGRESS"


def standing(deployment: Deployment, stack: Stack) -> DeployedStack | None:
    """The deployed stack that `cdk deploy` would update, or None if it would create one."""
    deployed = deployment.deployed(stack)
    return deployed if deployed and deployed.description["StackStatus"] not in (*ROLLED_BACK, EMPTY) else None


def by_name(deployment: Deployment, part: str, region: str | None = None) -> Stack:
    """Stands for the stack `<name>-<part>` in a look-up, which then needs no synthesized stacks."""
    return Stack(f"{deployment.settings.name}-{part}", None, region, Template())


def cli_options(deployment: Deployment, stack: Stack) -> str:
    """Names the stack in an `aws cloudformation` command."""
    return f"--stack-name {stack.name} --region {deployment.region(stack)}"
