"""Finds the exports that the deployment would drop or change while another stack imports them."""

import json
import re
from collections.abc import Mapping
from typing import Any

from botocore.exceptions import ClientError

from platform_app.cli.commands.doctor.assembly import Stack
from platform_app.cli.commands.doctor.deployment import DeployedStack, Deployment
from platform_app.cli.commands.doctor.results import Caution, Problem, Results, attempt
from platform_app.cli.commands.doctor.stack_lookup import stack_to_update
from platform_app.cli.deploying.not_made import NotMade


def check_exports(deployment: Deployment) -> Results:
    for stack in deployment.stacks:
        yield from attempt(_check_stack(deployment, stack))


def _check_stack(deployment: Deployment, stack: Stack) -> Results:
    if deployed := stack_to_update(deployment, stack):
        for output in deployed.description.get("Outputs", []):
            if "ExportName" in output:
                yield from attempt(_check_export(deployment, stack, deployed, output))


def _check_export(
    deployment: Deployment, stack: Stack, deployed: DeployedStack, output: Mapping[str, str]
) -> Results:
    """Checks whether the deployment would drop or change one deployed export that is still imported."""
    name = output["ExportName"]
    new_exports = _exported(stack)
    # The new template may give the export's name and value as text or as expressions. Compare each with
    # both the resolved text in `output` and the deployed template's expression in `old`.
    old = deployed.template.get("Outputs", {}).get(output["OutputKey"], {})
    new = next(
        (value for key, value in new_exports if key in (name, old.get("Export", {}).get("Name"))), None
    )
    if new is not None and new in (output["OutputValue"], old.get("Value")):
        return
    # A drop or change is certain only for plain text, because a new expression may resolve to the old text.
    if new is None:
        verb = "drop"
        certain = all(isinstance(key, str) for key, _ in new_exports)
    else:
        verb = "change"
        certain = isinstance(new, str)
    for importer in _importers(deployment, stack, name):
        what = f"the export {name} of {stack.name}, which {importer} imports"
        importer_stack = _in_deployment(deployment, importer, beside=stack)
        drops_import = importer_stack is not None and name not in _imported(importer_stack)
        if importer_stack and drops_import and _goes_before(importer_stack, stack):
            continue
        if not certain:
            yield NotMade(f"Only CloudFormation can tell whether the deployment would {verb} {what}.")
        elif importer_stack and drops_import:
            kind = Problem if _goes_before(stack, importer_stack) else Caution
            yield kind(
                f"The deployment would {verb} {what}. CloudFormation refuses that unless {importer} is "
                "deployed first.",
                f"Run `cdk deploy --exclusively {importer}` first. If it needs a new export of {stack.name}, "
                'keep the old one for one more deployment: see "Renaming a client" in docs/settings.md.',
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
        # Match the message, because the error's code, ValidationError, also has other causes.
        if "not imported by any stack" in str(error):
            return []
        raise


def _in_deployment(deployment: Deployment, name: str, *, beside: Stack) -> Stack | None:
    """Returns the synthesized stack called `name` in the same region as `beside`, or None."""
    in_region = (
        stack for stack in deployment.stacks if deployment.region(stack) == deployment.region(beside)
    )
    return next((stack for stack in in_region if stack.name == name), None)


def _goes_before(first: Stack, second: Stack) -> bool:
    """Returns whether `second` imports from `first`, which makes CDK deploy `first` earlier."""
    imported = _imported(second)
    return any(name in imported for name, _ in _exported(first))


def _exported(stack: Stack) -> list[tuple[Any, Any]]:
    """Returns the name and the value of each export in the template. Either can be an expression."""
    outputs = stack.template.get("Outputs", {}).values()
    return [(output["Export"]["Name"], output["Value"]) for output in outputs if "Export" in output]


def _imported(stack: Stack) -> list[str]:
    return re.findall(r'"Fn::ImportValue": "([^"]+)"', json.dumps(stack.template))
