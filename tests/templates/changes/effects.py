"""Works out what a simulated deployment would do to a running platform.

The rules here model how ECS, EKS, Kubernetes and Karpenter react to a changed resource.
"""

import json

from tests.kubernetes.deployer import CHART, MANIFEST
from tests.templates.changes.cloudformation import at

NOTHING = "changes no resource"
IN_PLACE = "in place"
ROLLS_ETCD = "rolls etcd"
ROLLS_CONTIV = "rolls Contiv's etcd"
REPLACES_NODES = "replaces Karpenter's nodes"
REPLACES_SOME_NODES = "replaces the nodes that no longer match"
REPLACES_CONTIV_NODES = "replaces Contiv's nodes"
REPLACES_NAMESPACE = "replaces the DNS namespace"
REPLACES_PROFILE = "replaces the profile, and so its pods"
RELEASE_STAYS = "fails and rolls back, as a release cannot move"
SECOND_PLATFORM = "makes a second, empty platform"
CANNOT_DEPLOY = "cannot deploy"
GUARDED = "is refused before anything changes"

REPLACEMENTS = {
    "AWS::EKS::FargateProfile": REPLACES_PROFILE,
    "AWS::ServiceDiscovery::Instance": REPLACES_NAMESPACE,
    "AWS::ServiceDiscovery::PrivateDnsNamespace": REPLACES_NAMESPACE,
    "AWS::ServiceDiscovery::Service": REPLACES_NAMESPACE,
}
# Replacing one of these only creates a new revision. The effect is reported for the resource that uses it.
REVISIONS = {"AWS::ECS::TaskDefinition", "AWS::Lambda::LayerVersion"}
# Changing one of these properties of an ECS service replaces its tasks.
TASK_PROPERTIES = (
    "TaskDefinition CapacityProviderStrategy LoadBalancers NetworkConfiguration ServiceRegistries"
)
NODE_GROUP_VERSIONS = {"LaunchTemplate", "ReleaseVersion", "Version"}
# Karpenter replaces all of a pool's nodes when the hash of its EC2NodeClass changes, and that hash covers
# every field except those in UNHASHED. A change to one of SELECTORS replaces only the nodes that no longer
# match. Likewise, a NodePool's hash covers its whole template except the requirements.
SELECTORS = {"subnetSelectorTerms", "capacityReservationSelectorTerms"}
UNHASHED = SELECTORS | {"ipPrefixCount"}


def effects(deployment):
    """Returns the set of a deployment's effects, as phrases such as the constants above."""
    if deployment.guard_messages:
        assert not deployment.events, "a stack changed before another refused"
        return {GUARDED}
    if refusals(deployment):
        return {CANNOT_DEPLOY}
    if not deployment.updated_stacks:
        return {SECOND_PLATFORM if deployment.created_stacks else NOTHING}
    found = {effect for event in deployment.events if event.old for effect in _effects(event)}
    return found or {IN_PLACE}


def refusals(deployment):
    """Returns each reason why the deployment would fail, or would lose or orphan Kubernetes objects."""
    return [
        *deployment.refusals,
        *(reason for event in deployment.events if event.updated for reason in _refused_update(event)),
        *_moved_objects(deployment.events),
    ]


def _effects(event):
    kind = event.resource.kind
    if event.replaced and kind not in REVISIONS:
        yield REPLACEMENTS.get(kind, f"replaces {event.old.name}")
    if kind == MANIFEST:
        new = _objects(event.new)
        for key, old in _objects(event.old).items():
            yield from _object_effects(old, new.get(key, {}))
    if event.updated:
        if kind == CHART and event.changed("Namespace"):
            yield RELEASE_STAYS
        if kind == "AWS::ECS::Service" and any(map(event.changed, TASK_PROPERTIES.split())):
            yield ROLLS_ETCD
        if kind == "AWS::EKS::Nodegroup" and any(map(event.changed, NODE_GROUP_VERSIONS)):
            yield REPLACES_CONTIV_NODES
        if kind == "AWS::EKS::Cluster" and event.changed("Version"):
            yield REPLACES_NODES  # An AMI alias resolves to a different AMI for each version.


def _object_effects(old, new):
    def changed(path):
        return (at(old, path) or None) != (at(new, path) or None)

    def differing(path):
        return {key for key in {**(at(old, path) or {}), **(at(new, path) or {})} if changed(f"{path}/{key}")}

    if old["kind"] == "NodePool":
        if changed("spec/template/metadata") or differing("spec/template/spec") - {"requirements"}:
            yield REPLACES_NODES
        elif changed("spec/template/spec/requirements"):
            yield REPLACES_SOME_NODES
    elif old["kind"] == "EC2NodeClass":
        if differing("spec") - UNHASHED:
            yield REPLACES_NODES
        elif differing("spec") & SELECTORS:
            yield REPLACES_SOME_NODES
    elif old["kind"] == "DaemonSet" and old["metadata"]["name"] == "contiv-etcd" and changed("spec/template"):
        yield ROLLS_CONTIV


def _refused_update(event):
    """Yields the reasons why an in-place update would fail or would leave something behind."""
    old, new = event.old, event.new
    changed = set(filter(event.changed, {*old.properties, *new.properties}))
    if new.kind == "AWS::EKS::Nodegroup" and changed & NODE_GROUP_VERSIONS:
        if changed - NODE_GROUP_VERSIONS or old.stack_tags != new.stack_tags:
            yield "EKS updates a node group's version or launch template only alone"
        if at(new.properties, "Version") < at(old.properties, "Version"):
            yield "EKS takes no node group back to an earlier version"
    if new.kind == "AWS::EKS::Cluster" and _zones(old) != _zones(new):
        yield "EKS keeps a control plane in its first zones"
    # A new name or namespace makes CDK's handler install a second release. The exception is a new namespace
    # for a chart marked `Owned`: this project's handler refuses that, and `_effects` reports RELEASE_STAYS.
    if new.kind == CHART and (
        "Release" in changed or ("Namespace" in changed and "Owned" not in new.properties)
    ):
        yield f"{new.name} leaves its old release installed"
    if new.kind == MANIFEST:
        wanted = _objects(new)
        for key, before in _objects(old).items():
            after = wanted.get(key)
            if not after and "PruneLabel" not in new.properties:
                yield f"{key} is left behind"
            elif after and _immutable(before) != _immutable(after):
                yield f"Kubernetes refuses the change to {key}"


def _zones(cluster):
    """Returns a set that identifies the zones of an EKS cluster's subnets.

    In these tests, the id of an existing VPC's subnet ends with its zone's letter. A subnet that the network
    stack creates is represented by its whole id.
    """
    subnets = cluster.properties["ResourcesVpcConfig"]["SubnetIds"]
    return {subnet[-1] if subnet.startswith("subnet-") else subnet for subnet in subnets}


def _immutable(item):
    """Returns the parts of a Kubernetes object that an update may not change."""
    static_pool = item["kind"] == "NodePool" and "replicas" in item["spec"]
    return at(item, "spec/selector"), item.get("roleRef"), static_pool


def _moved_objects(events):
    """Yields a reason for each Kubernetes object or release that moves from one resource to another.

    CloudFormation cleans up the old resource last, which would delete what the new resource had just applied.
    """
    owners = {key: event.new.name for event in events for key in _objects(event.new)}
    for event in events:
        for key in _objects(event.old):
            if owners.get(key, event.old.name) != event.old.name:
                yield f"{event.old.name} deletes {key} from under {owners[key]}"


def _objects(resource):
    """Returns a manifest's objects, or a chart's release, keyed by kind, namespace and name."""
    if resource and resource.kind == CHART:
        return {("release", resource.properties["Namespace"], resource.properties["Release"]): {}}
    if resource and resource.kind == MANIFEST:
        items = json.loads(resource.properties["Manifest"])
        return {
            (item["kind"], at(item, "metadata/namespace"), item["metadata"]["name"]): item for item in items
        }
    return {}
