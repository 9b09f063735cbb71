"""A Deployment that does nothing but ask for CPUs. Scale it up to watch Karpenter launch nodes."""

_LABELS = {"app": "inflate"}
_PAUSE = {
    "name": "inflate",
    "image": "public.ecr.aws/eks-distro/kubernetes/pause:3.7",
    "resources": {"requests": {"cpu": "1"}},
    "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
}
INFLATE = {
    "apiVersion": "apps/v1",
    "kind": "Deployment",
    "metadata": {"name": "inflate", "namespace": "default"},
    "spec": {
        "replicas": 0,
        "selector": {"matchLabels": _LABELS},
        "template": {
            "metadata": {"labels": _LABELS},
            "spec": {"terminationGracePeriodSeconds": 0, "containers": [_PAUSE]},
        },
    },
}
