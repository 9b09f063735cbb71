"""A stand-in for Fargate and for each instance's kubelet.

It registers nodes and reports their pods as running, but starts no container.
"""

import base64
import contextlib
import json
import threading
import time
import traceback

from eks_karpenter.cluster.fargate_pods import selects
from tests.kubernetes.karpenter.ec2 import now
from tests.kubernetes.karpenter.instance_types import INSTANCE_TYPES
from tests.kubernetes.karpenter.user_data import boot_settings

FARGATE = "fargate"
"""The name of the one node that hosts every Fargate pod. Each other node is named after its instance id."""
HEARTBEAT_SECONDS = 15


@contextlib.contextmanager
def kubelets(plane, cloud, failures):
    """Runs the stand-in in a thread until the block ends.

    If a step raises, for example because an instance could not join the cluster, the traceback is added to
    `failures`.
    """
    stopped, nodes = threading.Event(), _Nodes(plane, cloud)

    def loop():
        while not stopped.wait(0.5):
            try:
                nodes.step()
            except Exception:
                failures.append(traceback.format_exc())

    thread = threading.Thread(target=loop)
    thread.start()
    try:
        yield
    finally:
        stopped.set()
        thread.join()


class _Nodes:
    def __init__(self, plane, cloud):
        self._plane, self._cloud, self._account = plane, cloud, cloud.account
        self._heartbeats = {}
        """The monotonic time of each live node's last heartbeat, by node name."""
        taint = {"key": "eks.amazonaws.com/compute-type", "value": "fargate", "effect": "NoSchedule"}
        self._register(FARGATE, {taint["key"]: taint["value"]}, {"taints": [taint]}, {})

    def step(self):
        """Boots and terminates instances, sends the heartbeats that are due, and updates the pods."""
        for instance in self._cloud.instances().values():
            with self._cloud.lock:
                was = instance.state
                instance.state = {"pending": "running", "shutting-down": "terminated"}.get(was, was)
            if was == "pending":
                self._join(instance)
            elif was == "shutting-down":
                self._heartbeats.pop(instance.id, None)
        for name, last in self._heartbeats.items():
            if time.monotonic() - last > HEARTBEAT_SECONDS:
                self._report(name)
        for pod in self._plane.request("GET", "/api/v1/pods")["items"]:
            self._tend(pod)

    def _join(self, instance):
        """Registers an instance as a node, after asserting that a real instance could join the cluster."""
        boot, cluster = boot_settings(instance), self._account.cluster
        ca = base64.b64encode(self._plane.ca_file.read_bytes()).decode()
        assert (boot.cluster, boot.endpoint, boot.ca) == (cluster["Name"], self._plane.url, ca)
        assert cluster["ClusterSecurityGroupId"] in instance.groups, "the node cannot reach the API server"
        entries = self._account.all("EKS::AccessEntry").values()
        admitted = [entry["PrincipalArn"] for entry in entries if entry.get("Type") == "EC2_LINUX"]
        assert self._account.role_in(instance.profile) in admitted, "the node's role has no access entry"

        kind, zone = INSTANCE_TYPES[instance.kind], instance.subnet["AvailabilityZone"]
        assert boot.max_pods <= self._most_pods(kind), f"{instance.kind} lacks addresses for its pods"
        labels = boot.labels | {
            "kubernetes.io/hostname": instance.id,
            "kubernetes.io/os": "linux",
            "kubernetes.io/arch": kind.architecture.replace("x86_64", "amd64"),
        }
        capacity = {"cpu": str(kind.cpus), "memory": f"{kind.gib * 950}Mi", "pods": str(boot.max_pods)}
        allocatable = capacity | {"cpu": f"{kind.cpus * 1000 - 70}m", "memory": f"{kind.gib * 750}Mi"}
        spec = {"providerID": f"aws:///{zone}/{instance.id}", "taints": boot.taints}
        self._register(instance.id, labels, spec, {"capacity": capacity, "allocatable": allocatable})

    def _most_pods(self, kind):
        """Returns the most pods that the VPC CNI can support on this instance type.

        Each network interface keeps one address for itself. With prefix delegation, each other slot holds 16
        addresses. Two more pods need no address, because they use the host's network.
        """
        (cni,) = (each for each in self._account.all("EKS::Addon").values() if each["AddonName"] == "vpc-cni")
        env = json.loads(cni.get("ConfigurationValues", "{}")).get("env", {})
        per_slot = 16 if env.get("ENABLE_PREFIX_DELEGATION") == "true" else 1
        return kind.interfaces * (kind.addresses - 1) * per_slot + 2

    def _register(self, name, labels, spec, status):
        node = {"metadata": {"name": name, "labels": labels}, "spec": spec, "status": status}
        self._plane.request("POST", "/api/v1/nodes", node)
        self._report(name)

    def _report(self, name):
        ready = {"type": "Ready", "status": "True", "lastHeartbeatTime": now()}
        self._write("PATCH", f"/api/v1/nodes/{name}/status", {"status": {"conditions": [ready]}})
        self._heartbeats[name] = time.monotonic()

    def _tend(self, pod):
        """Takes a pod's next step: binds it to Fargate, finishes its deletion, or marks it as running."""
        metadata, node = pod["metadata"], pod["spec"].get("nodeName")
        path = f"/api/v1/namespaces/{metadata['namespace']}/pods/{metadata['name']}"
        if not node and self._is_for_fargate(metadata):
            binding = {"metadata": {"name": metadata["name"]}, "target": {"name": FARGATE}}
            self._write("POST", f"{path}/binding", binding)
        elif node in self._heartbeats and "deletionTimestamp" in metadata:
            self._write("DELETE", f"{path}?gracePeriodSeconds=0")
        elif node in self._heartbeats and pod["status"]["phase"] == "Pending":
            status = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
            self._write("PATCH", f"{path}/status", {"status": status})

    def _is_for_fargate(self, metadata):
        return any(
            selects(selector, metadata["namespace"], metadata.get("labels", {}))
            for profile in self._account.all("EKS::FargateProfile").values()
            for selector in profile["Selectors"]
        )

    def _write(self, method, path, body=None):
        """Sends a request, and ignores the error if the object was deleted or changed since it was read."""
        self._plane.request(method, path, body, tolerate=(404, 409))
