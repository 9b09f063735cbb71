"""Tests the EKS stack's control plane, access, Fargate profiles and built-in charts."""

import json

import pytest

from tests.kubernetes.deployer import objects
from tests.support.synth import only, resources, synthesize
from tests.templates.eks.reading import (
    EVERY_OPTION,
    changed_template,
    charts,
    default_template,
    named,
    outlive,
    resolved,
    values,
)

pytestmark = pytest.mark.xdist_group("eks-templates")
CLUSTER = "AWS::EKS::Cluster"


def default_routes(subnets):
    """Returns, for each imported subnet, the kinds of gateway that its default routes lead to."""
    network = synthesize().templates["network"]
    exports = {
        each["Export"]["Name"]: each["Value"] for each in network["Outputs"].values() if "Export" in each
    }
    associations = resources(network, "AWS::EC2::SubnetRouteTableAssociation").values()
    routes = resources(network, "AWS::EC2::Route").values()
    return [
        [
            key
            for association in associations
            for route in routes
            if association["SubnetId"] == exports[subnet["Fn::ImportValue"]]
            and association["RouteTableId"] == route["RouteTableId"]
            and route["DestinationCidrBlock"] == "0.0.0.0/0"
            for key in route.keys() & {"NatGatewayId", "GatewayId"}
        ]
        for subnet in subnets
    ]


def test_the_cluster_has_no_nodes_or_dns_of_its_own():
    template = default_template()
    cluster = only(template, CLUSTER)
    assert cluster["ComputeConfig"] == {"Enabled": False}
    assert cluster["BootstrapSelfManagedAddons"] is False
    assert not resources(template, "AWS::EKS::Nodegroup")
    addons = resources(template, "AWS::EKS::Addon").values()
    assert {addon["AddonName"] for addon in addons} == {"vpc-cni", "kube-proxy"}


def test_secrets_and_every_log_are_encrypted_and_logs_expire():
    template = changed_template()
    (key,) = named(template, "AWS::KMS::Key")
    (cluster,) = resolved(template, CLUSTER).values()
    assert cluster["EncryptionConfig"] == [{"Provider": {"KeyArn": f"{key}.Arn"}, "Resources": ["secrets"]}]
    logged = {kind["Type"] for kind in cluster["Logging"]["ClusterLogging"]["EnabledTypes"]}
    assert logged == {"api", "audit", "authenticator", "controllerManager", "scheduler"}

    groups = resolved(template, "AWS::Logs::LogGroup")
    assert {(group["KmsKeyId"], group["RetentionInDays"]) for group in groups.values()} == {(f"{key}.Arn", 7)}
    for function in resolved(template, "AWS::Lambda::Function").values():
        assert function["LoggingConfig"]["LogGroup"] in groups
    (before_cluster,) = outlive(template, *named(template, CLUSTER)) & groups.keys()
    assert groups[before_cluster]["LogGroupName"] == f"/aws/eks/{cluster['Name']}/cluster"


def test_the_control_plane_is_in_the_intra_subnets():
    subnets = only(default_template(), CLUSTER)["ResourcesVpcConfig"]["SubnetIds"]
    assert default_routes(subnets) == [[]] * 3


def test_the_kubectl_lambda_and_fargate_pods_have_a_way_out():
    template = default_template()
    functions = resources(template, "AWS::Lambda::Function").values()
    profiles = resources(template, "AWS::EKS::FargateProfile").values()
    placements = [item["VpcConfig"]["SubnetIds"] for item in functions] + [
        item["Subnets"] for item in profiles
    ]
    assert list(map(default_routes, placements)) == [[["NatGatewayId"]] * 3] * 4


def test_the_endpoint_answers_only_the_named_ranges():
    closed = only(default_template(), CLUSTER)["ResourcesVpcConfig"]
    assert (closed["EndpointPublicAccess"], closed["EndpointPrivateAccess"]) == (False, True)
    assert "SecurityGroupIngress" not in only(default_template(), "AWS::EC2::SecurityGroup")

    opened = only(changed_template(), CLUSTER)["ResourcesVpcConfig"]
    assert (opened["EndpointPublicAccess"], opened["EndpointPrivateAccess"]) == (True, True)
    assert opened["PublicAccessCidrs"] == EVERY_OPTION["public_cidrs"]
    (rule,) = only(changed_template(), "AWS::EC2::SecurityGroup")["SecurityGroupIngress"]
    assert (rule["CidrIp"], rule["FromPort"], rule["ToPort"]) == ("10.100.0.0/16", 443, 443)


def test_named_roles_administer_the_cluster_and_nodes_only_join_it():
    entries = resolved(changed_template(), "AWS::EKS::AccessEntry").values()
    (admin,) = (entry for entry in entries if entry["PrincipalArn"] in EVERY_OPTION["admin_role_arns"])
    assert admin["AccessPolicies"][0]["PolicyArn"].endswith("/AmazonEKSClusterAdminPolicy")
    (nodes,) = (entry for entry in entries if entry.get("Type") == "EC2_LINUX")
    (profile,) = resolved(changed_template(), "AWS::IAM::InstanceProfile").values()
    assert nodes["PrincipalArn"] == f"{profile['Roles'][0]}.Arn"
    assert "AccessPolicies" not in nodes


def test_synth_warns_only_when_nobody_could_reach_or_administer_the_cluster():
    def warnings(settings):
        report = json.loads((synthesize(settings).folder / "validation-report.json").read_text())
        return " ".join(
            item["description"] for plugin in report["pluginReports"] for item in plugin["violations"]
        )

    assert "eks.admin_role_arns" in warnings({})
    assert "eks.public_cidrs" in warnings({})
    assert "Nobody" not in warnings({"eks": EVERY_OPTION, "tags": {"team": "platform"}})


@pytest.mark.parametrize("template", [default_template, changed_template])
def test_kubectl_matches_the_kubernetes_version(template):
    layers = resources(template(), "AWS::Lambda::LayerVersion").values()
    version = only(template(), CLUSTER)["Version"]
    assert any(f"kubectl {version}" in layer["Description"] for layer in layers)


def test_fargate_takes_coredns_karpenter_and_what_the_user_adds():
    profiles = resources(changed_template(), "AWS::EKS::FargateProfile").values()
    selectors = {profile["FargateProfileName"]: profile["Selectors"] for profile in profiles}
    assert selectors.pop("karpenter") == [{"Namespace": "karpenter", "Labels": []}]
    assert selectors.pop("kube-system") == [
        {"Namespace": "kube-system", "Labels": [{"Key": "k8s-app", "Value": "kube-dns"}]}
    ]
    assert list(selectors.values()) == [
        [{"Namespace": "jobs-*", "Labels": [{"Key": "size", "Value": "small"}]}]
    ]


def test_only_this_clusters_profiles_can_use_the_pod_execution_role():
    template = default_template()
    (arn,) = {item["PodExecutionRoleArn"] for item in resolved(template, "AWS::EKS::FargateProfile").values()}
    role = resolved(template, "AWS::IAM::Role")[arn.removesuffix(".Arn")]
    (trust,) = role["AssumeRolePolicyDocument"]["Statement"]
    name = only(template, CLUSTER)["Name"]
    assert trust["Condition"]["ArnLike"]["aws:SourceArn"].endswith(f":fargateprofile/{name}/*")


def test_fargate_pods_log_to_a_group_that_their_role_may_write():
    template = default_template()
    (config,) = (item for item in objects(template) if item["kind"] == "ConfigMap")
    assert (config["metadata"]["namespace"], config["metadata"]["name"]) == (
        "aws-observability",
        "aws-logging",
    )
    output = dict(line.split() for line in config["data"]["output.conf"].splitlines()[1:])
    (policy,) = (
        name
        for name, policy in resolved(template, "AWS::IAM::ManagedPolicy").items()
        for statement in policy["PolicyDocument"]["Statement"]
        if statement["Resource"] == f"{output['log_group_name']}.Arn"
        and "logs:PutLogEvents" in statement["Action"]
    )
    for profile in named(template, "AWS::EKS::FargateProfile"):
        assert policy in outlive(template, profile)


def test_charts_are_pinned_awaited_and_addressed_as_the_handler_needs():
    found = charts(default_template())
    assert {
        name: (chart["Repository"], chart["Version"], chart["Wait"]) for name, chart in found.items()
    } == {
        "coredns": ("https://coredns.github.io/helm", "1.46.2", True),
        "karpenter-crd": ("oci://public.ecr.aws/karpenter/karpenter-crd", "1.14.1", True),
        "karpenter": ("oci://public.ecr.aws/karpenter/karpenter", "1.14.1", True),
    }


def test_kube_dns_follows_the_service_range():
    assert values(default_template(), "coredns")["service"]["clusterIP"] == "172.20.0.10"
    assert values(changed_template(), "coredns")["service"]["clusterIP"] == "192.168.8.10"
    assert only(changed_template(), CLUSTER)["KubernetesNetworkConfig"]["ServiceIpv4Cidr"] == "192.168.8.0/21"


def test_extra_values_merge_deeply_and_neither_side_loses_any():
    karpenter, theirs = values(changed_template(), "karpenter"), EVERY_OPTION["karpenter_values"]
    ours = values(default_template(), "karpenter")
    assert karpenter["settings"] == ours["settings"] | theirs["settings"]
    assert karpenter["controller"]["env"] == ours["controller"]["env"] + theirs["controller"]["env"]
    assert karpenter["controller"]["resources"] == ours["controller"]["resources"]
    assert karpenter["nodeSelector"] is None
    coredns = values(changed_template(), "coredns")
    assert (coredns["replicaCount"], coredns["resources"]["limits"]) == (
        3,
        {"cpu": "500m", "memory": "256Mi"},
    )
