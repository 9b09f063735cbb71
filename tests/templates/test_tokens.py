"""Tests that each setting either accepts a CDK token, or says that its value must be known at synth."""

import json
import re
from functools import reduce

import pytest
from aws_cdk import CfnCondition, CfnParameter, Fn, Stack
from aws_cdk import aws_ec2 as ec2
from aws_cdk import aws_iam as iam
from pydantic import ValidationError

from contiv_etcd import ContivEtcd, ContivSettings
from eks_karpenter import EksPlatform, EksSettings
from etcd_agent.nag import acknowledge
from etcd_fargate import EtcdService, EtcdSettings
from platform_app.compliance import PACKS, enforce
from platform_app.settings import ComplianceSettings, Settings, schema
from platform_app.settings.loading import load
from tests.support.compliance import stale
from tests.support.own_stack import imported_vpc
from tests.support.settings import nested
from tests.support.synth import assemble, new_app, resources
from tests.templates.changes.table import CHANGES

ROLE = ["role.policy_arns", "role.statements[].conditions", "role.statements[].resources"]
# The settings that accept a token.
PASSED_ON = {
    *(f"{part}.log_retention_days" for part in ("etcd", "eks", "contiv")),
    *(f"{part}.{key}" for part in ("etcd", "contiv") for key in ("alarm_emails", "runbook_url")),
    *(f"etcd.{key}" for key in ("allowed_cidrs", "metrics_cidrs", "dns_servers", "allowed_accounts")),
    *(f"contiv.{key}" for key in ("instance_type", "disk_gib", "node_tags")),
    *(f"eks.{key}" for key in ("public_cidrs", "private_cidrs", "node_policy_arns")),
    *(f"eks.{key}" for key in ("admin_role_arns", "access[].role_arn")),
    *(f"eks.addons.<name>.{key}" for key in ("version", "configuration", *ROLE)),
    *(f"eks.charts.<name>.{key}" for key in ("version", "values", *ROLE)),
}


def parameter(stack, name, type="String"):
    made = CfnParameter(stack, name, type=type)
    return made.value_as_number if type == "Number" else made.value_as_string


@pytest.fixture(scope="module")
def stack():
    return Stack(new_app(), "theirs")


def messages(model, **values):
    with pytest.raises(ValidationError) as error:
        model(**values)
    return {".".join(map(str, each["loc"])): each["msg"] for each in error.value.errors()}


def test_each_setting_takes_a_token_or_says_that_it_has_to_be_known_at_synth(stack):
    text, number = parameter(stack, "Text"), parameter(stack, "Number", "Number")
    tokens = {str: text, int: number, bool: CfnCondition(stack, "If", expression=Fn.condition_equals(1, 2))}

    def as_token(value):
        if isinstance(value, dict):
            return {key: as_token(item) for key, item in value.items()}
        return [as_token(value[0])] if isinstance(value, list) else tokens[type(value)]

    taken, tried = set(), set()
    for key, change in CHANGES.items():
        path = key.replace("[]", ".0").split(".")
        item = schema.child(reduce(schema.child, path, schema.ROOT), 0)
        holds_sections = "properties" in item or "properties" in schema.child(item, 0)
        if path[0] not in ("etcd", "eks", "contiv") or holds_sections:
            continue
        tried.add(key)
        try:
            Settings.model_validate(nested(change.given, {key: as_token(change.to)}))
            taken.add(key)
        except ValidationError as error:
            assert all("has to be known at synth" in each["msg"] for each in error.errors()), (key, error)
    assert len(tried) > 100
    assert taken == PASSED_ON


def test_a_token_hides_no_other_mistake(stack):
    found = messages(EtcdSettings, namespace=Fn.import_value("a"), members=2, allowed_cidrs=["a"], cpus=1)
    assert found.keys() == {"namespace", "members", "allowed_cidrs.0", "cpus"}
    assert [key for key in found if "known at synth" in found[key]] == ["namespace"]


def test_what_synth_reads_inside_a_passed_value_has_to_be_known():
    token, chart = Fn.import_value("a"), {"repository": "https://example.com", "version": "1.0.0"}
    listed = Fn.split(",", token)
    for values in [
        {"private_cidrs": listed},
        {"charts": {"a": chart | {"values": {"zones": listed}}}},
        {"charts": {"a": chart | {"values": {token: 1}}}},
        {"charts": {"a": chart | {"repository": f"oci://example.com/{token}"}}},
        {"addons": {"vpc-cni": {"configuration": {"env": {"ENABLE_PREFIX_DELEGATION": token}}}}},
    ]:
        (message,) = messages(EksSettings, **values).values()
        assert "has to be known at synth" in message


def test_text_that_only_looks_like_a_token_is_not_taken_for_one():
    (message,) = messages(EtcdSettings, alarm_emails=["${Token[TOKEN.99999999]}"]).values()
    assert "must be an email address" in message


def test_text_from_a_file_or_the_context_stays_text_even_if_the_app_has_such_a_token():
    text = Fn.import_value("secret")
    settings = load({"eks": {"coredns_values": {"podAnnotations": {"a": text}}}, "etcd.image_revision": text})
    assert settings.eks.coredns_values["podAnnotations"]["a"] == settings.etcd.image_revision == text
    assert messages(EtcdSettings, image_revision=text)


def test_each_token_reaches_the_template_and_every_pack_passes():
    app = new_app()
    enforce(app, ComplianceSettings(packs=list(PACKS)))
    stack = Stack(app, "theirs")
    vpc = imported_vpc(stack)
    names = []

    def token(type="String"):
        names.append(f"Given{len(names)}")
        return parameter(stack, names[-1], type)

    def shared():
        return {"alarm_emails": [token()], "runbook_url": token(), "log_retention_days": token("Number")}

    etcd = EtcdSettings(
        **shared(),
        **{key: [token()] for key in ("allowed_cidrs", "metrics_cidrs", "dns_servers", "allowed_accounts")},
        load_balancer=True,
    )
    statement = {
        "actions": ["s3:GetObject"],
        "resources": [token(), f"{token()}/*"],
        "conditions": {"StringEquals": {"aws:ResourceAccount": token()}},
        "reason": "It reads every object.",
    }
    chart = {
        "repository": f"oci://{token()}.dkr.ecr.us-east-1.amazonaws.com/charts/shop",
        "version": token(),
        "role": {"service_account": "shop", "statements": [statement], "policy_arns": [token()]},
        "values": {
            "role": "${platform.role_arn}",
            "hosts": [f"{token()}.${{platform.cluster_name}}"],
            "port": token("Number"),
        },
    }
    eks = EksSettings(
        **{key: [token()] for key in ("public_cidrs", "private_cidrs", "node_policy_arns")},
        admin_role_arns=[token()],
        access=[{"role_arn": token(), "policy": "view", "namespaces": ["*"]}],
        log_retention_days=token("Number"),
        addons={"metrics-server": {"version": token(), "configuration": {"podLabels": {"team": token()}}}},
        charts={"shop": chart},
    )
    contiv = ContivSettings(
        **shared(), instance_type=token(), disk_gib=token("Number"), node_tags={"team": token()}
    )
    EtcdService(stack, "Etcd", name="shop", vpc=vpc, settings=etcd)
    cluster = EksPlatform(stack, "Eks", name="shop", vpc=vpc, settings=eks).cluster
    acknowledge(cluster.node.find_child("Resource"), "EKS1", reason="The settings name the ranges.")
    ContivEtcd(stack, "Contiv", name="shop", cluster=cluster, vpc=vpc, settings=contiv)

    assembly = assemble(app)
    assert stale(assembly) == set()
    text = json.dumps(assembly.templates["theirs"]["Resources"])
    assert set(re.findall(r'{"Ref": "(Given\d+)"}', text)) == set(names)
    assert not re.search(r"Token\[|e\+289|platform\.\w+}", text)


def test_a_vpcs_own_range_can_be_allowed_from_another_stack():
    app = new_app()
    vpc, stack = ec2.Vpc(Stack(app, "base"), "Vpc"), Stack(app, "theirs")
    EtcdService(
        stack, "Etcd", name="shop", vpc=vpc, settings=EtcdSettings(allowed_cidrs=[vpc.vpc_cidr_block])
    )
    (group,) = resources(assemble(app).templates["theirs"], "AWS::EC2::SecurityGroup").values()
    (rule,) = group["SecurityGroupIngress"]
    assert "CidrBlock" in rule["CidrIp"]["Fn::ImportValue"]
    assert rule["FromPort"] == 2379


def test_a_subscription_keeps_its_logical_id_when_another_address_goes():
    def subscriptions(*names):
        stack = Stack(new_app(), "theirs")
        emails = [parameter(stack, name) for name in names] + [Fn.import_value("address")]
        EtcdService(
            stack, "Etcd", name="a", vpc=imported_vpc(stack), settings=EtcdSettings(alarm_emails=emails)
        )
        found = resources(assemble(stack.node.root).templates["theirs"], "AWS::SNS::Subscription")
        return {(name, json.dumps(each["Endpoint"])) for name, each in found.items()}

    assert subscriptions("B") < subscriptions("A", "B")


def test_a_roles_access_entry_keeps_its_logical_id_from_one_synth_to_the_next():
    def entries(*names):
        app = new_app()
        stack, trusted = Stack(app, "theirs"), iam.AccountRootPrincipal()
        arns = [iam.Role(Stack(app, name), "Admin", assumed_by=trusted).role_arn for name in names]
        EksPlatform(
            stack, "Eks", name="a", vpc=imported_vpc(stack), settings=EksSettings(admin_role_arns=arns)
        )
        found = resources(assemble(app).templates["theirs"], "AWS::EKS::AccessEntry")
        return {(name, json.dumps(each["PrincipalArn"])) for name, each in found.items()}

    assert entries("b") < entries("a", "b")
