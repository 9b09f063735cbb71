"""Deploys a template's manifests and charts, in place of CloudFormation and CDK's kubectl handler."""

import json
from graphlib import TopologicalSorter

from tests.support.intrinsics import resolve

MANIFEST = "Custom::AWSCDK-EKS-KubernetesResource"
CHART = "Custom::AWSCDK-EKS-HelmChart"


def placeholder(name, attribute):
    """Returns a made-up value for a Ref, GetAtt or import, whose real value only AWS would know.

    The value is usually `<logical id>` or `<logical id>.<attribute>`. Subnets, OIDC providers and the
    cluster's security group get values in AWS's format, because the code that reads them depends on the
    format.
    """
    if "Subnet" in name:
        return f"subnet-{name[-8:].lower()}"
    if "OidcProvider" in name:
        return f"{name}:oidc-provider/issuer"
    if attribute == "ClusterSecurityGroupId":
        return "sg-0123456789abcdef0"
    return f"{name}.{attribute}" if attribute else name


def dependencies(template):
    """Maps each logical id to the resources that it depends on directly, by DependsOn, Ref or GetAtt."""
    resources = template["Resources"]

    def references(value):
        match value:
            case {"Ref": name} | {"Fn::GetAtt": [name, _]}:
                yield name
            case dict() | list():
                for item in value.values() if isinstance(value, dict) else value:
                    yield from references(item)

    return {
        name: {*resource.get("DependsOn", []), *references(resource.get("Properties"))} & resources.keys()
        for name, resource in resources.items()
    }


def creation_order(template):
    """Returns the logical ids of the manifests and charts, in an order that CloudFormation could use.

    Each resource comes as early as its dependencies allow, and manifests come before charts that are ready at
    the same time. A manifest that lacks a dependency on a chart therefore fails.
    """
    sorter = TopologicalSorter(dependencies(template))
    sorter.prepare()
    order = []
    while ready := sorter.get_ready():
        for kind in (MANIFEST, CHART):
            order += sorted(name for name in ready if template["Resources"][name]["Type"] == kind)
        sorter.done(*ready)
    return order


def objects(template, lookup=placeholder):
    """Returns every Kubernetes object in the template's manifests."""
    return [
        item
        for resource in template["Resources"].values()
        if resource["Type"] == MANIFEST
        for item in json.loads(resolve(resource["Properties"]["Manifest"], lookup))
    ]


class Deployer:
    """Creates, updates and deletes the manifests and charts of one stack on a test's API server.

    A stack with charts needs `helm`, an object with the methods `install(properties)` and
    `uninstall(properties)`. Unlike CDK's real handler, this class validates objects strictly and raises if a
    deletion fails.
    """

    def __init__(self, plane, *, lookup=placeholder, helm=None):
        self._plane, self._lookup, self._helm = plane, lookup, helm
        self._deployed = {}

    def deploy(self, template):
        """Creates or updates the stack. As in CloudFormation, removed resources are deleted last."""
        before, wanted = self._deployed, {}
        for name in creation_order(template):
            resource = template["Resources"][name]
            kind, properties = wanted[name] = resource["Type"], resolve(resource["Properties"], self._lookup)
            if before.get(name) == wanted[name]:
                continue
            if kind == CHART:
                self._helm.install(properties)
            else:
                self._apply(properties, update=name in before)
        self._deployed = wanted
        for name in reversed(before):
            if name not in wanted:
                self._delete(*before[name])

    def destroy(self):
        self.deploy({"Resources": {}})

    def _apply(self, properties, *, update):
        """Applies a manifest with the kubectl command that CDK's handler would choose."""
        if update and "PruneLabel" in properties:
            command = ["apply", "--prune", "-l", properties["PruneLabel"]]
        elif update or properties.get("Overwrite"):
            command = ["apply"]
        else:
            command = ["create", "--save-config"]
        self._plane.kubectl(*command, "--validate=strict", objects=json.loads(properties["Manifest"]))

    def _delete(self, kind, properties):
        if kind == CHART:
            self._helm.uninstall(properties)
        else:
            self._plane.kubectl("delete", "--timeout=120s", objects=json.loads(properties["Manifest"]))
