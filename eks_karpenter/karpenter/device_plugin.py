"""NVIDIA's device plugin. Without it a node offers no `nvidia.com/gpu`, and no pod gets a GPU."""

from typing import Any

from eks_karpenter.settings.pools.requirements import GPU_MANUFACTURER

IMAGE = "nvcr.io/nvidia/k8s-device-plugin:v0.20.0"
# The `karpenter-` prefix avoids a clash with a plugin installed from NVIDIA's own chart or manifest.
NAME = "karpenter-nvidia-device-plugin"
_SOCKETS = "/var/lib/kubelet/device-plugins"


def device_plugin(pool_names: list[str]) -> dict[str, Any]:
    """Returns a DaemonSet that runs the plugin on those nodes of the named pools that have an NVIDIA GPU."""
    labels = {"app.kubernetes.io/name": NAME}
    nodes = [
        {"key": "karpenter.sh/nodepool", "operator": "In", "values": sorted(pool_names)},
        {"key": GPU_MANUFACTURER, "operator": "In", "values": ["nvidia"]},
    ]
    required = {"nodeSelectorTerms": [{"matchExpressions": nodes}]}
    container = {
        "name": "device-plugin",
        "image": IMAGE,
        "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
        "volumeMounts": [{"name": "sockets", "mountPath": _SOCKETS}],
    }
    pod = {
        "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": required}},
        "tolerations": [{"operator": "Exists"}],
        "priorityClassName": "system-node-critical",
        "automountServiceAccountToken": False,
        "containers": [container],
        "volumes": [{"name": "sockets", "hostPath": {"path": _SOCKETS, "type": "Directory"}}],
    }
    return {
        "apiVersion": "apps/v1",
        "kind": "DaemonSet",
        "metadata": {"name": NAME, "namespace": "kube-system"},
        "spec": {
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": pod},
        },
    }
