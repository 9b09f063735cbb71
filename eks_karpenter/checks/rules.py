"""The rules that synth checks on the manifests and charts of each cluster."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from eks_karpenter.checks import system_pods
from eks_karpenter.checks.assembly import Assembly, Resource
from eks_karpenter.cluster import fargate_pods
from eks_karpenter.settings import manifests as manifest_files
from eks_karpenter.settings.nested import dig, mapping


class Finding(NamedTuple):
    rule: str
    resource: Resource
    message: str


class Manifest(NamedTuple):
    """One Kubernetes object, and the CloudFormation resource that applies it."""

    resource: Resource
    body: dict[str, Any]

    @property
    def kind(self) -> str:
        return str(self.body["kind"])

    @property
    def name(self) -> str:
        return str(dig(self.body, "metadata").get("name", ""))

    @property
    def for_karpenter(self) -> bool:
        return str(self.body["apiVersion"]).startswith(("karpenter.sh/", "karpenter.k8s.aws/"))

    @property
    def from_settings(self) -> bool:
        return self.resource.type == manifest_files.RESOURCE_TYPE

    def finding(self, rule: str, problem: str) -> Finding:
        source = "eks.manifests: " if self.from_settings else ""
        return Finding(rule, self.resource, f"{source}{self.kind} {self.name} {problem}")


@dataclass
class ClusterContents:
    """The Fargate profiles, node groups, charts and manifests that the app puts in one cluster."""

    defined_here: bool = False
    """Whether the app creates the cluster. An imported cluster may hold objects that the app cannot see."""
    profiles: list[Resource] = field(default_factory=list)
    node_groups: list[Resource] = field(default_factory=list)
    charts: list[Resource] = field(default_factory=list)
    manifests: list[Manifest] = field(default_factory=list)

    def profile_for(self, namespace: str, labels: dict[str, Any]) -> str | None:
        """Returns the name of a Fargate profile that selects this namespace and these labels, or None."""
        for profile in self.profiles:
            if any(
                fargate_pods.selects(selector, namespace, labels)
                for selector in profile.properties["Selectors"]
            ):
                return str(profile.properties.get("FargateProfileName", profile.logical_id))
        return None


def findings(assembly: Assembly) -> Iterator[Finding]:
    for cluster in _clusters(assembly):
        for rule in (
            _captured_by_fargate,
            _daemon_sets_on_fargate,
            _system_pods_with_nowhere_to_run,
            _karpenter_order,
            _node_classes,
            _applied_twice,
            _unpinned_charts,
            _secrets_in_manifests,
        ):
            yield from rule(cluster)


def _clusters(assembly: Assembly) -> list[ClusterContents]:
    clusters: dict[Resource | str, ClusterContents] = defaultdict(ClusterContents)

    def contents_of(source: Resource | str) -> ClusterContents:
        # Key a cluster by its name where that is known, because a stack in another account or region refers
        # to the cluster by name instead of by reference.
        name = source.properties.get("Name") if isinstance(source, Resource) else None
        return clusters[name if isinstance(name, str) else source]

    for resource in assembly.resources:
        if resource.type == "AWS::EKS::Cluster":
            contents_of(resource).defined_here = True
        elif "ClusterName" in resource.properties:
            owner = contents_of(assembly.source(resource.template, resource.properties["ClusterName"]))
            match resource.type:
                case "AWS::EKS::FargateProfile":
                    owner.profiles.append(resource)
                case "AWS::EKS::Nodegroup":
                    owner.node_groups.append(resource)
                case "Custom::AWSCDK-EKS-KubernetesResource" | manifest_files.RESOURCE_TYPE:
                    owner.manifests += _manifests(resource, _parse_json(resource.properties["Manifest"]))
                case "Custom::AWSCDK-EKS-HelmChart":
                    owner.charts.append(resource)
                    owner.manifests += _manifests(
                        resource, _parse_json(resource.properties.get("Values", "{}"))
                    )
    return list(clusters.values())


def _parse_json(document: Any) -> Any:
    """Parses a JSON property that may be an `Fn::Join` of text and references.

    A reference has no value until deployment. It is replaced by 0, which is valid JSON both inside and
    outside a string.
    """

    def text(value: Any) -> str:
        match value:
            case str():
                return value
            case {"Fn::Join": [str(separator), list(parts)]}:
                return separator.join(map(text, parts))
        return "0"

    return json.loads(text(document))


def _manifests(resource: Resource, value: Any) -> Iterator[Manifest]:
    """Yields the Kubernetes objects in a manifest, a List, or a chart's values (as in `extraObjects`)."""
    match value:
        case {"apiVersion": _, "kind": str(kind), "items": list(items)} if kind.endswith("List"):
            yield from _manifests(resource, items)
        case {"apiVersion": _, "kind": _, "metadata": _}:
            yield Manifest(resource, value)
        case dict() | list():
            for item in value.values() if isinstance(value, dict) else value:
                yield from _manifests(resource, item)


def _capture_message(needs: list[str], profile: str) -> str:
    return (
        f"needs an EC2 node ({', '.join(needs)}), but Fargate profile {profile} selects it. "
        "Move it to a namespace or labels that no profile selects, or narrow the profile."
    )


def _captured_by_fargate(cluster: ClusterContents) -> Iterator[Finding]:
    """Reports pods that need an EC2 node but are selected by a Fargate profile."""
    for manifest in cluster.manifests:
        pod = fargate_pods.pod_of(manifest.body)
        if manifest.kind == "DaemonSet":
            needs = ["DaemonSet"]
        else:
            needs = list(fargate_pods.host_features(dig(pod, "spec")))
        if not needs:
            continue
        chart_namespace = manifest.resource.properties.get("Namespace")
        namespace = dig(manifest.body, "metadata", "namespace") or chart_namespace or "default"
        if profile := cluster.profile_for(namespace, dig(pod, "metadata", "labels")):
            yield manifest.finding("CapturedByFargate", _capture_message(needs, profile))
    for chart in cluster.charts:
        values = _parse_json(chart.properties.get("Values", "{}"))
        needs = list(fargate_pods.host_features(values))
        if not needs:
            continue
        if profile := cluster.profile_for(chart.properties["Namespace"], mapping(values, "podLabels")):
            yield Finding("CapturedByFargate", chart, f"The chart {_capture_message(needs, profile)}")


def _daemon_sets_on_fargate(cluster: ClusterContents) -> Iterator[Finding]:
    for manifest in cluster.manifests:
        spec = dig(fargate_pods.pod_of(manifest.body), "spec")
        if cluster.profiles and manifest.kind == "DaemonSet" and fargate_pods.fits_fargate_node(spec):
            yield manifest.finding(
                "DaemonSetOnFargate",
                "is not kept off Fargate nodes, where its pods can never start. "
                "Give it a required node affinity with "
                f"`{fargate_pods.COMPUTE_TYPE} NotIn [fargate]` in every term.",
            )


def _system_pods_with_nowhere_to_run(cluster: ClusterContents) -> Iterator[Finding]:
    for chart in cluster.charts:
        if "Owned" not in chart.properties:  # Only the charts that the platform installs have this property.
            continue
        release = chart.properties["Release"]
        values = _parse_json(chart.properties["Values"])
        for name, pod in system_pods.pods_of(release, values).items():
            if problems := list(_obstacles(cluster, chart, pod)):
                yield Finding(
                    "NowhereToRun",
                    chart,
                    f"eks.{release}_values leaves {name} with nowhere to run, as it must start on Fargate "
                    f"before any node exists: {'; '.join(problems)}. Remove or change those values.",
                )


def _obstacles(cluster: ClusterContents, chart: Resource, pod: system_pods.Pod) -> Iterator[str]:
    """Yields the reasons why a pod of CoreDNS or Karpenter could not start on Fargate.

    Fargate's limits on pod sizes and kinds of volume are not checked. A chart that exceeds them times out and
    rolls back.
    """
    opts_out = pod.annotations.get(fargate_pods.COMPUTE_TYPE) == "ec2"
    if opts_out or not cluster.profile_for(chart.properties["Namespace"], pod.labels):
        if not all(group.comes_after(chart) for group in cluster.node_groups):
            return  # The app has a node group that does not wait for the chart, so the pod can run there.
        yield (
            f"it is annotated {fargate_pods.COMPUTE_TYPE}: ec2"
            if opts_out
            else "no profile selects its labels"
        )
    if not fargate_pods.fits_fargate_node(pod.spec):
        yield "its nodeSelector or nodeAffinity fits no Fargate node"
    yield from (f"Fargate does not allow {feature}" for feature in fargate_pods.host_features(pod.spec))


def _karpenter_order(cluster: ClusterContents) -> Iterator[Finding]:
    controllers = [
        chart
        for chart in cluster.charts
        if any(str(chart.properties.get(key)).split("/")[-1] == "karpenter" for key in ("Chart", "Release"))
    ]
    for manifest in cluster.manifests:
        if not manifest.for_karpenter:
            continue
        follows_controller = any(map(manifest.resource.comes_after, controllers))
        # An imported cluster may already run a Karpenter that this app did not install.
        if (controllers or cluster.defined_here) and not follows_controller:
            yield manifest.finding(
                "KarpenterOrder",
                "does not depend on the Karpenter chart, so it may be created before its CRD and deleted "
                "after its controller. Call `manifest.node.add_dependency(platform.karpenter.chart)`.",
            )


def _node_classes(cluster: ClusterContents) -> Iterator[Finding]:
    """Reports NodePools whose EC2NodeClass is missing, and classes in eks.manifests that set `role`."""
    classes = sorted(manifest.name for manifest in cluster.manifests if manifest.kind == "EC2NodeClass")
    for manifest in cluster.manifests:
        if cluster.defined_here and manifest.for_karpenter and manifest.kind == "NodePool":
            class_ref = dig(manifest.body, "spec", "template", "spec", "nodeClassRef")
            if (
                class_ref.get("kind", "EC2NodeClass") == "EC2NodeClass"
                and class_ref.get("name") not in classes
            ):
                yield manifest.finding(
                    "MissingNodeClass",
                    f"names the EC2NodeClass {class_ref.get('name')}, which does not exist, so it would "
                    f"launch no node. Add that class, or name one of: {', '.join(classes) or '(none)'}.",
                )
        is_class_from_settings = manifest.from_settings and manifest.kind == "EC2NodeClass"
        if is_class_from_settings and "role" in dig(manifest.body, "spec"):
            yield manifest.finding(
                "NodeClassRole",
                "sets `role`, but Karpenter may not create instance profiles, so it would launch no node. "
                "Write the pool in eks.node_pools instead.",
            )


def _applied_twice(cluster: ClusterContents) -> Iterator[Finding]:
    """Reports objects in eks.manifests that another resource of the app also applies."""
    others = {
        manifest_files.identity(manifest.body): manifest
        for manifest in cluster.manifests
        if not manifest.from_settings
    }
    for manifest in cluster.manifests:
        if manifest.from_settings and (other := others.get(manifest_files.identity(manifest.body))):
            cure = "Change that pool in eks.node_pools" if manifest.for_karpenter else "Keep one of the two"
            yield manifest.finding(
                "AppliedTwice",
                f"would overwrite the object that {other.resource.logical_id} applies. {cure}.",
            )


def _unpinned_charts(cluster: ClusterContents) -> Iterator[Finding]:
    for chart in cluster.charts:
        version = chart.properties.get("Version", "")
        # A version that is not a string is a reference, which cannot be checked at synth.
        exact = not isinstance(version, str) or re.fullmatch(r"=?v?\d+\.\d+\.\d+([-+][-+.\w]+)?", version)
        if not exact and "ChartAssetURL" not in chart.properties:
            yield Finding(
                "UnpinnedChart",
                chart,
                f"Chart {chart.properties['Chart']} has no exact version, so any deployment may upgrade it. "
                'Pass one, such as `version="1.2.3"`.',
            )


def _secrets_in_manifests(cluster: ClusterContents) -> Iterator[Finding]:
    for manifest in cluster.manifests:
        if manifest.kind == "Secret" and (manifest.body.get("data") or manifest.body.get("stringData")):
            yield manifest.finding(
                "SecretInManifest",
                "has its data in the manifest, which the kubectl handler writes to its log. "
                "Keep the value in Secrets Manager and let the pod read it with its own role.",
            )
