"""Predicts the scheduling fields of CoreDNS's and Karpenter's pods from their Helm values."""

from typing import Any, NamedTuple

from eks_karpenter.cluster.fargate_pods import coredns_autoscaler
from eks_karpenter.settings.charts import COREDNS, KARPENTER
from eks_karpenter.settings.nested import dig, items, mapping


class Pod(NamedTuple):
    labels: dict[str, Any]
    """Only the user's labels and the labels that the platform's Fargate profiles match on."""
    annotations: dict[str, Any]
    spec: dict[str, Any]


def pods_of(release: str, values: Any) -> dict[str, Pod]:
    """Returns the release's pods by display name. Any release but CoreDNS or Karpenter gives {}."""
    if release == KARPENTER.name:
        return {"Karpenter": _pod(values, {}, items(dig(values, "controller"), "sidecarContainer"))}
    if release != COREDNS.name:
        return {}
    app = values["k8sAppLabelOverride"]
    custom = mapping(values, "customLabels")
    server = {"securityContext": dig(values, "securityContext"), "ports": items(values, "servers")}
    pods = {"CoreDNS": _pod(values, {"k8s-app": app} | custom, [server, *items(values, "extraContainers")])}
    if autoscaler := coredns_autoscaler(values):
        pods["CoreDNS's autoscaler"] = _pod(autoscaler, {"k8s-app": f"{app}-autoscaler"} | custom, [])
    return pods


def _pod(values: Any, labels: dict[str, Any], containers: list[Any]) -> Pod:
    spec = {key: dig(values, key) for key in ("affinity", "nodeSelector", "initContainers")} | {
        "hostNetwork": bool(dig(values, "hostNetwork")),
        "containers": containers,
        "volumes": items(values, "extraVolumes"),
    }
    return Pod(labels | mapping(values, "podLabels"), mapping(values, "podAnnotations"), spec)
