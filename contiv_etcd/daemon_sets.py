"""The DaemonSets of the members and the proxies."""

from typing import Any

from contiv_etcd.names import MEMBER, NAMESPACE, Names
from contiv_etcd.proxy.config import ProxyConfig
from contiv_etcd.settings import ContivSettings
from etcd_agent.runtime.config import AgentConfig, variable
from etcd_agent.runtime.names import HEALTH_COMMAND, READY_COMMAND

Manifest = dict[str, Any]

# In memory, so that the proxies' key is never on a node's disk.
PROXY_VOLUME = {"name": "proxy", "emptyDir": {"medium": "Memory", "sizeLimit": "1Mi"}}


def members(settings: ContivSettings, *, image: str, config: AgentConfig, proxy: Manifest) -> Manifest:
    """etcd under its agent, and beside it the proxy, which also serves a node that only stands by."""
    name = Names(settings.kubernetes_name).members
    folders = {"data": settings.data_dir, "conf": settings.conf_dir}
    agent = _container("etcd", image, config.environment())
    agent["env"] += [
        {"name": variable(field), "valueFrom": {"fieldRef": {"fieldPath": path}}}
        for field, path in (("node_name", "spec.nodeName"), ("node_address", "status.hostIP"))
    ]
    healthy = {"exec": {"command": list(HEALTH_COMMAND)}, "timeoutSeconds": 10}
    agent |= {
        "volumeMounts": [{"name": volume, "mountPath": path} for volume, path in folders.items()],
        # No limits: the node is the member's own, and a throttled or killed etcd costs an election.
        "resources": {"requests": {"cpu": "250m", "memory": "512Mi"}},
        "startupProbe": healthy | {"periodSeconds": 5, "failureThreshold": 360},
        "livenessProbe": healthy | {"periodSeconds": 20, "failureThreshold": 6},
        "readinessProbe": {
            "exec": {"command": list(READY_COMMAND)},
            "timeoutSeconds": 10,
            "periodSeconds": 5,
        },
    }
    # With type Directory a pod waits until the user data has made the folders. Otherwise the kubelet
    # would create them, owned by root.
    volumes = [
        {"name": volume, "hostPath": {"path": path, "type": "Directory"}} for volume, path in folders.items()
    ]
    return _daemon_set(
        name,
        settings,
        nodes={"key": name, "operator": "In", "values": [MEMBER]},
        architecture="amd64",
        max_unavailable=1,
        pod={"serviceAccountName": name, "containers": [agent, proxy], "volumes": [*volumes, PROXY_VOLUME]},
    )


def proxies(settings: ContivSettings, *, proxy: Manifest, architecture: str) -> Manifest:
    """One DaemonSet for each architecture, because an image asset has only one."""
    names = Names(settings.kubernetes_name)
    return _daemon_set(
        names.proxies if architecture == "amd64" else f"{names.proxies}-{architecture}",
        settings,
        nodes={"key": names.members, "operator": "NotIn", "values": [MEMBER]},
        architecture=architecture,
        max_unavailable="10%",
        pod={"serviceAccountName": names.proxies, "containers": [proxy], "volumes": [PROXY_VOLUME]},
    )


def proxy_container(image: str, config: ProxyConfig) -> Manifest:
    loopback = {"host": "127.0.0.1", "port": config.port}
    return _container("proxy", image, config.environment()) | {
        "volumeMounts": [{"name": PROXY_VOLUME["name"], "mountPath": config.state_dir}],
        "resources": {"requests": {"cpu": "25m", "memory": "96Mi"}, "limits": {"memory": "384Mi"}},
        # It listens once it has a certificate, and answers once a member does.
        "startupProbe": {"tcpSocket": loopback, "periodSeconds": 2, "failureThreshold": 900},
        "livenessProbe": {"tcpSocket": loopback, "periodSeconds": 20, "timeoutSeconds": 5},
        "readinessProbe": {
            "httpGet": loopback | {"path": "/version"},
            "periodSeconds": 5,
            "timeoutSeconds": 5,
        },
    }


def _container(name: str, image: str, environment: dict[str, str]) -> Manifest:
    # On the host network, boto3 could otherwise fall back to the node's role.
    environment = environment | {"AWS_EC2_METADATA_DISABLED": "true"}
    return {
        "name": name,
        "image": image,
        "env": [{"name": key, "value": value} for key, value in environment.items()],
        "securityContext": {
            "allowPrivilegeEscalation": False,
            "capabilities": {"drop": ["ALL"]},
            "readOnlyRootFilesystem": True,
        },
    }


def _daemon_set(
    name: str,
    settings: ContivSettings,
    *,
    nodes: Manifest,
    architecture: str,
    max_unavailable: int | str,
    pod: Manifest,
) -> Manifest:
    labels = {"name": name}
    expressions = [
        nodes,
        {"key": "eks.amazonaws.com/compute-type", "operator": "NotIn", "values": ["fargate"]},
    ]
    required = {"nodeSelectorTerms": [{"matchExpressions": expressions}]}
    shared = {
        "hostNetwork": True,
        "dnsPolicy": "Default",
        "priorityClassName": "system-node-critical",
        "tolerations": [{"operator": "Exists"}],
        "nodeSelector": {"kubernetes.io/os": "linux", "kubernetes.io/arch": architecture},
        "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": required}},
        "securityContext": {
            "runAsNonRoot": True,
            "runAsUser": settings.uid,
            "runAsGroup": settings.gid,
            "fsGroup": settings.gid,
            "seccompProfile": {"type": "RuntimeDefault"},
        },
    }
    return {
        "apiVersion": "apps/v1",
        "kind": "DaemonSet",
        "metadata": {"name": name, "namespace": NAMESPACE, "labels": labels},
        "spec": {
            "selector": {"matchLabels": labels},
            "updateStrategy": {"type": "RollingUpdate", "rollingUpdate": {"maxUnavailable": max_unavailable}},
            # Long enough for every proxy to see a restarted member before the next one stops.
            "minReadySeconds": 5,
            "template": {"metadata": {"labels": labels}, "spec": shared | pod},
        },
    }
