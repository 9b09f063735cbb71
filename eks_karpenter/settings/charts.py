"""The Helm charts that the platform pins, and how a user's values merge over the platform's."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from eks_karpenter.settings.nested import mapping
from etcd_agent.common.merging import deep_merge
from etcd_agent.common.spelling import did_you_mean

KARPENTER_VERSION = "1.14.1"
KUBERNETES_VERSIONS = ("1.35", "1.36")
"""The versions that are in EKS standard support, work with this Karpenter, and have a kubectl layer here."""


@dataclass(frozen=True, kw_only=True)
class Chart:
    """A pinned Helm chart, with the values that a user may set."""

    name: str
    """The chart's name. The platform's own charts also use it as their release's name."""
    repository: str
    """An https:// repository, or an oci:// address, which ends with the chart's name."""
    version: str
    namespace: str
    keys: str = ""
    """The dotted paths of the values that the chart's templates read, separated by whitespace.

    If some children of a key are listed, its other children are refused. If none is listed, any is allowed.
    """
    reserved: str = ""
    """The dotted paths of values that a user may not set, as IAM, Fargate or the nodes rely on them."""

    def problems(self, values: Mapping[str, Any], prefix: str = "") -> Iterator[str]:
        """Yields a message for each of a user's values that is unknown, reserved, or not a mapping.

        The pinned charts have no values schema, so Helm would not report these mistakes.
        """
        known = _children(self.keys, prefix)
        for key, value in values.items():
            path = prefix + key
            if known and key not in known:
                guess = did_you_mean(key, known)
                yield f"chart {self.name} {self.version} has no value {path} and would ignore it{guess}"
            elif path in self.reserved.split():
                yield f"remove {path}: the rest of the platform relies on its value"
            elif isinstance(value, dict):
                yield from self.problems(value, f"{path}.")
            elif _children(self.reserved, f"{path}."):
                yield f"make {path} a mapping: the rest of the platform relies on values in it"
            elif children := _children(self.keys, f"{path}."):
                yield f"make {path} a mapping, with any of {', '.join(sorted(children))}"


def _children(paths: str, prefix: str) -> set[str]:
    """Returns the names directly under `prefix` in a whitespace-separated list of dotted paths."""
    return {path.removeprefix(prefix).split(".")[0] for path in paths.split() if path.startswith(prefix)}


def merge(base: Any, overrides: Any) -> Any:
    """Merges a user's Helm values or Karpenter spec over the platform's. Named list items merge by name."""
    return deep_merge(base, overrides, lists_by_name=True)


def resources(size: dict[str, str], overrides: Any) -> dict[str, Any]:
    """Returns equal requests and limits, which are `size` unless the user's `overrides` give an amount.

    Fargate needs requests and limits to be equal, so an amount that the user sets in either applies to both.
    """
    for side in ("limits", "requests"):
        given = mapping(overrides, side)
        size = {name: given.get(name) or amount for name, amount in size.items()}
    return {"requests": size, "limits": size}


KARPENTER_CRDS = Chart(
    name="karpenter-crd",
    repository="oci://public.ecr.aws/karpenter/karpenter-crd",
    version=KARPENTER_VERSION,
    namespace="karpenter",
)
KARPENTER = Chart(
    name="karpenter",
    repository="oci://public.ecr.aws/karpenter/karpenter",
    version=KARPENTER_VERSION,
    namespace=KARPENTER_CRDS.namespace,
    keys="""
        additionalAnnotations additionalClusterRoleRules additionalLabels affinity dnsConfig dnsPolicy
        extraVolumes fullnameOverride hostNetwork imagePullPolicy imagePullSecrets initContainers
        logErrorOutputPaths logLevel logOutputPaths nameOverride nodeSelector podAnnotations podLabels
        podSecurityContext priorityClassName replicas revisionHistoryLimit schedulerName strategy
        terminationGracePeriodSeconds tolerations topologySpreadConstraints
        controller.containerName controller.env controller.envFrom controller.extraVolumeMounts
        controller.healthProbe.port controller.image.digest controller.image.repository controller.image.tag
        controller.metrics.port controller.resources controller.securityContext.appArmorProfile
        controller.securityContext.seLinuxOptions controller.securityContext.seccompProfile
        controller.sidecarContainer controller.sidecarVolumeMounts
        podDisruptionBudget.maxUnavailable podDisruptionBudget.name service.annotations
        serviceAccount.annotations serviceAccount.create serviceAccount.name
        serviceMonitor.additionalLabels serviceMonitor.enabled serviceMonitor.endpointConfig
        serviceMonitor.metricRelabelings serviceMonitor.relabelings serviceMonitor.sampleLimit
        settings.amiRefreshInterval settings.batchIdleDuration settings.batchMaxDuration
        settings.clusterCABundle settings.clusterEndpoint settings.clusterName
        settings.disableClusterStateObservability settings.disableDryRun settings.eksControlPlane
        settings.enableZonalShift settings.ignoreDRARequests settings.interruptionQueue settings.isolatedVPC
        settings.minValuesPolicy settings.preferencePolicy settings.reservedENIs
        settings.subnetRefreshInterval settings.vmMemoryOverheadPercent
        settings.featureGates.capacityBuffer settings.featureGates.nodeOverlay
        settings.featureGates.nodeRepair settings.featureGates.reservedCapacity
        settings.featureGates.spotToSpotConsolidation settings.featureGates.staticCapacity
    """,
    reserved="""
        serviceAccount.name serviceAccount.annotations.eks.amazonaws.com/role-arn
        settings.clusterName settings.interruptionQueue
    """,
)
COREDNS = Chart(
    name="coredns",
    repository="https://coredns.github.io/helm",
    version="1.46.2",
    namespace="kube-system",
    keys="""
        affinity automountServiceAccountToken autoscaler clusterRole customAnnotations customLabels deployment
        env extraConfig extraContainers extraSecrets extraVolumeMounts extraVolumes fullnameOverride hpa image
        initContainers isClusterService k8sAppLabelOverride livenessProbe nameOverride nodeSelector
        podAnnotations podDisruptionBudget podLabels podSecurityContext priorityClassName prometheus rbac
        readinessProbe replicaCount resources rollingUpdate securityContext servers service serviceAccount
        serviceType terminationGracePeriodSeconds tolerations topologySpreadConstraints zoneFiles
    """,
    reserved="isClusterService k8sAppLabelOverride service.clusterIP service.name",
)
