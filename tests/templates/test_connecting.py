"""Tests connecting clients from users' own stacks, and using the constructs in a user's own app."""

import json
import re

import pytest
from aws_cdk import App, Stack, Validations
from aws_cdk import aws_ec2 as ec2
from aws_cdk import aws_iam as iam
from cdk_nag import AwsSolutionsChecks

from contiv_etcd.settings import ContivSettings
from contiv_etcd.store import ContivEtcd
from eks_karpenter.checks import add_checks
from eks_karpenter.platform import EksPlatform
from eks_karpenter.settings import EksSettings
from etcd_agent.nag import acknowledge
from etcd_fargate.service import EtcdService
from etcd_fargate.settings import EtcdSettings
from examples.ecs_client import add_service
from examples.eks_client import add_pod
from examples.lambda_client import add_function
from platform_app.app import build
from platform_app.settings import Settings
from tests.support.intrinsics import resolve
from tests.support.synth import ETCD_ONLY, assemble, new_app, only, resources, synthesize


@pytest.fixture(scope="module")
def templates():
    app = new_app()
    platform = build(app, Settings(etcd=EtcdSettings(clients=("default", "other"), enforce_access=False)))
    add_service(platform)
    add_pod(platform)
    add_function(platform)
    return assemble(app).templates


def by_name(value):
    """Resolves each reference in `value` to the logical id or export name that it refers to."""
    return resolve(value, lambda name, _: name)


@pytest.mark.parametrize(
    ("part", "kind", "name"),
    [
        ("service", "ManagedPolicy", "TaskEtcdSidecarsTaskPolicy"),
        ("pod", "Policy", "AccountRole"),
        ("function", "Policy", "FunctionServiceRole"),
    ],
)
def test_a_client_may_read_its_own_secret_and_nothing_else(templates, part, kind, name):
    policies = by_name(resources(templates[part], f"AWS::IAM::{kind}"))
    (policy,) = [policy for id, policy in policies.items() if id.startswith(name)]
    read, decrypt = policy["PolicyDocument"]["Statement"]
    assert read["Action"] == ["secretsmanager:DescribeSecret", "secretsmanager:GetSecretValue"]
    assert "Clientdefault" in read["Resource"]
    assert decrypt["Action"] == "kms:Decrypt"
    assert "EncryptionKey" in decrypt["Resource"]
    assert decrypt["Condition"] == {
        "StringEquals": {"kms:ViaService": ["secretsmanager.us-east-1.amazonaws.com"]}
    }


@pytest.mark.parametrize("part", ["service", "function"])
def test_a_clients_own_stack_opens_the_client_port(templates, part):
    rule = by_name(only(templates[part], "AWS::EC2::SecurityGroupIngress"))
    assert (rule["FromPort"], rule["ToPort"]) == (2379, 2379)
    assert rule["GroupId"].startswith("platform-etcd:")
    assert [rule["SourceSecurityGroupId"]] == list(resources(templates[part], "AWS::EC2::SecurityGroup"))
    assert f"platform-{part}" not in json.dumps(templates["etcd"])


def test_the_function_runs_in_the_private_subnets_and_is_given_its_secrets_arn(templates):
    function = by_name(only(templates["function"], "AWS::Lambda::Function"))
    network = function["VpcConfig"]
    assert network["SecurityGroupIds"] == list(resources(templates["function"], "AWS::EC2::SecurityGroup"))
    members = by_name(only(templates["etcd"], "AWS::ECS::Service"))["NetworkConfiguration"]
    assert network["SubnetIds"] == members["AwsvpcConfiguration"]["Subnets"]
    assert "Clientdefault" in function["Environment"]["Variables"]["ETCD_SECRET"]


def test_connecting_a_pod_does_not_repeat_the_clusters_rule(templates):
    assert not resources(templates["pod"], "AWS::EC2::SecurityGroupIngress")
    kind = "AWS::EC2::SecurityGroupIngress"
    assert resources(templates["eks"], kind) == resources(synthesize().templates["eks"], kind)


def test_the_pods_manifest_holds_the_secrets_arn_and_never_its_value(templates):
    manifests = by_name(resources(templates["pod"], "Custom::AWSCDK-EKS-KubernetesResource")).values()
    objects = {item["kind"]: item for manifest in manifests for item in json.loads(manifest["Manifest"])}
    pod = objects["Deployment"]["spec"]["template"]["spec"]
    account = objects["ServiceAccount"]["metadata"]
    assert pod["serviceAccountName"] == account["name"]
    assert account["annotations"]["eks.amazonaws.com/role-arn"].startswith("AccountRole")
    assert "Clientdefault" in pod["initContainers"][0]["command"][-2]
    assert "{{resolve:" not in json.dumps(templates["pod"])


def test_a_client_is_renamed_in_three_deployments_none_of_which_drops_an_export_in_use():
    def deployment(clients, used):
        app = new_app()
        platform = build(
            app, Settings.model_validate(ETCD_ONLY | {"etcd": {"clients": clients, "enforce_access": False}})
        )
        stack = platform.stack("mine", "")
        group = ec2.SecurityGroup(stack, "Group", vpc=platform.vpc(stack))
        role = iam.Role(stack, "Role", assumed_by=iam.AccountRootPrincipal())
        if used:
            platform.etcd.connect(used, peer=group, grantee=role)
        made = assemble(app).templates
        exports = {each["Export"]["Name"] for each in made["etcd"]["Outputs"].values() if "Export" in each}
        return exports, set(
            re.findall(r'"Fn::ImportValue": "(platform-etcd:[^"]+)"', json.dumps(made["mine"]))
        )

    steps = [(["old"], "old"), (["old", "new"], "old"), (["old", "new"], "new"), (["new"], "new")]
    exports, imports = zip(*(deployment(*step) for step in steps), strict=True)
    # The etcd stack is deployed before the client's stack. Its exports must therefore cover the client's
    # imports from both the previous step and this step.
    for step in (1, 2, 3):
        assert imports[step - 1] | imports[step] <= exports[step]
    assert imports[0] - exports[3], "all at once, it would not deploy"
    assert deployment(["new"], None) == (exports[3], set()), "the last client could not be disconnected"


def test_an_undeclared_client_is_refused_by_name():
    platform = build(new_app(), Settings.model_validate(ETCD_ONLY))
    stack = platform.stack("mine", "")
    group = ec2.SecurityGroup(stack, "Group", vpc=platform.vpc(stack))
    with pytest.raises(ValueError, match="no client 'orders': add it to `clients`"):
        platform.etcd.connect("orders", peer=group, grantee=iam.ManagedPolicy(stack, "Policy"))


def test_each_construct_works_twice_in_one_stack_of_a_bare_app(tmp_path):
    app = App(outdir=str(tmp_path), builtin_cloud_formation_validation=False)
    Validations.of(app).add_plugins(AwsSolutionsChecks(app))
    add_checks(app)
    stack = Stack(app, "theirs")
    vpc = ec2.Vpc(stack, "Vpc")
    acknowledge(vpc, "VPC7", reason="Their VPC is not under test.")
    for name in ("a", "b"):
        EtcdService(
            stack, f"Etcd{name}", name=name, vpc=vpc, settings=EtcdSettings(namespace=f"{name}.local")
        )
        cluster = EksPlatform(stack, f"Eks{name}", name=name, vpc=vpc, settings=EksSettings()).cluster
        ContivEtcd(stack, f"Contiv{name}", name=name, cluster=cluster, vpc=vpc, settings=ContivSettings())
    template = assemble(app).templates["theirs"]
    for kind in ("AWS::ECS::Service", "AWS::EKS::Cluster", "AWS::EKS::Nodegroup"):
        assert len(resources(template, kind)) == 2
    alarms = [alarm["AlarmName"] for alarm in resources(template, "AWS::CloudWatch::Alarm").values()]
    assert len(set(alarms)) == len(alarms)
