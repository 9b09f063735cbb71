"""Helm values that change where the pods of CoreDNS and Karpenter can run."""

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
ON_EC2 = {"podAnnotations": {"eks.amazonaws.com/compute-type": "ec2"}}


def requiring(key, operator, *values):
    term = {"matchExpressions": [{"key": key, "operator": operator, "values": list(values)}]}
    return {"affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [term]}}}}


def container(**fields):
    return [{"name": "extra", "image": "none", **fields}]


def autoscaler(**values):
    return {"autoscaler": {"enabled": True, **values}}


PLUGINS = [{"name": name} for name in ("health", "ready", "kubernetes")]
# Each case is a Helm release, a user's values for it, and words of the expected error, or None for no error.
CASES = [
    ("coredns", {"nodeSelector": {"team": "a"}}, "fits no Fargate node"),
    ("coredns", {"nodeSelector": {"kubernetes.io/hostname": "a"}}, "fits no Fargate node"),
    ("coredns", requiring("topology.kubernetes.io/zone", "Exists"), None),
    ("coredns", {"podLabels": {"k8s-app": "dns"}}, "no profile selects its labels"),
    ("coredns", {"customLabels": {"k8s-app": "dns"}}, "no profile selects its labels"),
    ("coredns", {"podLabels": {"team": "a"}}, None),
    ("coredns", ON_EC2, "annotated eks.amazonaws.com/compute-type: ec2"),
    (
        "coredns",
        {"servers": [{"zones": [{"zone": "."}], "port": 53, "hostPort": 53, "plugins": PLUGINS}]},
        "hostPort",
    ),
    ("coredns", {"initContainers": container(securityContext={"privileged": True})}, "privileged"),
    ("coredns", autoscaler(), None),
    ("coredns", autoscaler(nodeSelector={"team": "a"}), "autoscaler with nowhere"),
    ("coredns", autoscaler(**ON_EC2) | {"hpa": {"enabled": True}}, None),
    ("karpenter", {"nodeSelector": {"kubernetes.io/arch": "arm64"}}, "fits no Fargate node"),
    ("karpenter", {"nodeSelector": {"kubernetes.io/os": None}, "affinity": None}, None),
    ("karpenter", requiring("karpenter.sh/nodepool", "Exists"), "fits no Fargate node"),
    ("karpenter", {"hostNetwork": True}, "hostNetwork"),
    ("karpenter", {"extraVolumes": [{"name": "a", "hostPath": {"path": "/"}}]}, "hostPath"),
    ("karpenter", {"extraVolumes": [{"name": "a", "emptyDir": {}}]}, None),
]
