"""A stand-in for CloudFormation that works out what a deployment would create, update, replace or refuse.

It reads which properties force a replacement from the resource schemas that cfn-lint ships.
"""

import functools
import itertools
import json
import re
from dataclasses import dataclass, field, replace
from graphlib import TopologicalSorter

from cfnlint.schema import PROVIDER_SCHEMA_MANAGER

from tests.kubernetes.deployer import dependencies
from tests.support.intrinsics import ACCOUNT, REGION, resolve

# For each of these types, the properties whose values no two resources may share. The schemas do not show
# this rule, because they identify these resources by an id that AWS generates.
UNIQUE = {
    "AWS::EC2::Route": "RouteTableId DestinationCidrBlock",
    "AWS::EC2::SecurityGroupEgress": "GroupId IpProtocol FromPort ToPort DestinationSecurityGroupId",
    "AWS::EC2::SecurityGroupIngress": "GroupId IpProtocol FromPort ToPort SourceSecurityGroupId",
    "AWS::EC2::Subnet": "VpcId CidrBlock",
    "AWS::EKS::Nodegroup": "ClusterName NodegroupName",
    "AWS::EKS::PodIdentityAssociation": "ClusterName Namespace ServiceAccount",
    "AWS::ElasticLoadBalancingV2::Listener": "LoadBalancerArn Port",
    "AWS::Events::Rule": "Name",
    "AWS::IAM::ManagedPolicy": "ManagedPolicyName",
    "AWS::IAM::OIDCProvider": "Url",
    "AWS::IAM::ServiceLinkedRole": "AWSServiceName",
    "AWS::SNS::Subscription": "TopicArn Protocol Endpoint",
    "AWS::SNS::Topic": "TopicName",
    "AWS::SQS::Queue": "QueueName",
    "AWS::SecretsManager::Secret": "Name",
    "AWS::ServiceDiscovery::PrivateDnsNamespace": "Vpc Name",
    "AWS::ServiceDiscovery::Service": "NamespaceId Name",
}


@dataclass(frozen=True)
class Resource:
    """A deployed resource. `name` is its logical id, and `id` is its physical id."""

    name: str
    kind: str
    properties: dict
    """The properties with all references resolved, so they change when a referenced resource is replaced."""
    stack_tags: dict
    id: str
    version: int = 1
    """A counter that rises with each in-place change of the properties, like a launch template's version."""

    def attribute(self, name):
        """Returns a made-up value for the GetAtt attribute `name`, or for Ref if `name` is None."""
        if name == "LatestVersionNumber":
            return str(self.version)
        if self.kind == "AWS::IAM::OIDCProvider":
            return f"{self.id}:oidc-provider/issuer"
        return f"{self.id}.{name}" if name else self.id

    @property
    def identity(self):
        """Returns a key that no other resource may share, or None if AWS generates the resource's name."""
        keys = UNIQUE.get(self.kind, "").split() or _paths(self.kind, "primaryIdentifier")
        values = [at(self.properties, key) for key in keys]
        return None if None in values else json.dumps([self.kind, values])


@dataclass(frozen=True)
class Event:
    """One resource's change in a deployment. `old` is None for a creation, and `new` for a deletion."""

    old: Resource | None
    new: Resource | None

    @property
    def resource(self):
        return self.new or self.old

    @property
    def updated(self):
        return bool(self.old and self.new and self.old.id == self.new.id)

    @property
    def replaced(self):
        return bool(self.old and self.new and self.old.id != self.new.id)

    def changed(self, path):
        return at(self.old.properties, path) != at(self.new.properties, path)


@dataclass
class Stack:
    resources: dict = field(default_factory=dict)
    exports: dict = field(default_factory=dict)
    imports: set = field(default_factory=set)
    protected: bool = False
    parameters: dict = field(default_factory=dict, compare=False)


@dataclass
class Deployment:
    """What one `CloudFormation.deploy` did, and what CloudFormation would have refused."""

    events: list = field(default_factory=list)
    refusals: list = field(default_factory=list)
    updated_stacks: list = field(default_factory=list)
    created_stacks: list = field(default_factory=list)
    dropped_exports: list = field(default_factory=list)
    guard_messages: list = field(default_factory=list)
    """The messages of the guard parameters that stopped the deployment, all from the same stack."""


class CloudFormation:
    """The deployed stacks of every account and region.

    A guard, which is a parameter with an AllowedPattern, stops a deployment before its stack changes. Any
    other refusal is only recorded, and the deployment continues. A stack that the app no longer has stays
    deployed, and still uses the exports that it imported.
    """

    def __init__(self):
        self._regions, self._ids = {}, itertools.count()

    def deploy(self, stacks, *, on_purpose=False):
        """Deploys stacks from stacks.py in order, and returns the `Deployment`.

        As with `cdk deploy`, a parameter keeps its deployed value. `on_purpose` acts like `--parameters`, and
        sets every parameter to its default in the new template.
        """
        deployment = Deployment()
        for wanted in stacks:
            place = (
                wanted["environment"].replace("unknown-account", ACCOUNT).replace("unknown-region", REGION)
            )
            region = self._regions.setdefault(place, {})
            declared = wanted["template"].get("Parameters", {})
            kept = {} if on_purpose else region.get(wanted["name"], Stack()).parameters
            parameters = {key: kept.get(key, each["Default"]) for key, each in declared.items()}
            deployment.guard_messages = [
                each["ConstraintDescription"]
                for key, each in declared.items()
                if not re.fullmatch(each.get("AllowedPattern", ".*"), parameters[key])
            ]
            if deployment.guard_messages:
                break
            self._deploy(region, wanted, parameters, deployment)
        return deployment

    def _deploy(self, region, wanted, parameters, deployment):
        name, template = wanted["name"], wanted["template"]
        if name not in region:
            deployment.created_stacks.append(name)
        old, new = region.get(name, Stack()), Stack(protected=wanted["protected"], parameters=parameters)
        exports = {key: value for stack in region.values() for key, value in stack.exports.items()}
        # CloudFormation deletes replaced and removed resources only at the end of an update, so their names
        # are still taken while new resources are created.
        taken = {each.identity for stack in region.values() for each in stack.resources.values()}

        def lookup(key, attribute):
            if key == "AWS::NoValue":
                return None
            if key in parameters:
                return parameters[key]
            if attribute != "Export":
                return new.resources[key].attribute(attribute)
            new.imports.add(key)
            return exports[key]

        for key in TopologicalSorter(dependencies(template)).static_order():
            kind, before = template["Resources"][key]["Type"], old.resources.get(key)
            properties = resolve(template["Resources"][key].get("Properties", {}), lookup)
            after = Resource(key, kind, properties, wanted["tags"], f"{key}-{next(self._ids)}")
            if before and before.kind != kind:
                deployment.refusals.append(f"{key} changes its type")
            elif before and not _needs_replacing(Event(before, after)):
                version = before.version + (before.properties != properties)
                after = replace(after, id=before.id, version=version)
            elif after.identity and after.identity in taken and not (before and _deleted_first(kind)):
                deployment.refusals.append(f"{key} is created under a name that is taken")
            new.resources[key] = after
            if after != before:
                deployment.events.append(Event(before, after))
        deployment.events += [
            Event(each, None) for key, each in old.resources.items() if key not in new.resources
        ]

        outputs = resolve(template.get("Outputs", {}), lookup).values()
        new.exports = {output["Export"]["Name"]: output["Value"] for output in outputs if "Export" in output}
        deployment.dropped_exports += old.exports.keys() - new.exports.keys()
        deployment.refusals += [
            f"{user} uses the export {key}"
            for user, stack in region.items()
            for key in stack.imports & old.exports.keys()
            if new.exports.get(key) != old.exports[key]
        ]
        if name in region and new != old:
            deployment.updated_stacks.append(name)
        region[name] = new


def at(value, path):
    """Returns the value at a path such as `a/b`, or None. A `*` in the path maps over a list's items."""
    step, _, rest = path.partition("/")
    if step == "*":
        return [at(item, rest) if rest else item for item in value or []]
    inner = value.get(step) if isinstance(value, dict) else None
    return at(inner, rest) if rest else inner


@functools.cache
def _schema(kind):
    return PROVIDER_SCHEMA_MANAGER.get_resource_schema(REGION, kind).schema


def _paths(kind, keyword):
    """Returns the property paths that the type's schema lists under `keyword`."""
    return [path.removeprefix("/properties/") for path in _schema(kind).get(keyword, [])]


def _needs_replacing(event):
    keywords = ("createOnlyProperties", "conditionalCreateOnlyProperties")
    return any(event.changed(path) for keyword in keywords for path in _paths(event.new.kind, keyword))


def _deleted_first(kind):
    return _schema(kind).get("replacementStrategy") == "delete_then_create"
