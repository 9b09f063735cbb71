"""Checks that the deployment does not replace Contiv's nodes and change their group in another way too."""

import json

from platform_app.cli.commands.doctor.assembly import Template
from platform_app.cli.commands.doctor.deployment import Deployment
from platform_app.cli.commands.doctor.results import Problem, Results
from platform_app.cli.commands.doctor.standing import standing

NODE_GROUP = "AWS::EKS::Nodegroup"
# EKS replaces the nodes when one of these changes, and updates them only by themselves.
REPLACING = {"LaunchTemplate", "ReleaseVersion", "Version"}


def check_contiv_nodes(deployment: Deployment) -> Results:
    stack = deployment.stack("contiv")
    if not stack or not (deployed := standing(deployment, stack)):
        return
    for logical_id in stack.template.resources(NODE_GROUP).keys() & deployed.physical_ids.keys():
        old, new = _properties(deployed.template, logical_id), _properties(stack.template, logical_id)
        changed = {key for key in old.keys() | new.keys() if old.get(key) != new.get(key)}
        if changed & REPLACING and (others := sorted(changed - REPLACING)):
            yield Problem(
                "The deployment replaces Contiv's nodes, and also changes their group's "
                f"{', '.join(others)}. EKS refuses to do both at once.",
                "Deploy the change of `tags` by itself. Then deploy what replaces the nodes, such as "
                "eks.version or contiv.instance_type."
                if others == ["Tags"]
                else "Deploy the two changes one after the other.",
            )


def _properties(template: Template, logical_id: str) -> dict[str, bytes]:
    """The group's, with its launch template's data in place of the reference to the latest version."""
    properties = dict(template.resources(NODE_GROUP).get(logical_id, {}))
    reference = properties.get("LaunchTemplate", {}).get("Id")
    for name, launch_template in template.resources("AWS::EC2::LaunchTemplate").items():
        if reference == {"Ref": name}:
            properties["LaunchTemplate"] = launch_template["LaunchTemplateData"]
    # GetTemplate gives a question mark for each character outside ASCII.
    return {
        key: json.dumps(value, sort_keys=True, ensure_ascii=False).encode("ascii", "replace")
        for key, value in properties.items()
    }
