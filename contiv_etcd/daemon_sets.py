"""The DaemonSets of the members and the proxies."""

from typing import Any

from contiv_etcd.names import MEMBER, NAMESPACE, Names
from contiv_etcd.proxy.config import ProxyConfig
from contiv_etcd.settings import ContivSettings
from etcd_agent.runtime.config import AgentConfig, variable
from etcd_agent.runtime.names import HEALTH_COMMAND, READY_COMMAND

Manifest = dict[str, Any]

# The volume is in memory, so that the proxy's private key is never written to a node's disk.
PROXY_VOLUME = {"name": "proxy", "emptyDir": {"medium": "Memory", "sizeLimit": "1Mi"}}


def members(settings: ContivSettings, *, image: str, config: AgentConfig, proxy: Manifest) -> Manifest:
    """Returns the members' DaemonSet, whose pods run etcd under its agent, and a proxy.

    The proxy serves its node even while the agent there is on standby and runs no etcd.
    """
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
        # The container has no limits, because the node is dedicated to the member, and throttling or killing
        # etcd can cause a leader election.
        "resources": {"requests": {"cpu": "250m", "memory": "512Mi"}},
        "startupProbe": healthy | {"periodSeconds": 5, "failureThreshold": 360},
        "livenessProbe": healthy | {"periodSeconds": 20, "failureThreshold": 6},
        "readinessProbe": {
            "exec": {"command": list(READY_COMMAND)},
            "timeoutSeconds": 10,
            "periodSeconds": 5,
        },
    }
    # With the type Directory, a pod waits until the node's user data has created the folders. Otherwise the
    # kubelet would create them, owned by root.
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
    """Returns the DaemonSet that runs the proxy on the non-member nodes of one CPU architecture.

    Each architecture needs its own DaemonSet, because a CDK image asset is built for only one.
    """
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
        # The TCP probes pass once the proxy has a certificate, because only then does it open its port. The
        # readiness probe passes only while the proxy can reach a member.
        "startupProbe": {"tcpSocket": loopback, "periodSeconds": 2, "failureThreshold": 900},
        "livenessProbe": {"tcpSocket": loopback, "periodSeconds": 20, "timeoutSeconds": 5},
        "readinessProbe": {
            "httpGet": loopback | {"path": "/version"},
            "periodSeconds": 5,
            "timeoutSeconds": 5,
        },
    }


def _container(name: str, image: str, environment: dict[str, str]) -> Manifest:
    # Disable the instance metadata service for boto3. The pod is on the host network, so boto3 could
    # otherwise fall back to the node's IAM role.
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
            # This pause in a rollout lets every proxy see a restarted member as healthy before the next
            # member stops.
            "minReadySeconds": 5,
            "template": {"metadata": {"labels": labels}, "spec": shared | pod},
        },
    }
