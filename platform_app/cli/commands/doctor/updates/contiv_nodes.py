"""Checks that a deployment which replaces Contiv's nodes changes nothing else in their node group."""

import json

from platform_app.cli.commands.doctor.assembly import Template
from platform_app.cli.commands.doctor.deployment import Deployment
from platform_app.cli.commands.doctor.results import Problem, Results
from platform_app.cli.commands.doctor.stack_lookup import stack_to_update

NODE_GROUP = "AWS::EKS::Nodegroup"
# A change to any of these properties of a node group replaces its nodes. EKS refuses an update that changes
# one of them together with a property outside this set.
REPLACING = {"LaunchTemplate", "ReleaseVersion", "Version"}


def check_contiv_nodes(deployment: Deployment) -> Results:
    stack = deployment.stack("contiv")
    if not stack or not (deployed := stack_to_update(deployment, stack)):
        return
    for logical_id in stack.template.resources(NODE_GROUP).keys() & deployed.physical_ids.keys():
        old, new = _properties(deployed.template, logical_id), _properties(stack.template, logical_id)
        changed = {key for key in old.keys() | new.keys() if old.get(key) != new.get(key)}
        others = sorted(changed - REPLACING)
        if changed & REPLACING and others:
            yield Problem(
                "The deployment replaces Contiv's nodes, and also changes their group's "
                f"{', '.join(others)}. EKS refuses to do both at once.",
                "Deploy the change of `tags` by itself. Then deploy what replaces the nodes, such as "
                "eks.version or contiv.instance_type."
                if others == ["Tags"]
                else "Deploy the two changes one after the other.",
            )


def _properties(template: Template, logical_id: str) -> dict[str, bytes]:
    """Returns the node group's properties, each serialized for comparison.

    The node group refers to its launch template's latest version, and that reference looks the same after the
    launch template changes. The launch template's data is therefore compared instead.
    """
    properties = dict(template.resources(NODE_GROUP).get(logical_id, {}))
    reference = properties.get("LaunchTemplate", {}).get("Id")
    for name, launch_template in template.resources("AWS::EC2::LaunchTemplate").items():
        if reference == {"Ref": name}:
            properties["LaunchTemplate"] = launch_template["LaunchTemplateData"]
    # GetTemplate returns "?" for each non-ASCII character. Do the same here, so that such characters in the
    # synthesized template do not look like a change.
    return {
        key: json.dumps(value, sort_keys=True, ensure_ascii=False).encode("ascii", "replace")
        for key, value in properties.items()
    }
