"""Asks CloudFormation what the stack is doing, because a request does not say if it is part of a rollback."""

import json
from typing import Any

from .shell import Shell


def status(event: dict[str, Any], shell: Shell) -> str:
    stack = f"--stack-name={event['StackId']}"
    described = shell.run("aws", "cloudformation", "describe-stacks", stack, "--output=json")
    found: str = json.loads(described)["Stacks"][0]["StackStatus"]
    return found


def is_rolling_back(event: dict[str, Any], shell: Shell) -> bool:
    """Whether the stack is undoing an update."""
    return status(event, shell).startswith("UPDATE_ROLLBACK")
