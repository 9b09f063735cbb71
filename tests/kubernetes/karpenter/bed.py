"""A test bed in which Karpenter's real controller runs against stand-ins for AWS and the kubelets."""

import contextlib
import subprocess

from eks_karpenter.settings.charts import COREDNS, KARPENTER, KARPENTER_CRDS
from tests.kubernetes.control_plane import control_plane
from tests.kubernetes.deployer import Deployer
from tests.kubernetes.handler import handler
from tests.kubernetes.karpenter.account import Account
from tests.kubernetes.karpenter.cloud import Cloud
from tests.kubernetes.karpenter.controller import Controller
from tests.kubernetes.karpenter.kubelets import kubelets
from tests.kubernetes.karpenter.wire import serve
from tests.support import namespaces
from tests.support.synth import synthesize
from tests.support.waiting import until
from tests.templates.eks.reading import named, outlive

CHARTS = (COREDNS, KARPENTER_CRDS, KARPENTER)


def templates(settings):
    """Returns the templates that these settings produce, with the etcd and contiv stacks turned off."""
    return synthesize({"etcd": {"enabled": False}, "contiv": {"enabled": False}} | settings).templates


class Releases:
    """Installs charts with the stack's Helm handler, and runs the controller while its chart is installed."""

    def __init__(self, function, controller):
        self._function, self._controller = function, controller

    def install(self, chart):
        self._function.install(chart)
        if chart["Release"] == KARPENTER.name:
            self._controller.restart()

    def uninstall(self, chart):
        if chart["Release"] == KARPENTER.name:
            self._controller.stop()
        self._function.uninstall(chart)


class Bed:
    def __init__(self, plane, cloud, controller, function, failures):
        self.plane, self.cloud, self.controller, self._failures = plane, cloud, controller, failures
        self.account = cloud.account
        self._stack = Deployer(plane, lookup=self.account.lookup, helm=Releases(function, controller))
        self._templates = None

    def deploy(self, stacks):
        """Creates or updates the AWS resources, charts and manifests.

        `stacks` is a result of `templates()`.
        """
        self._templates = stacks
        self.account.hold(stacks.values())
        self._stack.deploy(stacks["eks"])

    def destroy(self):
        """Deletes the EKS stack in the worst order that CloudFormation could choose.

        Every AWS resource of the stack disappears at once, unless all the EC2NodeClasses depend on it. The
        manifests and charts are deleted afterwards.
        """
        eks = self._templates["eks"]
        kept = set.intersection(*(outlive(eks, name) for name in named(eks, "EC2NodeClass")))
        remains = {"Resources": {name: eks["Resources"][name] for name in kept}}
        self.account.hold([self._templates["network"], remains])
        self._stack.destroy()

    def check(self):
        """Fails if the controller has exited, or if a stand-in has raised an unexpected exception."""
        self.controller.check()
        assert not self._failures, self._failures[0]

    def until(self, condition, what):
        """Waits for `condition`.

        Fails at once if the controller dies, a stand-in fails or IAM denies a call.
        """

        def checked():
            self.check()
            assert not self.account.denied
            return condition()

        return until(
            checked, lambda: f"{what() if callable(what) else what}. {self.controller.last_errors()}", 180
        )

    def items(self, path):
        return self.plane.request("GET", path)["items"]

    def claims(self):
        """Returns the NodeClaims that have an instance, by instance id."""
        return {
            claim["status"]["providerID"].rpartition("/")[2]: claim
            for claim in self.items("/apis/karpenter.sh/v1/nodeclaims")
            if "providerID" in claim.get("status", {})
        }

    def hosts(self):
        """Maps each `app` label in the default namespace to the instances of its running pods."""
        pods, instances, found = self.items("/api/v1/namespaces/default/pods"), self.cloud.instances(), {}
        for pod in pods:
            running = pod["status"]["phase"] == "Running" and "deletionTimestamp" not in pod["metadata"]
            if running and (instance := instances.get(pod["spec"]["nodeName"])):
                found.setdefault(pod["metadata"]["labels"]["app"], []).append(instance)
        return found

    def run(self, *deployments):
        """Creates Deployments from `workload()`, waits for their pods, and returns each instance by name."""
        self.plane.kubectl("create", objects=deployments)
        names = {each["metadata"]["name"] for each in deployments}
        self.until(lambda: names <= self.hosts().keys(), lambda: f"nodes for {names - self.hosts().keys()}")
        return {name: instance for name, (instance, *_) in self.hosts().items() if name in names}

    def until_gone(self, instances):
        """Waits until these instances are terminated, and have neither a Node nor a NodeClaim."""

        def remaining():
            nodes = {node["metadata"]["name"] for node in self.items("/api/v1/nodes")}
            known = nodes | self.claims().keys() | self.cloud.instances().keys()
            return [(each.tags["karpenter.sh/nodepool"], each.id) for each in instances if each.id in known]

        self.until(lambda: not remaining(), lambda: f"the end of {remaining()}")

    def clear(self):
        """Deletes the Deployments from `workload()`, and scales `inflate` to zero."""
        self.plane.kubectl("delete", "deployments", "--selector=drill")
        self.plane.succeeds("scale", "deployment/inflate", "--replicas=0")


def workload(name, pool, *, on=None, prefers=None, tolerates=(), annotations=None):
    """Returns a Deployment of one pod in `pool`. The pod's host port forces it onto a node of its own.

    `on` holds the node labels that the pod requires, and `prefers` the labels that it only prefers.
    `tolerates` lists the keys of taints.
    """
    labels = {"app": name, "drill": ""}
    pod = {
        "nodeSelector": {"karpenter.sh/nodepool": pool, **(on or {})},
        "tolerations": [{"key": key, "operator": "Exists"} for key in tolerates],
        "containers": [{"name": "app", "image": "app", "ports": [{"containerPort": 80, "hostPort": 80}]}],
    }
    if prefers:
        wanted = [{"key": key, "operator": "In", "values": [value]} for key, value in prefers.items()]
        terms = [{"weight": 1, "preference": {"matchExpressions": wanted}}]
        pod["affinity"] = {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": terms}}
    return {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": name, "labels": labels},
        "spec": {
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels, "annotations": annotations or {}}, "spec": pod},
        },
    }


@contextlib.contextmanager
def karpenter_bed(program, charts, folder):
    """Starts the control plane and the stand-ins, and yields a `Bed` with nothing deployed yet.

    The calling thread and everything that it starts run in a network namespace that has only loopback,
    because the controller listens on every address.
    """
    failures = []
    with contextlib.ExitStack() as stack:
        enter = stack.enter_context
        enter(namespaces.entered(enter(namespaces.create())))
        subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
        plane = enter(control_plane(folder, controllers=True))
        function = enter(handler(plane, folder / "handler", [charts / chart.name for chart in CHARTS]))
        cloud = Cloud(Account(plane.url))
        controller = Controller(program, plane, enter(serve(cloud.answer, failures)), folder)
        enter(kubelets(plane, cloud, failures))
        stack.callback(controller.stop)
        yield Bed(plane, cloud, controller, function, failures)
