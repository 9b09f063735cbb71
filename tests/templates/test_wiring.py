"""Tests the references between the stacks, and the outputs that the stacks give the user."""

import json
import re

import pytest
from aws_cdk import CfnWaitConditionHandle
from aws_cdk import aws_ecs as ecs

from etcd_agent.image import ImageSource
from etcd_fargate import ImportedEtcdService
from platform_app.settings import Settings
from platform_app.stacks import Platform
from tests.support.intrinsics import resolve
from tests.support.own_stack import KEY, SECRET
from tests.support.synth import ETCD_ONLY, assemble, example, new_app, only, resources, synthesize


def imports(template):
    return set(re.findall(r'"Fn::ImportValue": "([^"]+)"', json.dumps(template)))


def followed(templates, value):
    """Resolves the references in `value`. An import becomes `<stack>/<logical id without its hash>`."""
    exports = {
        output["Export"]["Name"]: f"{part}/{resolve(output['Value'], short)}"
        for part, template in templates.items()
        for output in template["Outputs"].values()
        if "Export" in output
    }
    return resolve(value, lambda name, kind: exports[name] if kind == "Export" else short(name, kind))


def short(name, attribute):
    return re.sub("[0-9A-F]{8}$", "", name) + (f".{attribute}" if attribute else "")


def subnets(tier):
    return [f"network/Vpc{tier}Subnet{zone}Subnet" for zone in (1, 2, 3)]


@pytest.mark.parametrize(
    ("part", "wanted"),
    [
        ("network", []),
        ("etcd", ["network/Vpc", *subnets("private")]),
        ("eks", ["network/Vpc", *subnets("private"), *subnets("intra"), "etcd/EtcdMembers.GroupId"]),
    ],
)
def test_each_stack_imports_exactly_what_it_needs(part, wanted):
    templates = synthesize().templates
    assert {followed(templates, {"Fn::ImportValue": name}) for name in imports(templates[part])} == set(
        wanted
    )


def test_contiv_runs_on_the_cluster_in_the_private_subnets():
    templates = synthesize().templates
    group = followed(templates, only(templates["contiv"], "AWS::EKS::Nodegroup"))
    (cluster,) = resources(templates["eks"], "AWS::EKS::Cluster")
    assert group["ClusterName"] == f"eks/{short(cluster, None)}"
    assert group["Subnets"] == subnets("private")
    assert group["Version"] == only(templates["eks"], "AWS::EKS::Cluster")["Version"]
    manifests = resources(templates["contiv"], "Custom::AWSCDK-EKS-KubernetesResource").values()
    (handler,) = {followed(templates, manifest["ServiceToken"]) for manifest in manifests}
    assert handler.startswith("eks/") and "KubectlProvider" in handler


def test_references_are_strong_so_cloudformation_enforces_the_order():
    assembly = synthesize()
    assert "Fn::GetStackOutput" not in json.dumps(assembly.templates)
    artifacts = json.loads((assembly.folder / "manifest.json").read_text())["artifacts"]
    assert {
        part: {name for name in artifacts[f"platform-{part}"]["dependencies"] if not name.endswith(".assets")}
        for part in assembly.templates
    } == {
        "guard": set(),
        "network": {"platform-guard"},
        "etcd": {"platform-guard", "platform-network"},
        "eks": {"platform-guard", "platform-network", "platform-etcd"},
        "contiv": {"platform-guard", "platform-network", "platform-eks"},
    }


def test_the_control_plane_is_in_the_intra_subnets():
    templates = synthesize().templates
    config = only(templates["eks"], "AWS::EKS::Cluster")["ResourcesVpcConfig"]
    assert followed(templates, config["SubnetIds"]) == subnets("intra")


def test_pods_reach_etcds_client_port_and_no_other():
    templates = synthesize().templates
    rules = followed(templates, resources(templates["eks"], "AWS::EC2::SecurityGroupIngress")).values()
    (rule,) = [rule for rule in rules if rule["GroupId"].startswith("etcd/")]
    assert (rule["IpProtocol"], rule["FromPort"], rule["ToPort"]) == ("tcp", 2379, 2379)
    assert rule["SourceSecurityGroupId"].endswith(".ClusterSecurityGroupId")


def test_outputs_say_how_to_connect():
    templates = synthesize().templates
    etcd, eks, contiv = (
        {
            short(name, None): resolve(output["Value"], short)
            for name, output in templates[part]["Outputs"].items()
        }
        for part in ("etcd", "eks", "contiv")
    )
    assert (etcd["Endpoint"], etcd["DiscoveryDomain"]) == ("https://members.etcd.local:2379", "etcd.local")
    assert (etcd["Vault"], contiv["Vault"]) == ("EtcdBackingVaultBucket", "ContivBackingVaultBucket")
    assert etcd["ClientSecretdefault"] == "EtcdBackingClientdefault"
    assert eks["Kubeconfig"] == "aws eks update-kubeconfig --name platform --region us-east-1"


def test_the_cheap_example_has_no_eks():
    assert set(synthesize(example("etcd-only")).templates) == {"guard", "network", "etcd"}


def test_name_account_region_and_tags_reach_every_stack():
    assembly = synthesize(example("production"))
    artifacts = json.loads((assembly.folder / "manifest.json").read_text())["artifacts"]
    for part in ("network", "etcd", "eks", "contiv"):
        stack = artifacts[f"prod-{part}"]
        assert stack["environment"] == "aws://111122223333/eu-west-1"
        assert stack["properties"]["tags"] == {"environment": "production", "team": "platform"}
        for key in resources(assembly.templates[part], "AWS::KMS::Key").values():
            assert {"Key": "team", "Value": "platform"} in key["Tags"]


def test_two_environments_share_no_physical_name():
    def names(assembly):
        unique = {"AlarmName", "DashboardName", "LogGroupName", "ManagedPolicyName", "QueueName", "RoleName"}
        return {
            value
            for template in assembly.templates.values()
            for resource in template["Resources"].values()
            for key, value in resource.get("Properties", {}).items()
            if isinstance(value, str)
            and (key in unique or (key, resource["Type"]) == ("Name", "AWS::EKS::Cluster"))
        }

    assert "platform" in names(synthesize())
    assert not names(synthesize()) & names(synthesize(example("production")))


def platform_with(settings):
    app = new_app()
    return app, Platform(app, Settings.model_validate(settings))


def test_an_extension_can_depend_on_the_parts_of_eks_and_alarm_on_contiv():
    app, platform = platform_with({"etcd": {"enabled": False}})
    stack = platform.stack("mine", "An extension")
    parts = [platform.node_pools, platform.addons, platform.charts, platform.manifests]
    assert [part.node.id for part in parts] == ["NodePools", "Addons", "Charts", "Manifests"]
    CfnWaitConditionHandle(stack, "Workload").node.add_dependency(*parts)
    metric = platform.contiv.metric("Voters", statistic="Minimum")
    metric.create_alarm(stack, "Mine", threshold=3, evaluation_periods=1)

    templates = assemble(app).templates
    assert "platform-eks" in [each.stack_name for each in stack.dependencies]
    alarm = only(templates["mine"], "AWS::CloudWatch::Alarm")
    keys = ("Namespace", "MetricName", "Dimensions", "Statistic")
    built_in = resources(templates["contiv"], "AWS::CloudWatch::Alarm").values()
    assert [alarm[key] for key in keys] in [[each.get(key) for key in keys] for each in built_in]


def test_the_parts_that_are_turned_off_are_none():
    _, platform = platform_with(ETCD_ONLY)
    names = ("eks", "cluster", "node_pools", "addons", "charts", "manifests", "contiv")
    assert {getattr(platform, name) for name in names} == {None}


@pytest.mark.parametrize(("etcd_enabled", "images"), [(True, 4), (False, 3)])
def test_the_mirror_and_the_revision_reach_every_image(etcd_enabled, images):
    source = ImageSource("registry.example.com/mirror", "2027-01-31")
    etcd = {"enabled": etcd_enabled, "image_mirror": source.mirror, "image_revision": source.revision}
    app, platform = platform_with({"etcd": etcd})
    stack = platform.stack("mine", "A client")
    cluster = platform.etcd or ImportedEtcdService(
        stack, "Etcd", security_group_id="sg-1", key_arn=KEY, clients={"default": SECRET}, image_source=source
    )
    task = ecs.FargateTaskDefinition(stack, "Task")
    cluster.add_sidecar(task.add_container("app", image=ecs.ContainerImage.from_registry("app")))

    manifests = [json.loads(path.read_text()) for path in assemble(app).folder.glob("*.assets.json")]
    built = [image["source"] for each in manifests for image in each["dockerImages"].values()]
    assert len(built) == images
    assert all(source.build_args().items() <= image["dockerBuildArgs"].items() for image in built)
