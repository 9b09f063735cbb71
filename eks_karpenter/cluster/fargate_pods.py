"""What Fargate makes of a pod. Never imports CDK."""

from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import Any

from eks_karpenter.settings.nested import dig, items, mapping

COMPUTE_TYPE = "eks.amazonaws.com/compute-type"
HOSTNAME = "kubernetes.io/hostname"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_FARGATE_NODE = {
    COMPUTE_TYPE: "fargate",
    "kubernetes.io/os": "linux",
    "kubernetes.io/arch": "amd64",
    "beta.kubernetes.io/os": "linux",
    "beta.kubernetes.io/arch": "amd64",
}
_VARYING_LABELS = (HOSTNAME, "topology.kubernetes.io/", "failure-domain.beta.kubernetes.io/")


def pod_of(manifest: dict[str, Any]) -> Any:
    match manifest["kind"]:
        case "Pod":
            return manifest
        case "CronJob":
            return dig(manifest, "spec", "jobTemplate", "spec", "template")
    return dig(manifest, "spec", "template")


def coredns_autoscaler(values: Any) -> dict[str, Any]:
    """The values of the CoreDNS chart's autoscaler. They are empty if the chart does not deploy it."""
    is_deployed = dig(values, "autoscaler", "enabled") and not dig(values, "hpa", "enabled")
    return mapping(values, "autoscaler") if is_deployed else {}


def host_features(spec: Any) -> Iterator[str]:
    """What the pod asks of a host, none of which Fargate offers."""
    yield from (key for key in ("hostNetwork", "hostPID", "hostIPC") if dig(spec, key) is True)
    if any(dig(volume, "hostPath") for volume in items(spec, "volumes")):
        yield "hostPath"
    containers = items(spec, "containers") + items(spec, "initContainers")
    if any(dig(container, "securityContext", "privileged") for container in containers):
        yield "privileged"
    if any(dig(port, "hostPort") for container in containers for port in items(container, "ports")):
        yield "hostPort"


def selects(selector: dict[str, Any], namespace: str, labels: dict[str, Any]) -> bool:
    """Whether a profile's selector, as CloudFormation spells it, takes a pod. `*` and `?` are wildcards."""

    def matches(text: Any, pattern: Any) -> bool:
        return fnmatchcase(str(text), str(pattern))

    return matches(namespace, selector["Namespace"]) and all(
        any(matches(key, wanted["Key"]) and matches(value, wanted["Value"]) for key, value in labels.items())
        for wanted in selector.get("Labels", [])
    )


def fits_fargate_node(spec: Any) -> bool:
    """Whether the pod's node selector and required affinity allow a Fargate node."""
    selector = [
        {"key": key, "operator": "In", "values": [value]}
        for key, value in mapping(spec, "nodeSelector").items()
    ]
    return any(all(map(_holds, [*selector, *items(term, "matchExpressions")])) for term in _node_terms(spec))


def _node_terms(spec: Any) -> list[Any]:
    """The terms of the pod's required node affinity, one of which must hold."""
    return items(dig(spec, "affinity", "nodeAffinity", REQUIRED), "nodeSelectorTerms") or [{}]


def _holds(expression: Any) -> bool:
    key, operator = str(dig(expression, "key")), dig(expression, "operator")
    if key.startswith(_VARYING_LABELS):
        # Fargate makes a new node for each pod, so nobody can name one beforehand.
        return operator != "DoesNotExist" and (key, operator) != (HOSTNAME, "In")
    if key not in _FARGATE_NODE:
        return operator in ("NotIn", "DoesNotExist")
    listed = _FARGATE_NODE[key] in items(expression, "values")
    return operator in ("Exists", "In" if listed else "NotIn")
