"""Predicts whether Fargate selects a pod and whether it can run the pod. Never imports CDK."""

from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import Any

from eks_karpenter.settings.nested import dig, items, mapping

COMPUTE_TYPE = "eks.amazonaws.com/compute-type"
HOSTNAME = "kubernetes.io/hostname"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_FARGATE_NODE_LABELS = {
    COMPUTE_TYPE: "fargate",
    "kubernetes.io/os": "linux",
    "kubernetes.io/arch": "amd64",
    "beta.kubernetes.io/os": "linux",
    "beta.kubernetes.io/arch": "amd64",
}
# Every Fargate node has labels that start like these, but their values differ from node to node.
_VARYING_LABELS = (HOSTNAME, "topology.kubernetes.io/", "failure-domain.beta.kubernetes.io/")


def pod_of(manifest: dict[str, Any]) -> Any:
    """Returns a Pod itself, a workload's pod template, or an empty mapping for any other object."""
    match manifest["kind"]:
        case "Pod":
            return manifest
        case "CronJob":
            return dig(manifest, "spec", "jobTemplate", "spec", "template")
    return dig(manifest, "spec", "template")


def coredns_autoscaler(values: Any) -> dict[str, Any]:
    """Returns the `autoscaler` values of the CoreDNS chart, or {} if the chart deploys no autoscaler."""
    is_deployed = dig(values, "autoscaler", "enabled") and not dig(values, "hpa", "enabled")
    return mapping(values, "autoscaler") if is_deployed else {}


def host_features(spec: Any) -> Iterator[str]:
    """Yields the host features that a pod spec uses. Fargate supports none of them."""
    yield from (key for key in ("hostNetwork", "hostPID", "hostIPC") if dig(spec, key) is True)
    if any(dig(volume, "hostPath") for volume in items(spec, "volumes")):
        yield "hostPath"
    containers = items(spec, "containers") + items(spec, "initContainers")
    if any(dig(container, "securityContext", "privileged") for container in containers):
        yield "privileged"
    if any(dig(port, "hostPort") for container in containers for port in items(container, "ports")):
        yield "hostPort"


def selects(selector: dict[str, Any], namespace: str, labels: dict[str, Any]) -> bool:
    """Returns whether a Fargate profile's selector matches a pod with this namespace and these labels.

    `selector` is in CloudFormation's format, and may use the wildcards `*` and `?`.
    """

    def matches(text: Any, pattern: Any) -> bool:
        return fnmatchcase(str(text), str(pattern))

    return matches(namespace, selector["Namespace"]) and all(
        any(matches(key, wanted["Key"]) and matches(value, wanted["Value"]) for key, value in labels.items())
        for wanted in selector.get("Labels", [])
    )


def fits_fargate_node(spec: Any) -> bool:
    """Returns whether the pod's node selector and required node affinity allow a Fargate node."""
    selector = [
        {"key": key, "operator": "In", "values": [value]}
        for key, value in mapping(spec, "nodeSelector").items()
    ]
    alternatives = ([*selector, *items(term, "matchExpressions")] for term in _node_terms(spec))
    return any(all(map(_matches_fargate_node, expressions)) for expressions in alternatives)


def _node_terms(spec: Any) -> list[Any]:
    """Returns the terms of the pod's required node affinity, of which a node must match at least one.

    A pod without that affinity gets one empty term, which stands for any node.
    """
    return items(dig(spec, "affinity", "nodeAffinity", REQUIRED), "nodeSelectorTerms") or [{}]


def _matches_fargate_node(expression: Any) -> bool:
    key, operator = str(dig(expression, "key")), dig(expression, "operator")
    if key.startswith(_VARYING_LABELS):
        # Assume that the label's value can match, unless the pod asks for particular hostnames. Fargate
        # creates a new node for each pod, so its hostname cannot be known in advance.
        return operator != "DoesNotExist" and (key, operator) != (HOSTNAME, "In")
    if key not in _FARGATE_NODE_LABELS:
        return operator in ("NotIn", "DoesNotExist")
    if _FARGATE_NODE_LABELS[key] in items(expression, "values"):
        return operator in ("Exists", "In")
    return operator in ("Exists", "NotIn")
