"""What the stacks take from each other, and what they tell the user."""

import json
import re

import pytest

from tests.support.intrinsics import resolve
from tests.support.synth import example, only, resources, synthesize


def imports(template):
    return set(re.findall(r'"Fn::ImportValue": "([^"]+)"', json.dumps(template)))


def followed(templates, value):
    """With each import replaced by `<stack>/<logical id, less its hash>`."""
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
