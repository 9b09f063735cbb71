"""Finds the Helm releases whose namespace would change, which the stack's kubectl handler refuses."""

from platform_app.cli.commands.doctor.deployment import Deployment
from platform_app.cli.commands.doctor.results import Problem, Results
from platform_app.cli.commands.doctor.stack_lookup import stack_to_update

CHART = "Custom::AWSCDK-EKS-HelmChart"


def check_chart_moves(deployment: Deployment) -> Results:
    stack = deployment.stack("eks")
    if not stack or not (deployed := stack_to_update(deployment, stack)):
        return
    installed = deployed.template.resources(CHART)
    for logical_id, new in stack.template.resources(CHART).items():
        old = installed.get(logical_id)
        # Only the platform's charts, which are marked `Owned`, refuse a move. Other charts go to CDK's
        # handler, which installs a second release in the new namespace.
        if not old or "Owned" not in new or old["Release"] != new["Release"]:
            continue
        if old["Namespace"] != new["Namespace"] and logical_id in deployed.physical_ids:
            yield Problem(
                f"Helm cannot move the release {new['Release']} or its volumes from the namespace "
                f"{old['Namespace']} to {new['Namespace']}.",
                f"Set eks.charts.{new['Release']}.namespace to {old['Namespace']}. To start afresh in the "
                "other namespace, remove the release, deploy, and then add it there.",
            )
