"""Renders and installs the real, pinned Helm charts with the values that the stack gives them."""

import copy
import ipaddress
import json
import re

import pytest
import yaml

from eks_karpenter.checks.system_pods import pods_of
from eks_karpenter.cluster import fargate_pods
from eks_karpenter.settings.charts import COREDNS, KARPENTER, merge
from eks_karpenter.settings.karpenter_values import VARIABLES, check_karpenter_values
from tests.kubernetes.control_plane import control_plane
from tests.kubernetes.deployer import Deployer
from tests.kubernetes.handler import handler, helm
from tests.kubernetes.real_charts import every_chart, example_template
from tests.support.synth import only, resources
from tests.support.system_pods import CASES
from tests.templates.eks.reading import changed_template, charts, default_template, resolved, values

TEMPLATES = pytest.mark.parametrize("template", [default_template, changed_template])
WORKLOADS = pytest.mark.parametrize("release", ["karpenter", "coredns"])
CONTROLLER = "aws-load-balancer-controller"


def render(chart_folder, template, release, instead=None):
    """Returns a release's rendered objects by kind, and their YAML. `instead` replaces the stack's values."""
    chart = charts(template)[release]
    arguments = [release, chart_folder / chart["Chart"], f"--namespace={chart['Namespace']}", "--values=-"]
    text = helm("template", *arguments, values=json.dumps(instead) if instead else chart["Values"])
    return {item["kind"]: item for item in yaml.safe_load_all(text) if item}, text


def variations(value, path=()):
    """Yields the path of each leaf in `value`, with a copy of `value` in which only that leaf is changed."""
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            for leaf, varied in variations(value[key], (*path, key)):
                whole = copy.copy(value)
                whole[key] = varied
                yield leaf, whole
    else:
        yield path, {bool: lambda: not value, int: lambda: value + 1, str: lambda: value + "x"}[type(value)]()


def test_these_are_the_pinned_versions(chart_folder):
    for chart in every_chart():
        assert (
            yaml.safe_load((chart_folder / chart["Chart"] / "Chart.yaml").read_text())["version"]
            == chart["Version"]
        )


@WORKLOADS
def test_every_value_we_set_takes_effect(chart_folder, release):
    template = default_template()
    _, ours = render(chart_folder, template, release)
    effects = {
        path: render(chart_folder, template, release, varied)[1] != ours
        for path, varied in variations(values(template, release))
    }
    assert set(effects.values()) == {True}, effects


def source(chart_folder, chart):
    """Returns the text of all the chart's templates."""
    return "".join(path.read_text() for path in (chart_folder / chart.name / "templates").iterdir())


def test_users_may_set_exactly_the_top_level_keys_that_the_coredns_chart_reads(chart_folder):
    assert set(COREDNS.keys.split()) == set(re.findall(r"\.Values\.(\w+)", source(chart_folder, COREDNS)))


def test_users_may_set_exactly_the_keys_that_the_karpenter_chart_reads(chart_folder):
    read = set(re.findall(r"\.Values\.([\w.]+)", source(chart_folder, KARPENTER)))
    # The chart passes `affinity` on whole, so its subkeys are not listed. From `controller.securityContext`,
    # the chart reads only the keys that its default values contain.
    context = yaml.safe_load((chart_folder / KARPENTER.name / "values.yaml").read_text())["controller"][
        "securityContext"
    ]
    read -= {"affinity.podAffinity", "affinity.podAntiAffinity", "controller.securityContext"}
    assert set(KARPENTER.keys.split()) == read | {f"controller.securityContext.{key}" for key in context}


def test_controller_env_may_hold_none_of_the_variables_that_the_chart_sets(chart_folder):
    assert set(re.findall(r"- name: ([A-Z_]+)\n", source(chart_folder, KARPENTER))) == VARIABLES.keys()


def test_the_karpenter_charts_own_defaults_pass_the_checks_on_its_values(chart_folder):
    defaults = yaml.safe_load((chart_folder / KARPENTER.name / "values.yaml").read_text())
    assert check_karpenter_values(defaults)


@TEMPLATES
@WORKLOADS
def test_the_pods_match_a_fargate_profile_and_can_run_there(chart_folder, template, release):
    deployment = render(chart_folder, template(), release)[0]["Deployment"]
    pod = deployment["spec"]["template"]
    profiles = [
        profile["FargateProfileName"]
        for profile in resources(template(), "AWS::EKS::FargateProfile").values()
        for selector in profile["Selectors"]
        if fargate_pods.selects(selector, deployment["metadata"]["namespace"], pod["metadata"]["labels"])
    ]
    assert profiles == [deployment["metadata"]["namespace"]]
    assert fargate_pods.fits_fargate_node(pod["spec"])
    assert not list(fargate_pods.host_features(pod["spec"]))
    assert pod["spec"]["dnsPolicy"] == "Default"


@TEMPLATES
def test_karpenters_service_account_is_the_one_that_its_role_trusts(chart_folder, template):
    rendered, _ = render(chart_folder, template(), "karpenter")
    account = rendered["ServiceAccount"]["metadata"]
    pod = rendered["Deployment"]["spec"]["template"]["spec"]
    assert pod["serviceAccountName"] == account["name"]
    assert {"name": "AWS_REGION", "value": "us-east-1"} in pod["containers"][0]["env"]
    roles = resolved(template(), "AWS::IAM::Role")
    role = roles[account["annotations"]["eks.amazonaws.com/role-arn"].removesuffix(".Arn")]
    (trust,) = json.loads(role["AssumeRolePolicyDocument"])["Statement"]
    subject = f"system:serviceaccount:{account['namespace']}:{account['name']}"
    assert trust["Condition"]["StringEquals"]["issuer:sub"] == subject


@TEMPLATES
def test_kube_dns_has_the_address_that_nodes_expect(chart_folder, template):
    rendered, _ = render(chart_folder, template(), "coredns")
    service = rendered["Service"]
    cidr = only(template(), "AWS::EKS::Cluster")["KubernetesNetworkConfig"]["ServiceIpv4Cidr"]
    assert (service["metadata"]["namespace"], service["metadata"]["name"]) == ("kube-system", "kube-dns")
    assert service["spec"]["clusterIP"] == str(ipaddress.ip_network(cidr).network_address + 10)
    assert {(port["port"], port["protocol"]) for port in service["spec"]["ports"]} == {
        (53, "UDP"),
        (53, "TCP"),
    }
    labels = rendered["Deployment"]["spec"]["template"]["metadata"]["labels"]
    assert service["spec"]["selector"].items() <= labels.items()


@pytest.mark.parametrize(("release", "theirs"), [case[:2] for case in CASES])
def test_the_checks_see_the_pods_that_the_charts_make(chart_folder, release, theirs):
    merged = merge(values(default_template(), release), theirs)
    _, text = render(chart_folder, default_template(), release, merged)
    made = [
        item["spec"]["template"] for item in yaml.safe_load_all(text) if item and item["kind"] == "Deployment"
    ]

    def placement(labels, annotations, spec):
        compute_type = (annotations or {}).get(fargate_pods.COMPUTE_TYPE)
        return (
            labels.get("k8s-app"),
            compute_type,
            fargate_pods.fits_fargate_node(spec),
            *fargate_pods.host_features(spec),
        )

    assert {placement(*pod) for pod in pods_of(release, merged).values()} == {
        placement(pod["metadata"]["labels"], pod["metadata"].get("annotations"), pod["spec"]) for pod in made
    }


def test_the_charts_install_change_after_kubectl_scale_and_go_in_the_stacks_order(chart_folder, tmp_path):
    # The changed template has another service range, and therefore another address for kube-dns. Keep the
    # default address, because neither a cluster's range nor a Service's address can be changed.
    upgraded = json.loads(json.dumps(changed_template()).replace("192.168.8.10", "172.20.0.10"))
    names = [chart["Chart"] for chart in charts(upgraded).values()]
    with (
        control_plane(tmp_path, controllers=True) as plane,
        handler(plane, tmp_path / "handler", [chart_folder / name for name in names]) as function,
    ):
        stack = Deployer(plane, helm=function)
        stack.deploy(default_template())
        for chart in (COREDNS, KARPENTER):
            plane.kubectl("scale", "deployment", chart.name, f"--namespace={chart.namespace}", "--replicas=5")
        stack.deploy(upgraded)
        for chart, replicas in ((COREDNS, 3), (KARPENTER, 2)):
            found = plane.get("deployment", chart.name, f"--namespace={chart.namespace}")
            assert found["spec"]["replicas"] == replicas
        assert len(plane.get("nodepools")["items"]) == 2
        stack.destroy()
        assert plane.get("deployments", "--all-namespaces")["items"] == []


def test_the_example_load_balancer_controller_installs_and_blocks_no_service(chart_folder, tmp_path):
    chart = charts(example_template())[CONTROLLER]
    with (
        control_plane(tmp_path) as plane,
        handler(plane, tmp_path / "handler", [chart_folder / CONTROLLER]) as function,
    ):
        function.install(chart | {"Namespace": "ingress"})
        (deployment,) = plane.get("deployments", "--all-namespaces")["items"]
        assert deployment["metadata"]["namespace"] == "ingress"
        pod, given = deployment["spec"]["template"]["spec"], json.loads(chart["Values"])
        flags = {"--cluster-name=apps", "--aws-region=us-east-1", f"--aws-vpc-id={given['vpcId']}"}
        assert flags <= set(pod["containers"][0]["args"])
        account = plane.get("serviceaccount", pod["serviceAccountName"], "--namespace=ingress")["metadata"]
        assert given["serviceAccount"]["annotations"].items() <= account["annotations"].items()
        plane.kubectl("create", "service", "clusterip", "web", "--tcp=80")
        function.uninstall(chart)
        assert plane.get("validatingwebhookconfigurations,mutatingwebhookconfigurations")["items"] == []
