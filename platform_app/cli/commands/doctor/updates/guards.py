"""Finds the guards that would refuse the deployment. `etcd_agent/common/guards.py` explains how they work."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from platform_app.cli.commands.doctor.assembly import Stack
from platform_app.cli.commands.doctor.deployment import Deployment
from platform_app.cli.commands.doctor.results import Problem, Results
from platform_app.cli.commands.doctor.stack_lookup import stack_to_update
from platform_app.cli.deploying.not_made import NotMade, aws_errors_as_not_made

# Recognizes a guard's parameter by its ConstraintDescription. Other parameters are not checked, because they
# are the user's own, and the user may pass new values for them with each deployment.
DESCRIPTION = re.compile(r"(?P<problem>.*) This stack was not changed\. .* add: --parameters (?P<option>\S+)")


@dataclass(frozen=True)
class Guard:
    """A guard, as read back from its parameter in a synthesized template."""

    parameter: str
    pattern: str
    """The regular expression that the parameter's deployed value must match."""
    problem: str
    option: str
    """The argument of `--parameters` with which the user overrides the guard."""


def check_guards(deployment: Deployment) -> Results:
    # The platform's stacks share their guards, so each guard is reported once. A guard can have several
    # deployed values, because a failed deployment may have updated only some of the stacks.
    refused: dict[Guard, set[str]] = defaultdict(set)
    for stack in deployment.stacks:
        try:
            with aws_errors_as_not_made():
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
            f"`--parameters {guard.option}` on `cdk deploy`.{_advice_to_name_stacks(deployment, guard)}",
        )


def _kept_values(deployment: Deployment, stack: Stack) -> dict[str, str]:
    """Returns the deployed value of each parameter, which `cdk deploy` reuses unless it is given another."""
    deployed = stack_to_update(deployment, stack)
    parameters = deployed.description.get("Parameters", []) if deployed else []
    return {parameter["ParameterKey"]: parameter.get("ParameterValue", "") for parameter in parameters}


def _guards(stack: Stack) -> Iterator[Guard]:
    for name, parameter in stack.template.get("Parameters", {}).items():
        if match := DESCRIPTION.fullmatch(str(parameter.get("ConstraintDescription"))):
            yield Guard(name, parameter["AllowedPattern"], match["problem"], match["option"])


def _advice_to_name_stacks(deployment: Deployment, guard: Guard) -> str:
    """Returns advice to name the stacks that have the guard, or "" if `cdk deploy --all` would work.

    CDK passes a `--parameters` that names no stack to every stack, and CloudFormation refuses a parameter
    that a stack does not declare.
    """
    names_no_stack = guard.option.startswith(f"{guard.parameter}=")
    guarded = [stack.name for stack in deployment.stacks if guard in _guards(stack)]
    if names_no_stack and len(guarded) < len(deployment.stacks):
        return f" Only these stacks take that option, so name them in place of `--all`: {' '.join(guarded)}."
    return ""
