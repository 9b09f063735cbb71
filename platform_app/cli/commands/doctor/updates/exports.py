"""Finds the exports that the deployment would drop or change while another stack imports them."""

import json
import re
from collections.abc import Mapping
from typing import Any

from botocore.exceptions import ClientError

from platform_app.cli.commands.doctor.assembly import Stack
from platform_app.cli.commands.doctor.deployment import DeployedStack, Deployment
from platform_app.cli.commands.doctor.results import Caution, Problem, Results, attempt
from platform_app.cli.commands.doctor.standing import standing
from platform_app.cli.deploying.asking import NotMade


def check_exports(deployment: Deployment) -> Results:
    for stack in deployment.stacks:
        yield from attempt(_exports(deployment, stack))


def _exports(deployment: Deployment, stack: Stack) -> Results:
    if deployed := standing(deployment, stack):
        for output in deployed.description.get("Outputs", []):
            if "ExportName" in output:
                yield from attempt(_export(deployment, stack, deployed, output))


def _export(
    deployment: Deployment, stack: Stack, deployed: DeployedStack, output: Mapping[str, str]
) -> Results:
    name, wanted = output["ExportName"], _exported(stack)
    old = deployed.template.get("Outputs", {}).get(output["OutputKey"], {})
    new = next((value for key, value in wanted if key in (name, old.get("Export", {}).get("Name"))), None)
    if new is not None and new in (output["OutputValue"], old.get("Value")):
        return
    # Only CloudFormation can work out a name or a value that is an expression.
    if new is None:
        verb, certain = "drop", all(isinstance(key, str) for key, _ in wanted)
    else:
        verb, certain = "change", isinstance(new, str)
    for importer in _importers(deployment, stack, name):
        what = f"the export {name} of {stack.name}, which {importer} imports"
        user = _in_deployment(deployment, importer, beside=stack)
        lets_go = user is not None and name not in _imported(user)
        if user and lets_go and _goes_before(user, stack):
            continue
        if not certain:
            yield NotMade(f"Only CloudFormation can tell whether the deployment would {verb} {what}.")
        elif user and lets_go:
            kind = Problem if _goes_before(stack, user) else Caution
            yield kind(
                f"The deployment would {verb} {what}. CloudFormation refuses that unless {importer} is "
                "deployed first.",
                f"Run `cdk deploy --exclusively {importer}` first. If it needs a new export of {stack.name}, "
                "keep the old one for one more deployment: see Renaming a client in docs/settings.md.",
            )
        else:
            yield Problem(
                f"The deployment would {verb} {what}. CloudFormation refuses that.",
                f"Keep that export as it is, or first deploy {importer} without the import.",
            )


def _importers(deployment: Deployment, stack: Stack, export: str) -> list[str]:
    paginator = deployment.account.client("cloudformation", stack.region).get_paginator("list_imports")
    try:
        return [name for page in paginator.paginate(ExportName=export) for name in page.get("Imports", [])]
    except ClientError as error:
        if "not imported by any stack" in str(error):  # Its code, ValidationError, has other causes too.
            return []
        raise


def _in_deployment(deployment: Deployment, name: str, *, beside: Stack) -> Stack | None:
    near = (each for each in deployment.stacks if deployment.region(each) == deployment.region(beside))
    return next((each for each in near if each.name == name), None)


def _goes_before(first: Stack, second: Stack) -> bool:
    """CDK deploys a stack after those that it imports from."""
    imported = _imported(second)
    return any(name in imported for name, _ in _exported(first))


def _exported(stack: Stack) -> list[tuple[Any, Any]]:
    """Each export's name and value. Either can be an expression."""
    outputs = stack.template.get("Outputs", {}).values()
    return [(each["Export"]["Name"], each["Value"]) for each in outputs if "Export" in each]


def _imported(stack: Stack) -> list[str]:
    return re.findall(r'"Fn::ImportValue": "([^"]+)"', json.dumps(stack.template))
