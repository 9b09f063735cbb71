"""Reads the stack's status, because CloudFormation's requests do not say if they belong to a rollback."""

import json
from typing import Any

from .shell import Shell


def status(event: dict[str, Any], shell: Shell) -> str:
    stack = f"--stack-name={event['StackId']}"
    described = shell.run("aws", "cloudformation", "describe-stacks", stack, "--output=json")
    stack_status: str = json.loads(described)["Stacks"][0]["StackStatus"]
    return stack_status


def is_rolling_back(event: dict[str, Any], shell: Shell) -> bool:
    """Returns whether the stack is rolling back an update, as opposed to a failed creation."""
    return status(event, shell).startswith("UPDATE_ROLLBACK")
