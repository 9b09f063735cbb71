"""Tests add-ons and charts, with an extended examples/addons.yaml and all four cdk-nag packs."""

import json

import pytest

from eks_karpenter.cluster.coredns import autoscaler_profile
from eks_karpenter.settings import EksSettings
from eks_karpenter.settings.capacity import without_nodes
from tests.kubernetes.deployer import CHART, objects
from tests.support.addons import CONTROLLER, OWN_POLICY, TEXT, addons
from tests.support.compliance import stale
from tests.support.synth import example, resources, synthesize, warnings
from tests.templates.eks.reading import charts, default_template, named, outlive, resolved, values

pytestmark = pytest.mark.xdist_group("eks-addons")
MORE_ADDONS = {
    "vpc-cni": {
        "version": "v1.20.4-eksbuild.1",
        "configuration": {"env": {"ENABLE_PREFIX_DELEGATION": "true"}},
    },
    "amazon-cloudwatch-observability": {
        "configuration": {"text": TEXT, "where": "${platform.region}"},
        "role": {
            "namespace": "amazon-cloudwatch",
            "service_account": "cloudwatch-agent",
            "aws_policies": {"CloudWatchAgentServerPolicy": "It sends metrics."},
        },
    },
}
MORE_CHARTS = {
    "web": {
        "repository": "oci://registry.example.com/charts/site",
        "version": "1.2.3",
        "namespace": "shop",
        "values": {"text": TEXT, "gone": None, "big": "x" * 200_000, "role": "${platform.role_arn}"},
        "role": {
            "service_account": "web",
            "policy_arns": [OWN_POLICY],
            "statements": [
                {"actions": ["s3:GetObject"], "resources": ["arn:aws:s3:::a/${aws:userid}"]},
                {
                    "actions": ["s3:List*"],
                    "resources": ["arn:${platform.partition}:s3:::${aws:userid}/*"],
                    "reason": "Mine.",
                },
            ],
        },
    }
}


@pytest.fixture(scope="module")
def assembly():
    settings = example("addons")
    settings["eks"]["addons"] |= MORE_ADDONS
    settings["eks"]["charts"] |= MORE_CHARTS
    settings["eks"]["coredns_values"] = {"autoscaler": {"enabled": True}}
    return synthesize(settings)


@pytest.fixture(scope="module")
def template(assembly):
    return assembly.templates["eks"]


def role(template, arn):
    """Returns the service account that a role trusts, and the role's managed policies."""
    found = resolved(template, "AWS::IAM::Role")[arn.removesuffix(".Arn")]
    (trust,) = json.loads(found["AssumeRolePolicyDocument"])["Statement"]
    return trust["Condition"]["StringEquals"]["issuer:sub"], found["ManagedPolicyArns"]


def test_all_four_packs_pass_on_the_reasons_that_the_settings_give(assembly):
    assert stale(assembly) == set()
    report = json.loads((assembly.folder / "validation-report.json").read_text())
    packs = [plugin for plugin in report["pluginReports"] if plugin.get("suppressedViolations")]
    assert len(packs) == 4
    for reason in ("Mine.", "It sends metrics.", "EC2 chooses a security group's id."):
        assert reason in json.dumps(packs)
    assert "eks-karpenter:noNodes" not in warnings(assembly)


def test_the_ebs_driver_gets_a_role_and_a_storage_class_unasked(template):
    assert role(template, addons(template)["aws-ebs-csi-driver"]["ServiceAccountRoleArn"]) == (
        "system:serviceaccount:kube-system:ebs-csi-controller-sa",
        ["arn:aws:iam::aws:policy/AmazonEBSCSIDriverPolicyV2"],
    )
    (storage,) = (item for item in objects(template) if item["kind"] == "StorageClass")
    assert storage["provisioner"] == "ebs.csi.aws.com"


def test_nodes_may_fetch_credentials_for_pod_identity(template):
    (profile,) = resolved(template, "AWS::IAM::InstanceProfile").values()
    policies = resolved(template, "AWS::IAM::Role")[profile["Roles"][0]]["ManagedPolicyArns"]
    assert "arn:aws:iam::aws:policy/AmazonEKSWorkerNodePolicy" in policies


def test_a_built_in_add_on_is_configured_in_place_and_otherwise_left_alone(template):
    before, after = addons(default_template()), addons(template)
    assert after["kube-proxy"] == before["kube-proxy"]
    assert after["vpc-cni"] == before["vpc-cni"] | {
        "AddonVersion": "v1.20.4-eksbuild.1",
        "ConfigurationValues": '{"env":{"ENABLE_PREFIX_DELEGATION":"true"}}',
        "ResolveConflicts": "OVERWRITE",
    }


def test_removing_an_add_on_or_its_configuration_takes_effect(template):
    addon = addons(template)["metrics-server"]
    assert (addon["ConfigurationValues"], addon["PreserveOnDelete"]) == ("{}", False)


def test_they_come_one_by_one_after_the_node_pools_and_go_before_karpenter(template):
    earlier = named(template, "karpenter") | named(template, "NodePool")
    added = {
        addon["id"] for name, addon in addons(template).items() if name not in addons(default_template())
    }
    assert len(added) == 4
    for addon in added:
        assert earlier <= outlive(template, addon)
    earlier |= added | named(template, "StorageClass")
    for release in (CONTROLLER, "web"):
        assert earlier <= outlive(template, *named(template, release))
        earlier |= named(template, release)


def test_the_controller_is_told_its_cluster_region_vpc_and_role(template):
    given = values(template, CONTROLLER)
    assert (given["clusterName"], given["region"]) == ("apps", "us-east-1")
    (group,) = resolved(template, "AWS::EC2::SecurityGroup").values()
    assert given["vpcId"] == group["VpcId"]
    account = given["serviceAccount"]
    subject, _ = role(template, account["annotations"]["eks.amazonaws.com/role-arn"])
    assert subject == f"system:serviceaccount:kube-system:{account['name']}"


def test_a_role_has_the_policies_that_it_is_given(template):
    subject, (own, made) = role(template, values(template, "web")["role"])
    assert (subject, own) == ("system:serviceaccount:shop:web", OWN_POLICY)
    assert resolved(template, "AWS::IAM::ManagedPolicy")[made]["PolicyDocument"]["Statement"] == [
        {"Effect": "Allow", "Action": ["s3:GetObject"], "Resource": ["arn:aws:s3:::a/${aws:userid}"]},
        {"Effect": "Allow", "Action": ["s3:List*"], "Resource": ["arn:aws:s3:::${aws:userid}/*"]},
    ]
    subject, _ = role(template, addons(template)["amazon-cloudwatch-observability"]["ServiceAccountRoleArn"])
    assert subject == "system:serviceaccount:amazon-cloudwatch:cloudwatch-agent"


def test_text_stays_text_and_nulls_survive(template):
    given = values(template, "web")
    assert (given["text"], given["gone"], len(given["big"])) == (TEXT, None, 200_000)
    configuration = addons(template)["amazon-cloudwatch-observability"]["ConfigurationValues"]
    assert json.loads(configuration) == {"text": TEXT, "where": "us-east-1"}
    assert "{{resolve:" not in json.dumps(template)


def test_a_release_is_known_by_its_name_alone_so_that_it_can_move(template):
    assert (charts(template)["web"]["Chart"], charts(template)["web"]["Owned"]) == ("site", True)
    (id,) = named(template, "web")
    assert id in resources(template, CHART)
    assert id[:-8] == "EksChartsweb"


def test_the_coredns_autoscaler_gets_a_fargate_profile_before_the_chart_waits_for_it(template):
    (profile,) = (
        id
        for id, profile in resources(template, "AWS::EKS::FargateProfile").items()
        if profile["Selectors"][0]["Labels"] == [{"Key": "k8s-app", "Value": "kube-dns-autoscaler"}]
    )
    assert profile in outlive(template, *named(template, "coredns"))


def test_an_autoscaler_that_asks_for_other_nodes_is_left_to_them():
    autoscaler = {"enabled": True, "nodeSelector": {"team": "a"}}
    assert autoscaler_profile(EksSettings(coredns_values={"autoscaler": autoscaler})) == {}


TAINTED = {
    "gpu": {"taints": [{"key": "gpu"}]},
    "spec": {"pool_spec": {"template": {"spec": {"taints": [{"key": "a", "effect": "NoExecute"}]}}}},
}


@pytest.mark.parametrize(
    ("pools", "stranded"),
    [
        ({}, ["eks.addons.metrics-server", "eks.charts.plain", "eks.charts.tolerant"]),
        (TAINTED, ["eks.addons.metrics-server", "eks.charts.plain"]),
        (TAINTED | {"soft": {"taints": [{"key": "a", "effect": "PreferNoSchedule"}]}}, []),
    ],
)
def test_synth_can_tell_what_no_pool_would_take(pools, stranded):
    chart = {"repository": "https://example.com", "version": "1.0.0"}
    settings = EksSettings(
        node_pools=pools,
        fargate_profiles={"jobs": [{"namespace": "jobs-*"}]},
        addons={"metrics-server": {}, "eks-pod-identity-agent": {}, "vpc-cni": {}},
        charts={
            "plain": chart,
            "tolerant": chart | {"values": {"server": {"tolerations": [{"key": "gpu"}]}}},
            "serverless": chart | {"namespace": "jobs-a"},
        },
    )
    assert list(without_nodes(settings)) == stranded
