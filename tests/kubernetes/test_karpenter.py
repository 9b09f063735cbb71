"""Deploys the EKS stack's manifests to a real API server that has Karpenter's CRDs but no Karpenter."""

import copy
import json

import pytest

from eks_karpenter.settings import NodePool
from eks_karpenter.settings.pools import specs
from tests.kubernetes.control_plane import KubectlError, control_plane
from tests.kubernetes.deployer import Deployer, objects
from tests.support.synth import example, synthesize
from tests.support.waiting import until
from tests.templates.eks.pools import AWKWARD_TEXT, BREAK_THE_CRDS, pools_template
from tests.templates.eks.reading import changed_template, default_template, karpenter_crds, named

pytestmark = pytest.mark.xdist_group("eks-templates")
KARPENTER_KINDS = "nodepools,ec2nodeclasses"


def production_template():
    return synthesize(example("production")).templates["eks"]


class Releases:
    """A stand-in for Helm that checks the order in which the charts are installed and removed.

    Installing the CRD chart creates Karpenter's real CRDs. The other charts create nothing.
    """

    def __init__(self, plane):
        self._plane = plane
        self.installed = set()

    def install(self, chart):
        if chart["Release"] == "karpenter-crd":
            self._plane.kubectl("create", "-f", karpenter_crds())
            # List every kind once. The API server opens a CRD's storage on first use, and if that first use
            # is the CRD's deletion, the deletion can hang for five minutes.
            kinds = ",".join(crd["metadata"]["name"] for crd in self._plane.get("crd")["items"])
            until(lambda: self._plane.succeeds("get", kinds), "the CRDs to be served")
        elif chart["Release"] == "karpenter":
            assert self.installed >= {"karpenter-crd", "coredns"}
        self.installed.add(chart["Release"])

    def uninstall(self, chart):
        self.installed.remove(chart["Release"])
        if chart["Release"] == "karpenter":
            assert not self._plane.get(KARPENTER_KINDS)["items"], "nothing would clear their finalizers"
        else:
            assert "karpenter" not in self.installed
        if chart["Release"] == "karpenter-crd":
            self._plane.kubectl("delete", "-f", karpenter_crds())


@pytest.fixture(scope="module")
def plane(tmp_path_factory):
    karpenter_crds()
    # These tests delete a namespace, and that never finishes without the controller manager.
    with control_plane(tmp_path_factory.mktemp("kubernetes"), controllers=True) as plane:
        yield plane


def contains(live, wanted):
    """Returns whether the live object has every field in `wanted`.

    A missing field counts as empty or zero.
    """
    if isinstance(wanted, dict):
        return all(contains(live.get(key, type(value)()), value) for key, value in wanted.items())
    if isinstance(wanted, list):
        return len(live) == len(wanted) and all(map(contains, live, wanted))
    return live == wanted


def assert_deployed(plane, template):
    wanted = objects(template)
    live = json.loads(plane.kubectl("get", "--output=json", objects=wanted))["items"]
    for found, item in zip(live, wanted, strict=True):
        assert contains(found, item), (found, item)
    names = {(item["kind"], item["metadata"]["name"]) for item in plane.get(KARPENTER_KINDS)["items"]}
    assert names == {
        (item["kind"], item["metadata"]["name"]) for item in wanted if "karpenter" in item["apiVersion"]
    }


@pytest.mark.parametrize(
    "template", [default_template, pytest.param(production_template, marks=pytest.mark.drill)]
)
def test_the_stack_installs_changes_changes_back_and_deletes(plane, template):
    helm = Releases(plane)
    stack = Deployer(plane, helm=helm)
    for step in (template(), changed_template(), template()):
        stack.deploy(step)
        assert_deployed(plane, step)

    stack.destroy()
    assert not helm.installed
    assert not plane.get("crd")["items"]
    built_in = [item for item in objects(template()) if "karpenter" not in item["apiVersion"]]
    assert plane.kubectl("get", "--ignore-not-found", objects=built_in) == ""


def test_a_missing_dependency_would_be_noticed(plane):
    template = copy.deepcopy(default_template())
    (node_class,) = named(template, "EC2NodeClass")
    del template["Resources"][node_class]["DependsOn"]
    with pytest.raises(KubectlError, match=r"EC2NodeClass|ec2nodeclasses|the requested resource"):
        Deployer(plane, helm=Releases(plane)).deploy(template)


@pytest.fixture
def stack(plane):
    deployer = Deployer(plane, helm=Releases(plane))
    yield deployer
    deployer.destroy()


def node_spec(plane, pool):
    return plane.get("nodepool", pool)["spec"]["template"]["spec"]


@pytest.mark.drill
def test_a_deployment_takes_away_a_grace_period_that_an_earlier_one_set(plane, stack):
    earlier = copy.deepcopy(default_template())
    (name,) = named(earlier, "NodePool")
    properties = earlier["Resources"][name]["Properties"]
    (pool,) = json.loads(properties["Manifest"])
    pool["spec"]["template"]["spec"]["terminationGracePeriod"] = "10m"
    properties["Manifest"] = json.dumps([pool])

    stack.deploy(earlier)
    assert node_spec(plane, "default")["terminationGracePeriod"] == "10m"
    stack.deploy(default_template())
    assert "terminationGracePeriod" not in node_spec(plane, "default")


@pytest.mark.drill
def test_the_api_server_also_refuses_each_spec_that_synth_says_breaks_the_crds(plane, stack):
    stack.deploy(default_template())
    deployed = {item["kind"]: item for item in objects(default_template())}
    placement = deployed["EC2NodeClass"]["spec"]

    def is_accepted(key, spec):
        pool = NodePool.model_construct(**{key: spec})
        both = [
            deployed[kind] | {"metadata": {"name": "other"}, "spec": whole}
            for kind, whole in [
                ("NodePool", specs.node_pool(pool, "other")),
                ("EC2NodeClass", specs.node_class(pool, placement)),
            ]
        ]
        try:
            return bool(plane.kubectl("create", "--dry-run=server", objects=both))
        except KubectlError:
            return False

    assert is_accepted("class_spec", {})
    assert [spec for key, spec, _ in BREAK_THE_CRDS if is_accepted(key, spec)] == []


def node(name, labels, taints):
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": labels},
        "spec": {"taints": taints},
        "status": {"allocatable": {"pods": "10"}, "capacity": {"pods": "10"}},
    }


def test_any_pool_deploys_with_its_text_unchanged_and_the_device_plugin_finds_its_nodes(plane, stack):
    stack.deploy(pools_template())
    assert_deployed(plane, pools_template())
    assert plane.get("ec2nodeclass", "text")["spec"]["userData"] == AWKWARD_TEXT

    def launched(pool, gpu=None):
        labels = {"karpenter.sh/nodepool": pool}
        labels |= {"karpenter.k8s.aws/instance-gpu-manufacturer": gpu} if gpu else {}
        return node(f"{pool}-{gpu or 'none'}", labels, node_spec(plane, pool)["taints"])

    fargate = {"key": "eks.amazonaws.com/compute-type", "value": "fargate", "effect": "NoSchedule"}
    nodes = [
        node("fargate", {fargate["key"]: "fargate"}, [fargate]),
        launched("scratch"),
        launched("gpu", "amd"),
        launched("bottlerocket-gpu", "nvidia"),
        # The nodes that should get a pod come last. Once they have their pods, the DaemonSet controller has
        # also seen all the other nodes.
        launched("gpu", "nvidia"),
        launched("training", "nvidia"),
    ]
    wanted = {"gpu-nvidia", "training-nvidia"}

    def placed():
        return [pod["spec"].get("nodeName") for pod in plane.get("pods", "--namespace=kube-system")["items"]]

    plane.kubectl("create", objects=nodes)
    try:
        until(lambda: wanted <= set(placed()), "the device plugin's pods to be scheduled")
        assert len(placed()) == len(wanted)
    finally:
        plane.kubectl("delete", objects=nodes)
