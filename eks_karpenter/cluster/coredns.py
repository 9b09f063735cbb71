"""The Helm values for the CoreDNS chart, and the Fargate profile for its autoscaler."""

from typing import Any

from eks_karpenter.cluster.fargate_pods import coredns_autoscaler, fits_fargate_node
from eks_karpenter.settings import EksSettings, FargateSelector
from eks_karpenter.settings.charts import COREDNS, merge, resources
from eks_karpenter.settings.model import MAX_FARGATE_PROFILES

SERVICE = "kube-dns"
POD_LABELS = {"k8s-app": SERVICE}


def coredns_values(settings: EksSettings) -> dict[str, Any]:
    # Fargate adds 256 MiB to a pod's request. The total fits Fargate's smallest pod: 0.25 vCPU, 512 MiB.
    size = {"cpu": "250m", "memory": "256Mi"}
    defaults = {
        # The chart's default image is on Docker Hub, which limits pulls by IP address, and all pods share the
        # NAT gateway's address.
        "image": {"repository": "registry.k8s.io/coredns/coredns", "tag": "v1.13.1"},
        "replicaCount": 2,
        "podDisruptionBudget": {"maxUnavailable": 1},
        "priorityClassName": "system-cluster-critical",
        "resources": resources(size, settings.coredns_values.get("resources")),
        "serviceAccount": {"create": True},
        "podAnnotations": {"eks.amazonaws.com/compute-type": "fargate"},
        "k8sAppLabelOverride": SERVICE,
        # EKS nodes and Fargate pods send their queries to the tenth address of the service range.
        "service": {"name": SERVICE, "clusterIP": str(settings.service_cidr[10])},
    }
    values: dict[str, Any] = merge(defaults, settings.coredns_values)
    return values


def autoscaler_profile(settings: EksSettings) -> dict[str, list[FargateSelector]]:
    """Returns a Fargate profile for CoreDNS's autoscaler, unless it needs none or EKS allows no more.

    The autoscaler needs Fargate because Helm waits for its pod before Karpenter is installed. It cannot
    share CoreDNS's profile: adding a selector replaces a profile, and CloudFormation cannot replace one that
    has a fixed name.
    """
    pod = coredns_autoscaler(settings.coredns_values)
    if not pod or not fits_fargate_node(pod) or len(settings.fargate_profiles) == MAX_FARGATE_PROFILES:
        return {}
    selector = FargateSelector(namespace=COREDNS.namespace, labels={"k8s-app": f"{SERVICE}-autoscaler"})
    return {"coredns-autoscaler": [selector]}
