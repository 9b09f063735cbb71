"""Finds the guards that would refuse the deployment. `etcd_agent/common/guards.py` explains how they work."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from platform_app.cli.commands.doctor.assembly import Stack
from platform_app.cli.commands.doctor.deployment import Deployment
from platform_app.cli.commands.doctor.results import Problem, Results
from platform_app.cli.commands.doctor.standing import standing
from platform_app.cli.deploying.asking import NotMade, asking_aws

# A guard's ConstraintDescription. Any other parameter is the user's, who may give it a value each time.
DESCRIPTION = re.compile(r"(?P<problem>.*) This stack was not changed\. .* add: --parameters (?P<option>\S+)")


@dataclass(frozen=True)
class Guard:
    parameter: str
    pattern: str
    problem: str
    option: str
    """The value of the `--parameters` that goes ahead."""


def check_guards(deployment: Deployment) -> Results:
    # All of the platform's stacks have the same guards, but a failed deployment leaves them different values.
    refused: dict[Guard, set[str]] = defaultdict(set)
    for stack in deployment.stacks:
        try:
            with asking_aws():
                kept = _kept_values(deployment, stack)
        except NotMade as reason:
            yield reason
            continue
        for guard in _guards(stack):
            if guard.parameter in kept and not re.fullmatch(guard.pattern, kept[guard.parameter]):
                refused[guard].add(kept[guard.parameter])
    for guard, values in refused.items():
        yield Problem(
            f"{guard.problem} What is deployed has {guard.parameter}={' or '.join(sorted(values))}, "
            "so CloudFormation would refuse the deployment.",
            "Go back to the settings that are deployed, or go ahead on purpose with "
            f"`--parameters {guard.option}` on `cdk deploy`.{_other_stacks(deployment, guard)}",
        )


def _kept_values(deployment: Deployment, stack: Stack) -> dict[str, str]:
    deployed = standing(deployment, stack)
    parameters = deployed.description.get("Parameters", []) if deployed else []
    return {each["ParameterKey"]: each.get("ParameterValue", "") for each in parameters}


def _guards(stack: Stack) -> Iterator[Guard]:
    for name, parameter in stack.template.get("Parameters", {}).items():
        if match := DESCRIPTION.fullmatch(str(parameter.get("ConstraintDescription"))):
            yield Guard(name, parameter["AllowedPattern"], match["problem"], match["option"])


def _other_stacks(deployment: Deployment, guard: Guard) -> str:
    """An option that names no stack goes to all, and CloudFormation refuses a parameter that one lacks."""
    names_no_stack = guard.option.startswith(f"{guard.parameter}=")
    taking = [each.name for each in deployment.stacks if guard in _guards(each)]
    if names_no_stack and len(taking) < len(deployment.stacks):
        return f" Only these stacks take that option, so name them in place of `--all`: {' '.join(taking)}."
    return ""
