"""A test bed that runs the synthesized contiv stack on real kubelets.

The bed does the work of CloudFormation and of the EKS managed node group.
"""

import contextlib
import itertools
import re
import shutil
import time
from urllib.parse import urlsplit

from tests.kubernetes.contiv import images
from tests.kubernetes.contiv.client import Client, Writer
from tests.kubernetes.contiv.cloud import Cloud
from tests.kubernetes.contiv.go_client import WATCHES, GoClient
from tests.kubernetes.contiv.network import HUB, private_network
from tests.kubernetes.contiv.node import Node, script_of
from tests.kubernetes.control_plane import control_plane
from tests.kubernetes.deployer import Deployer
from tests.support.aws import emulator
from tests.support.synth import only, synthesize
from tests.support.waiting import until

PORT = 22379
ZONE = "topology.kubernetes.io/zone"
# How long `Bed.wait` waits, in seconds.
PATIENCE = 300
# Matches the agent's log lines that a failure report leaves out.
NOISE = '"event": "(metrics|etcd)"'


def is_ready(item):
    conditions = item["status"].get("conditions", [])
    return any(each["type"] == "Ready" and each["status"] == "True" for each in conditions)


class Bed:
    """A Kubernetes cluster with member nodes, in `nodes`, and one `worker` node that runs only the proxy."""

    def __init__(self, folder, plane, cloud, image_store, cleanup):
        self.folder, self.plane, self.cloud, self.image_store = folder, plane, cloud, image_store
        self.cleanup = cleanup
        self.numbers = itertools.count(10)
        self.nodes = []
        self.worker = self.launch("worker", labels={ZONE: "a"})

    def kubectl(self, *arguments, objects):
        """Runs kubectl for the `Deployer`, after adding environment variables to each DaemonSet's pods.

        The variables give the pods credentials, as EKS's webhook would. They also give the addresses of the
        AWS emulator and of the API server, which pods would normally reach through kube-proxy.
        """
        for pod in (item["spec"]["template"]["spec"] for item in objects if item["kind"] == "DaemonSet"):
            account = self.plane.get("serviceaccount", pod["serviceAccountName"], "-n", "kube-system")
            environment = self.cloud.environment(account) | {
                "AWS_ENDPOINT_URL": self.cloud.aws.url.replace("127.0.0.1", HUB),
                "KUBERNETES_SERVICE_HOST": HUB,
                "KUBERNETES_SERVICE_PORT": str(urlsplit(self.plane.url).port),
            }
            for container in pod["containers"]:
                container["env"] += [{"name": name, "value": value} for name, value in environment.items()]
        return self.plane.kubectl(*arguments, objects=objects)

    def launch(self, kind, **options):
        number = next(self.numbers)
        node = Node(
            self.folder / f"{kind}-{number}",
            address=f"{HUB.rpartition('.')[0]}.{number}",
            image_store=self.image_store,
            kubeconfig=self.plane.kubeconfig,
            **options,
        )
        self.cleanup.callback(shutil.rmtree, node.folder / "lib")
        self.cleanup.callback(node.power_off)
        node.boot()
        return node

    def launch_members(self, zones):
        """Boots and returns a member node for each zone, with the stack's labels, taints and user data."""
        group = only(self.cloud.template, "AWS::EKS::Nodegroup")
        data = only(self.cloud.template, "AWS::EC2::LaunchTemplate")["LaunchTemplateData"]
        script = script_of(self.cloud.resolve(data["UserData"]))
        taints = [
            {"key": taint["Key"], "value": taint["Value"], "effect": taint["Effect"].title().replace("_", "")}
            for taint in group["Taints"]
        ]
        launched = [
            self.launch("member", labels=group["Labels"] | {ZONE: zone}, taints=taints, script=script)
            for zone in zones
        ]
        self.nodes += launched
        return launched

    def terminate(self, *nodes):
        """Kills the nodes without warning, as EC2 can, and then deletes their Node objects.

        On EKS, the cloud controller deletes the Node object of a terminated instance.
        """
        for node in nodes:
            node.connect(False)
        for node in nodes:
            node.power_off()
            self.nodes.remove(node)
        self.plane.kubectl("delete", "node", *(node.name for node in nodes))

    @contextlib.contextmanager
    def client(self, node=None):
        """Yields a client of the proxy on `node`, which defaults to the worker."""
        with (node or self.worker).network():
            yield Client(PORT)

    def ask(self, path):
        """Returns the answer to a v2 GET through the worker's proxy, or {} if the request failed."""
        with self.client() as client:
            return client.call("GET", path) or {}

    def lost(self, writer):
        with self.client() as client:
            return writer.lost(client)

    @contextlib.contextmanager
    def writer(self, folder):
        """Yields a `Writer` that uses the worker's proxy. On exit, waits until more of its writes succeed."""
        with contextlib.ExitStack() as stack:
            with self.worker.network():
                writer = stack.enter_context(Writer(Client(PORT, timeout=2), folder, pause=0.05))
            yield writer
            writer.progress()

    def write(self, key, value):
        with self.client() as client:
            self.wait(lambda: "node" in (client.put(key, value=value) or {}), "a write")

    @contextlib.contextmanager
    def watches(self, key, node=None):
        """Yields a `GoClient` on `node` with each kind of Contiv's watches on `key`.

        Every watch has already received an event, which proves that it is open.
        """
        node, tasks = node or self.worker, [f"{kind}:/{key}" for kind in WATCHES]
        self.write(key, "before")
        with node.network():
            client = GoClient(node.folder / f"{key}.jsonl", PORT, *tasks)
        with client:
            self.wait(lambda: self.write(key, "before") or all(map(client.values, tasks)), "the watches")
            yield client

    def members(self):
        """Returns the id of each etcd member, by IP address, or {} if etcd did not answer."""
        members = self.ask("members").get("members", [])
        return {urlsplit(member["peerURLs"][0]).hostname: member["id"] for member in members}

    def leader(self):
        """Returns the node of etcd's leader."""
        (url,) = self.wait(lambda: self.ask("members/leader").get("peerURLs"), "a leader")
        return next(node for node in self.nodes if node.address == urlsplit(url).hostname)

    def ready_pods(self):
        """Returns the names of the nodes that have a ready pod."""
        return {
            pod["spec"]["nodeName"]
            for pod in self.plane.get("pods", "-n", "kube-system")["items"]
            if "deletionTimestamp" not in pod["metadata"] and is_ready(pod)
        }

    def settle(self):
        """Waits until the cluster is healthy, and returns the voters' nodes.

        Healthy means that every node's pod is ready, and that the worker's proxy reaches three voters in
        three zones.
        """

        def voters():
            listed = self.members()
            reached = {self.ask("stats/self").get("name") for _ in range(6)}
            nodes = [node for node in self.nodes if node.address in listed]
            whole = len(listed) == len({node.zone for node in nodes}) == len(reached - {None}) == 3
            return whole and self.ready_pods() >= {node.name for node in [*self.nodes, self.worker]} and nodes

        return self.wait(voters, "three voters")

    def wait(self, condition, what):
        # Sleep a second between checks. A check may start kubectl, and at the usual polling rate that would
        # starve the nodes of CPU.
        return until(lambda: condition() or time.sleep(1), lambda: f"{what}\n{self.account()}", PATIENCE)

    def account(self):
        """Returns a report for a failed wait: the state of the nodes and pods, and their latest log lines."""
        lines = [self.plane.kubectl("get", "nodes,pods", "--all-namespaces", "--output=wide")]
        for node in [*self.nodes, self.worker]:
            own = [line for line in node.logs("etcd").splitlines() if not re.search(NOISE, line)]
            lines += [f"--- {node.folder}", *own[-15:]]
            lines += node.logs("proxy").splitlines()[-5:]
        return "\n".join(line[:2000] for line in lines)


@contextlib.contextmanager
def contiv_bed(folder):
    """Builds the images, deploys the stack to three member nodes and a worker, and yields the `Bed`."""
    assembly = synthesize()
    (assets,) = assembly.folder.glob("*-contiv.assets.json")
    image_store = images.unpack(images.build_assets(assets, folder), folder)
    with contextlib.ExitStack() as cleanup:
        cleanup.callback(shutil.rmtree, image_store)
        cleanup.enter_context(private_network())
        # The emulator listens on every address so that the nodes can reach it. That is safe, because this
        # network namespace holds nothing but the bed.
        aws = cleanup.enter_context(emulator(folder, BIND_HOST="0.0.0.0", AUTH="true"))
        plane = cleanup.enter_context(control_plane(folder / "plane", controllers=True, address=HUB))
        cloud = Cloud(aws, assembly.templates["contiv"])
        bed = Bed(folder, plane, cloud, image_store, cleanup)
        bed.launch_members("abc")
        Deployer(bed, lookup=cloud.lookup).deploy(cloud.template)
        bed.settle()
        yield bed
