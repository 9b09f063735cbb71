"""The admission policy that stands in for OpenShift's SecurityContextConstraints."""

import json
from typing import Any

from contiv_etcd.names import NAMESPACE, Names
from contiv_etcd.settings import ContivSettings

API_VERSION = "admissionregistration.k8s.io/v1"
REQUIRED_DROPS = ["KILL", "MKNOD", "SETUID", "SETGID"]

VARIABLES = {
    "containers": "object.spec.containers + object.spec.?initContainers.orValue([])"
    " + object.spec.?ephemeralContainers.orValue([])",
    "volumes": "object.spec.?volumes.orValue([])",
}


def rules(settings: ContivSettings) -> dict[str, str]:
    """Returns the policy's rules, each as a denial message and the CEL expression that a pod must satisfy."""
    uid, gid = settings.uid, settings.gid
    members = Names(settings.kubernetes_name).members
    drops = "c.?securityContext.?capabilities.?drop.orValue([])"
    return {
        "hostIPC is not allowed": "!object.spec.?hostIPC.orValue(false)",
        "hostPID is not allowed": "!object.spec.?hostPID.orValue(false)",
        "privileged containers are not allowed": _all_containers(
            "!c.?securityContext.?privileged.orValue(false)"
        ),
        "host ports are not allowed: on the host network, declare no ports": _all_containers(
            "c.?ports.orValue([]).all(p, p.?hostPort.orValue(0) == 0)"
        ),
        "capabilities may not be added": _all_containers(
            "size(c.?securityContext.?capabilities.?add.orValue([])) == 0"
        ),
        f"containers must drop ALL, or each of {', '.join(REQUIRED_DROPS)}": _all_containers(
            f"'ALL' in {drops} || {json.dumps(REQUIRED_DROPS)}.all(name, name in {drops})"
        ),
        "readOnlyRootFilesystem must be true": _all_containers(
            "c.?securityContext.?readOnlyRootFilesystem.orValue(false)"
        ),
        f"runAsUser must be {uid}": _all_containers(f"{_effective('runAsUser')} == {uid}"),
        f"runAsGroup must be {gid}": _all_containers(f"{_effective('runAsGroup')} == {gid}"),
        f"fsGroup must be {gid}": f"object.spec.?securityContext.?fsGroup.orValue(0) == {gid}",
        f"supplementalGroups may hold only {gid}": (
            f"object.spec.?securityContext.?supplementalGroups.orValue([]).all(group, group == {gid})"
        ),
        "seLinuxOptions may not be set": "!object.spec.?securityContext.?seLinuxOptions.hasValue() && "
        + _all_containers("!c.?securityContext.?seLinuxOptions.hasValue()"),
        "volumes must be emptyDir, hostPath, secret or projected": (
            "variables.volumes.all(v, "
            "has(v.emptyDir) || has(v.hostPath) || has(v.secret) || has(v.projected))"
        ),
        f"host paths are limited to {settings.data_dir} and {settings.conf_dir}": (
            "variables.volumes.all(v, !has(v.hostPath) || "
            f"v.hostPath.path in {json.dumps([settings.data_dir, settings.conf_dir])})"
        ),
        f"only the service account {members} may mount host paths": (
            f"object.spec.serviceAccountName == {json.dumps(members)}"
            " || variables.volumes.all(v, !has(v.hostPath))"
        ),
    }


def admission_policy(settings: ContivSettings) -> list[dict[str, Any]]:
    names = Names(settings.kubernetes_name)
    accounts = json.dumps([names.members, names.proxies])
    pods = {
        "apiGroups": [""],
        "apiVersions": ["v1"],
        "operations": ["CREATE", "UPDATE"],
        "resources": ["pods", "pods/ephemeralcontainers"],
    }
    policy = {
        "failurePolicy": "Fail",
        "matchConstraints": {
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": NAMESPACE}},
            "resourceRules": [pods],
        },
        "matchConditions": [
            {"name": "accounts", "expression": f"object.spec.?serviceAccountName.orValue('') in {accounts}"}
        ],
        "variables": [{"name": name, "expression": expression} for name, expression in VARIABLES.items()],
        "validations": [
            {"message": message, "expression": expression} for message, expression in rules(settings).items()
        ],
    }
    binding = {"policyName": names.members, "validationActions": ["Deny"]}
    return [
        {"apiVersion": API_VERSION, "kind": kind, "metadata": {"name": names.members}, "spec": spec}
        for kind, spec in (
            ("ValidatingAdmissionPolicy", policy),
            ("ValidatingAdmissionPolicyBinding", binding),
        )
    ]


def _all_containers(condition: str) -> str:
    return f"variables.containers.all(c, {condition})"


def _effective(field: str) -> str:
    """Returns a CEL expression for a securityContext field: the container's value, or else the pod's."""
    return f"c.?securityContext.?{field}.or(object.spec.?securityContext.?{field}).orValue(0)"
