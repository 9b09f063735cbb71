"""Tests the settings and the stack of Contiv's etcd, and the construct in a user's own app."""

import json
import re

import pytest
from aws_cdk import App, Stack
from aws_cdk import aws_ec2 as ec2
from aws_cdk import aws_eks_v2 as eks

from contiv_etcd.settings import ContivSettings
from contiv_etcd.store import ContivEtcd
from etcd_agent.resources.outputs import by_cluster
from platform_app.compliance import PACKS, enforce
from platform_app.settings import ComplianceSettings
from platform_app.settings.loading import load
from platform_app.settings.problems import SettingsError
from tests.kubernetes.deployer import MANIFEST, dependencies, objects, placeholder
from tests.support.compliance import stale
from tests.support.intrinsics import resolve
from tests.support.synth import assemble, only, resources, synthesize
from tests.support.tools import ROOT

ALARM = "AWS::CloudWatch::Alarm"
CHANGED = {
    "kubernetes_name": "store",
    "etcd_version": "3.5.32",
    "instance_type": "m6i.xlarge",
    "disk_gib": 50,
    "node_tags": {"cost-centre": "networking"},
    "backup_retention_days": 30,
    "log_retention_days": 545,
    "alarm_emails": ["network@example.com"],
    "runbook_url": "https://wiki.example.com/etcd",
    "user": "keeper",
    "group": "keepers",
    "uid": 5001,
    "gid": 5002,
    "client_port": 12001,
    "peer_port": 12002,
    "data_dir": "/srv/store",
    "conf_dir": "/etc/store",
}


@pytest.fixture(scope="module")
def template():
    return synthesize().templates["contiv"]


@pytest.fixture(scope="module")
def theirs(tmp_path_factory):
    """Synthesizes a user's app with two ContivEtcd constructs.

    The app imports its cluster and its VPC, and sets no CDK feature flags.
    """
    app = App(outdir=str(tmp_path_factory.mktemp("cdk.out")), builtin_cloud_formation_validation=False)
    stack = Stack(app, "theirs")
    vpc = ec2.Vpc.from_vpc_attributes(
        stack,
        "Vpc",
        vpc_id="vpc-1",
        availability_zones=[f"us-east-1{zone}" for zone in "abcd"],
        private_subnet_ids=[f"subnet-{zone}" for zone in "abcd"],
        private_subnet_route_table_ids=[f"rtb-{zone}" for zone in "abcd"],
    )
    cluster = eks.Cluster.from_cluster_attributes(
        stack,
        "Cluster",
        cluster_name="theirs",
        kubectl_provider=eks.KubectlProvider.from_kubectl_provider_attributes(
            stack, "Kubectl", service_token="arn:aws:lambda:us-east-1:111122223333:function:kubectl"
        ),
        open_id_connect_provider=eks.OidcProviderNative.from_oidc_provider_arn(
            stack, "Oidc", "arn:aws:iam::111122223333:oidc-provider/oidc.eks.us-east-1.amazonaws.com/id/A"
        ),
    )
    for id, settings in ("One", ContivSettings()), ("Two", ContivSettings(**CHANGED)):
        ContivEtcd(stack, id, name=id, cluster=cluster, vpc=vpc, settings=settings)
    enforce(app, ComplianceSettings(packs=list(PACKS)))
    return assemble(app)


def daemon_sets(template):
    return {
        item["metadata"]["name"]: item["spec"] for item in objects(template) if item["kind"] == "DaemonSet"
    }


def role_of(template, account):
    (item,) = (
        o for o in objects(template) if (o["kind"], o["metadata"]["name"]) == ("ServiceAccount", account)
    )
    return resources(template, "AWS::IAM::Role")[
        item["metadata"]["annotations"]["eks.amazonaws.com/role-arn"].removesuffix(".Arn")
    ]


@pytest.mark.parametrize(
    ("key", "value", "cure"),
    [
        ("etcd_version", "3.5.9", "3.5.16 or later"),
        ("etcd_version", "3.6.14", "lack the v2 API"),
        ("instance_type", "m7g.large", "not Graviton"),
        ("instance_type", "t3.nano", "small or more"),
        ("log_retention_days", "2", "one of 1, 3, 5"),
        ("runbook_url", "wiki", "an http(s) address"),
        ("uid", "0", "1"),
        ("client_port", "80", "1024"),
        ("peer_port", "22379", "change one"),
        ("user", "x; reboot", "lower-case letters"),
        ("group", "--help", "a letter first"),
        ("data_dir", "/var/lib", "a new folder"),
        ("data_dir", "/var/lib/../../root", "a new folder"),
        ("data_dir", "/var/lib/$(reboot)", "a new folder"),
        ("data_dir", "/var/lib/x\n", "a new folder"),
        ("conf_dir", "/var/lib/contiv-etcd/conf", "neither inside the other"),
        ("kubernetes_name", "Contiv", "lower-case letters"),
    ],
)
def test_a_wrong_setting_is_refused_with_its_name_and_the_cure(key, value, cure):
    with pytest.raises(SettingsError, match=rf"contiv\W.*{key}.*{re.escape(cure)}"):
        load({f"contiv.{key}": value})


@pytest.mark.parametrize("kind", ["t3a.small", "m7i-flex.large", "c5.12xlarge", "g5.xlarge"])
def test_x86_instance_types_are_accepted(kind):
    assert ContivSettings(instance_type=kind).instance_type == kind


def test_three_nodes_with_encrypted_disks_are_replaced_one_at_a_time(template):
    group = only(template, "AWS::EKS::Nodegroup")
    assert set(group["ScalingConfig"].values()) == {len(group["Subnets"])} == {3}
    assert group["UpdateConfig"] == {"MaxUnavailable": 1}
    assert group["NodeRepairConfig"] == {"Enabled": True, "MaxParallelNodesRepairedCount": 1}
    assert "InstanceTypes" not in group, "changing it would replace the whole group"
    data = only(template, "AWS::EC2::LaunchTemplate")["LaunchTemplateData"]
    assert data["MetadataOptions"]["HttpTokens"] == "required"
    assert [disk["Ebs"]["Encrypted"] for disk in data["BlockDeviceMappings"]] == [True]


def test_every_container_has_probes_requests_and_priority(template):
    sets = daemon_sets(template)
    assert sets.keys() == {"contiv-etcd", "contiv-etcd-proxy"}
    assert sets["contiv-etcd"]["updateStrategy"]["rollingUpdate"] == {"maxUnavailable": 1}
    for pod in (spec["template"]["spec"] for spec in sets.values()):
        assert pod["priorityClassName"] == "system-node-critical"
        for container in pod["containers"]:
            assert {"startupProbe", "livenessProbe", "readinessProbe"} <= container.keys()
            assert container["resources"]["requests"].keys() == {"cpu", "memory"}


@pytest.mark.parametrize("account", ["contiv-etcd", "contiv-etcd-proxy"])
def test_a_role_trusts_only_its_service_account(template, account):
    def lookup(*_):
        return "arn:aws:iam::111122223333:oidc-provider/issuer"

    trust = json.loads(resolve(role_of(template, account)["AssumeRolePolicyDocument"], lookup))
    subject = f"system:serviceaccount:kube-system:{account}"
    assert trust["Statement"] == [
        {
            "Effect": "Allow",
            "Action": "sts:AssumeRoleWithWebIdentity",
            "Principal": {"Federated": lookup()},
            "Condition": {"StringEquals": {"issuer:aud": "sts.amazonaws.com", "issuer:sub": subject}},
        }
    ]


def test_proxies_may_read_their_secret_but_not_sign_or_touch_the_vault(template):
    (reference,) = role_of(template, "contiv-etcd-proxy")["ManagedPolicyArns"]
    policy = resolve(resources(template, "AWS::IAM::ManagedPolicy")[reference["Ref"]], placeholder)
    read, decrypt = policy["PolicyDocument"]["Statement"]
    assert set(read["Action"]) == {"secretsmanager:DescribeSecret", "secretsmanager:GetSecretValue"}
    assert [read["Resource"]] == list(resources(template, "AWS::SecretsManager::Secret"))
    assert decrypt["Action"] == "kms:Decrypt"
    assert decrypt["Condition"] == {
        "StringEquals": {"kms:ViaService": ["secretsmanager.us-east-1.amazonaws.com"]}
    }
    assert not resources(template, "AWS::IAM::Policy")


def test_pods_come_after_their_policy_account_and_nodes_and_so_go_before_them(template):
    holder = {
        (item["kind"], item["metadata"]["name"]): name
        for name, properties in resources(template, MANIFEST).items()
        for item in json.loads(resolve(properties["Manifest"], placeholder))
    }
    needs = dependencies(template)
    for name in daemon_sets(template):
        first = {holder["ValidatingAdmissionPolicyBinding", "contiv-etcd"], holder["ServiceAccount", name]}
        assert first <= needs[holder["DaemonSet", name]]
    assert resources(template, "AWS::EKS::Nodegroup").keys() <= needs[holder["DaemonSet", "contiv-etcd"]]


def test_it_has_the_fargate_etcds_alarms_on_the_metrics_of_its_own_agents(template):
    alarms, fargate = (
        {each["AlarmName"].split("-", 2)[2]: each for each in resources(stack, ALARM).values()}
        for stack in (template, synthesize().templates["etcd"])
    )
    assert alarms.keys() == fargate.keys()
    agent, _ = daemon_sets(template)["contiv-etcd"]["template"]["spec"]["containers"]
    environment = {each["name"]: each.get("value") for each in agent["env"]}
    assert [environment["AGENT_LOG_GROUP"]] == list(resources(template, "AWS::Logs::LogGroup"))
    for alarm in alarms.values():
        assert [each["Value"] for each in alarm["Dimensions"]] == [environment["AGENT_CLUSTER"]]
        assert alarm["AlarmActions"] == [template["Outputs"]["AlarmTopic"]["Value"]]
    assert alarms["no-leader"]["Statistic"] == "Maximum", "a node that stands by reports no leader"


def test_alarms_come_after_the_members_and_so_go_before_them(template):
    (members,) = (name for name in resources(template, MANIFEST) if name.startswith("ContivMembers"))
    needs = dependencies(template)
    assert {members in needs[alarm] for alarm in resources(template, ALARM)} == {True}


def test_members_may_only_add_to_their_own_encrypted_log(template):
    ((group, properties),) = resolve(resources(template, "AWS::Logs::LogGroup"), placeholder).items()
    policies = resolve(resources(template, "AWS::IAM::ManagedPolicy"), placeholder)
    write, encrypt = (
        statement
        for reference in role_of(template, "contiv-etcd")["ManagedPolicyArns"]
        for statement in policies[reference["Ref"]]["PolicyDocument"]["Statement"]
        if "logs" in str(statement)
    )
    assert write["Action"] == ["logs:CreateLogStream", "logs:PutLogEvents"]
    assert write["Resource"] == f"{group}.Arn"
    assert encrypt["Resource"] == properties["KmsKeyId"]
    assert encrypt["Condition"] == {"StringEquals": {"kms:ViaService": ["logs.us-east-1.amazonaws.com"]}}


def test_two_stores_in_another_app_pass_every_pack_and_share_no_name(theirs):
    assert stale(theirs) == set()
    template = theirs.templates["theirs"]
    names = [(item["kind"], item["metadata"]["name"]) for item in objects(template)]
    assert len(set(names)) == len(names) == 20
    groups = resources(template, "AWS::EKS::Nodegroup").values()
    assert [group["Labels"] for group in groups] == [{"contiv-etcd": "member"}, {"store": "member"}]
    assert [group["Subnets"] for group in groups] == [["subnet-a", "subnet-b", "subnet-c"]] * 2


def test_changed_settings_leave_no_default_behind(theirs):
    assert CHANGED.keys() == ContivSettings.model_fields.keys() - {"enabled"}
    second = {
        name: body for name, body in theirs.templates["theirs"]["Resources"].items() if name.startswith("Two")
    }
    text = json.dumps(second) + (theirs.folder / "theirs.assets.json").read_text()
    written = {
        "backup_retention_days": 30 * 86400,
        "alarm_emails": "network@example.com",
        "node_tags": "cost-centre",
    }
    for value in (CHANGED | written).values():
        assert re.search(rf"(?<!\w){re.escape(str(value))}\b", text), value
    assert not re.findall(r"\b(823|22379|22380|contiv-?etcd|t3\.medium)\b", json.dumps(second))


def test_the_proxy_pins_what_the_agent_pins():
    proxy, agent = (
        set((ROOT / folder / "requirements.txt").read_text().split())
        for folder in ("contiv_etcd/proxy", "etcd_agent/runtime")
    )
    assert proxy < agent


def test_its_outputs_differ_from_those_of_an_etcd_service_of_the_same_name(theirs):
    (template,) = theirs.templates.values()
    described = {each.get("Description", ""): key for key, each in template["Outputs"].items()}
    assert by_cluster(described).keys() == {"One-contiv", "Two-contiv"}
