"""The pinned Helm charts, and how a user's values combine with ours. Never imports CDK."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from eks_karpenter.settings.nested import mapping
from etcd_agent.common.merging import deep_merge
from etcd_agent.common.spelling import did_you_mean

KARPENTER_VERSION = "1.14.1"
KUBERNETES_VERSIONS = ("1.35", "1.36")
"""In EKS standard support, accepted by this Karpenter, and served by a kubectl layer that we depend on."""


@dataclass(frozen=True, kw_only=True)
class Chart:
    name: str
    """Also the name of its release."""
    repository: str
    version: str
    namespace: str
    keys: str = ""
    """The values that its templates read. A key with listed children takes no others."""
    wired: str = ""
    """The values that IAM, the Fargate profiles or the nodes rely on."""

    def problems(self, values: Mapping[str, Any], prefix: str = "") -> Iterator[str]:
        """Why these extra values cannot be used. Neither chart has a schema, so Helm would not say."""
        known = _children(self.keys, prefix)
        for key, value in values.items():
            path = prefix + key
            if known and key not in known:
                guess = did_you_mean(key, known)
                yield f"chart {self.name} {self.version} has no value {path} and would ignore it{guess}"
            elif path in self.wired.split():
                yield f"remove {path}: the rest of the platform relies on its value"
            elif isinstance(value, dict):
                yield from self.problems(value, f"{path}.")
            elif _children(self.wired, f"{path}."):
                yield f"make {path} a mapping: the rest of the platform relies on values in it"
            elif children := _children(self.keys, f"{path}."):
                yield f"make {path} a mapping, with any of {', '.join(sorted(children))}"


def _children(paths: str, prefix: str) -> set[str]:
    return {path.removeprefix(prefix).split(".")[0] for path in paths.split() if path.startswith(prefix)}


def merge(ours: Any, theirs: Any) -> Any:
    """Merges a user's Helm values or Karpenter spec over ours."""
    return deep_merge(ours, theirs, lists_by_name=True)


def resources(size: dict[str, str], theirs: Any) -> dict[str, Any]:
    """Requests and limits of that size. Fargate wants the two equal, so setting either one sets both."""
    for side in ("limits", "requests"):
        given = mapping(theirs, side)
        size = {name: given.get(name) or amount for name, amount in size.items()}
    return {"requests": size, "limits": size}


# An OCI address ends with its chart's name.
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
    wired="""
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
    wired="isClusterService k8sAppLabelOverride service.clusterIP service.name",
)
