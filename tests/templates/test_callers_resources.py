"""Tests the constructs with a KMS key, an SNS topic and security groups that the caller provides."""

import json
import re

import pytest
from aws_cdk import Annotations, CfnParameter, Environment, Fn, RemovalPolicy, Stack
from aws_cdk import aws_ec2 as ec2
from aws_cdk import aws_iam as iam
from aws_cdk import aws_kms as kms
from aws_cdk import aws_sns as sns

from contiv_etcd import ContivEtcd
from etcd_fargate import EtcdService, EtcdSettings
from platform_app.compliance import PACKS, enforce
from platform_app.settings import ComplianceSettings, Settings
from platform_app.stacks import Platform
from tests.support.intrinsics import resolve
from tests.support.own_stack import imported_vpc
from tests.support.synth import assemble, new_app, only, resources, warnings
from tests.templates.changes.cloudformation import CloudFormation
from tests.templates.changes.stacks import deployable

ACCOUNT, REGION = "111122223333", "ap-southeast-2"
HERE = Environment(account=ACCOUNT, region=REGION)
KEY = f"arn:aws:kms:{REGION}:{ACCOUNT}:key/1234abcd-12ab-34cd-56ef-1234567890ab"
TOPIC = f"arn:aws:sns:{REGION}:{ACCOUNT}:pager"
LOGS, ALARMS = f"logs.{REGION}.amazonaws.com", "cloudwatch.amazonaws.com"
SHARED = {"load_balancer": True, "allowed_accounts": ["444455556666"]}
FOREIGN_ROLE = "arn:aws:iam::444455556666:role/Orders"


def new_stack(app=None, name="theirs"):
    return Stack(app or new_app(), name, env=HERE)


def cluster(stack, name="shop", settings=None, **arguments):
    vpc = stack.node.try_find_child("Vpc") or imported_vpc(stack)
    settings = EtcdSettings(version="3.7.2", namespace=f"{name}.local", **(settings or {}))
    return EtcdService(stack, name, name=name, vpc=vpc, settings=settings, **arguments)


def principals(statements):
    return [value for each in statements if each["Effect"] == "Allow" for value in each["Principal"].values()]


def messages(assembly):
    """Returns the text of each synth warning, by its id."""
    entries = [
        entry["data"]
        for path in assembly.folder.glob("*.metadata.json")
        for listed in json.loads(path.read_text()).values()
        for entry in listed
        if entry["type"] == "aws:cdk:warning"
    ]
    return {re.search(r"\[ack: ([^]]+)\]", text)[1]: text for text in entries}


def test_a_key_and_a_topic_of_the_app_serve_every_cluster_and_pass_every_pack():
    app = new_app()
    enforce(app, ComplianceSettings(packs=list(PACKS)))
    place = {"account": ACCOUNT, "region": REGION}
    off = {"enabled": False}
    platform = Platform(app, Settings.model_validate(place | {"etcd": off, "contiv": off}))
    base, stack = new_stack(app, "base"), new_stack(app)
    key, topic_key = (kms.Key(base, id, enable_key_rotation=True) for id in ("Data", "Pager"))
    topic = sns.Topic(base, "Topic", master_key=topic_key, enforce_ssl=True)
    given = {"encryption_key": key, "alarm_topic": topic}
    etcd = cluster(stack, settings=SHARED | {"replica_region": "eu-west-1"}, **given)
    etcd.grant_client(iam.ArnPrincipal(FOREIGN_ROLE))
    ContivEtcd(stack, "Contiv", name="shop", cluster=platform.cluster, vpc=platform.vpc(stack), **given)
    cluster(base, "bank", encryption_key=key)

    assembly = assemble(app)
    assert not [id for id in warnings(assembly) if id.startswith("etcd-agent:")]
    theirs = resolve(assembly.templates["theirs"], lambda name, _: f"{name}:oidc-provider/issuer")
    assert {each["KeyUsage"] for each in resources(theirs, "AWS::KMS::Key").values()} == {"SIGN_VERIFY"}
    assert not resources(theirs, "AWS::SNS::Topic")
    used = re.findall(r'"(?:KmsKeyId|KMSMasterKeyID)": "([^"]+)"', json.dumps(theirs))
    assert len(used) == 6, "a vault, a secret and a log group for each of the two"
    assert all(re.fullmatch(r"base:.*Data.*", each) for each in used)
    for alarm in resources(theirs, "AWS::CloudWatch::Alarm").values():
        (action,) = {*alarm["AlarmActions"], *alarm["OKActions"]}
        assert re.fullmatch(r"base:.*Topic.*", action)

    made = resolve(assembly.templates["base"], lambda name, _: name)

    def policy(construct):
        name = base.get_logical_id(construct.node.default_child)
        properties = made["Resources"][name]["Properties"]
        return (properties.get("KeyPolicy") or properties["PolicyDocument"])["Statement"]

    root, other = (f"arn:aws:iam::{account}:root" for account in (ACCOUNT, "444455556666"))
    assert sorted(principals(policy(key))) == [root, other, ALARMS, LOGS]
    assert principals(policy(topic_key)) == [root, ALARMS]
    on_topic = policy(topic.node.find_child("Policy"))
    assert ALARMS in principals(on_topic)
    assert len({each["Sid"] for each in on_topic}) == len(on_topic)


def test_a_topic_keeps_the_default_policy_and_one_that_it_gets_later_admits_the_alarms():
    stack = new_stack()
    plain, restricted = sns.Topic(stack, "Plain"), sns.Topic(stack, "Restricted")
    cluster(stack, alarm_topic=plain)
    cluster(stack, "bank", alarm_topic=restricted)
    restricted.grant_publish(iam.ServicePrincipal("events.amazonaws.com"))
    policy = only(assemble(stack.node.root).templates["theirs"], "AWS::SNS::TopicPolicy")
    assert policy["Topics"] == [stack.resolve(restricted.topic_arn)]
    assert ALARMS in json.dumps(policy)


def test_a_policy_that_stands_beside_its_topic_admits_the_alarms_too():
    stack = new_stack()
    pager, other = sns.Topic(stack, "Pager"), sns.Topic(stack, "Other")
    cluster(stack, alarm_topic=pager)
    events = [iam.ServicePrincipal("events.amazonaws.com")]
    for topic in (pager, other):
        statement = iam.PolicyStatement(principals=events, actions=["sns:Publish"], resources=["*"])
        sns.TopicPolicy(stack, f"Of{topic.node.id}", topics=[topic]).document.add_statements(statement)
    policies = resources(assemble(stack.node.root).templates["theirs"], "AWS::SNS::TopicPolicy")
    assert [ALARMS in json.dumps(each) for each in policies.values()] == [True, False]


def test_a_topic_in_another_accounts_stack_still_admits_that_accounts_own_alarms():
    stack = new_stack()
    base = Stack(stack.node.root, "base", env=Environment(account="444455556666", region=REGION))
    cluster(stack, alarm_topic=sns.Topic(base, "Topic", topic_name="pager"))
    policy = only(assemble(stack.node.root).templates["base"], "AWS::SNS::TopicPolicy")
    assert [each["Condition"]["StringEquals"] for each in policy["PolicyDocument"]["Statement"]] == [
        {"AWS:SourceOwner": "444455556666"},
        {"aws:SourceAccount": ACCOUNT},
    ]
    assert base in stack.dependencies


def test_a_key_that_a_stack_of_another_region_imported_is_used_through_its_own_region():
    stack = new_stack()
    elsewhere = Stack(stack.node.root, "base", env=Environment(account=ACCOUNT, region="us-east-1"))
    cluster(stack, encryption_key=kms.Key.from_key_arn(elsewhere, "Key", KEY))
    template = json.dumps(assemble(stack.node.root).templates["theirs"])
    assert f"s3.{REGION}.amazonaws.com" in template and "us-east-1" not in template


@pytest.mark.parametrize(
    ("make", "expected"),
    [
        (lambda s: kms.Key.from_key_arn(s, "It", CfnParameter(s, "Arn").value_as_string), {"keyCanChange"}),
        (lambda s: kms.Key.from_key_arn(s, "It", Fn.import_value("key")), set()),
        (
            lambda s: kms.Key.from_cfn_key(kms.CfnKey(s, "It", key_policy={"Statement": []})),
            {"keyNotRetained"},
        ),
    ],
)
def test_synth_warns_of_a_key_that_could_change_unseen_or_has_no_deletion_policy(make, expected):
    cluster(stack := new_stack(), encryption_key=make(stack))
    said = {id.removeprefix("etcd-agent:") for id in warnings(assemble(stack.node.root))}
    assert said & {"keyCanChange", "keyNotRetained"} == expected


def imported(stack):
    """Adds two clusters to the stack: one with an imported key, and one with an imported topic and group."""
    key = kms.Key.from_key_arn(stack, "Key", KEY)
    etcd = cluster(stack, settings=SHARED, encryption_key=key)
    etcd.grant_client(iam.ArnPrincipal(FOREIGN_ROLE))
    group = ec2.SecurityGroup.from_security_group_id(stack, "Group", "sg-1")
    cluster(
        stack, "bank", alarm_topic=sns.Topic.from_topic_arn(stack, "Topic", TOPIC), security_groups=[group]
    )


def test_synth_prints_the_statements_that_an_imported_key_needs():
    imported(stack := new_stack())
    said = messages(assemble(stack.node.root))

    def needed(id):
        return json.loads(re.search(r"allow this: (.*) \[ack", said[f"etcd-agent:{id}"])[1])

    assert principals(needed("importedKey")) == [LOGS, f"arn:aws:iam::{ACCOUNT}:root"]
    assert principals(needed("importedKeyForAlarms")) == [ALARMS]
    (shared,) = needed("importedKeyForOtherAccounts")
    assert shared["Condition"]["ArnEquals"] == {"aws:PrincipalArn": FOREIGN_ROLE}
    assert "sns:Publish" in said["etcd-agent:importedTopic"]
    assert "port 2380" in said["etcd-fargate:importedSecurityGroup"]


def test_the_statements_are_plain_text_even_for_a_stack_without_an_env():
    stack = Stack(new_app(), "theirs")
    cluster(stack, encryption_key=kms.Key.from_key_arn(stack, "Key", Fn.import_value("key")))
    said = messages(assemble(stack.node.root))["etcd-agent:importedKey"]
    assert '{"Service": "logs.<AWS::Region>.amazonaws.com"}' in said


def test_a_key_in_another_accounts_stack_admits_this_account_and_is_deployed_first():
    stack = new_stack()
    central = Stack(stack.node.root, "central", env=Environment(account="444455556666", region=REGION))
    cluster(stack, encryption_key=kms.Key(central, "Key"))
    policy = only(assemble(stack.node.root).templates["central"], "AWS::KMS::Key")["KeyPolicy"]
    assert f"arn:aws:iam::{ACCOUNT}:root" in principals(policy["Statement"])
    assert stack.dependencies == [central]


def test_a_warning_about_an_import_can_be_acknowledged_on_the_construct():
    imported(stack := new_stack())
    for id in ("importedKey", "importedKeyForAlarms"):
        Annotations.of(stack.node.find_child("shop")).acknowledge_warning(f"etcd-agent:{id}")
    left = {id for id in warnings(assemble(stack.node.root)) if "importedKey" in id}
    assert left == {"etcd-agent:importedKeyForOtherAccounts"}


def test_synth_warns_of_a_key_that_the_backups_would_outlive():
    stack = new_stack()
    cluster(stack, encryption_key=kms.Key(stack, "Key", removal_policy=RemovalPolicy.DESTROY))
    assert "etcd-agent:keyNotRetained" in warnings(assemble(stack.node.root))


@pytest.mark.parametrize(
    ("argument", "make", "problem"),
    [
        ("encryption_key", lambda s: kms.Alias.from_alias_name(s, "It", "alias/ours"), "is an alias"),
        ("encryption_key", lambda s: kms.Key(s, "It").add_alias("alias/ours"), "is an alias"),
        (
            "encryption_key",
            lambda s: kms.Key.from_key_arn(s, "It", KEY.replace(REGION, "eu-west-1")),
            f"its encryption_key in eu-west-1: pass one in {REGION}",
        ),
        (
            "alarm_topic",
            lambda s: sns.Topic.from_topic_arn(s, "It", TOPIC.replace(REGION, "eu-west-1")),
            "its alarm_topic in eu-west-1",
        ),
        ("encryption_key", lambda s: kms.Key(s, "It", key_spec=kms.KeySpec.RSA_2048), "pass a symmetric one"),
        ("alarm_topic", lambda s: sns.Topic(s, "It", fifo=True), "is a FIFO topic"),
        (
            "alarm_topic",
            lambda s: sns.Topic(s, "It", master_key=kms.Alias.from_alias_name(s, "Key", "alias/aws/sns")),
            "is encrypted with aws/sns",
        ),
        (
            "security_groups",
            lambda s: [ec2.SecurityGroup.from_security_group_id(s, id, f"sg-{id}") for id in "abcde"],
            "room for only 4 more security_groups",
        ),
    ],
)
def test_what_could_not_work_is_refused(argument, make, problem):
    stack = new_stack()
    with pytest.raises(ValueError, match=problem):
        cluster(stack, **{argument: make(stack)})


def test_nobody_is_subscribed_to_all_of_a_callers_topic():
    stack = new_stack()
    with pytest.raises(ValueError, match="subscribe the addresses to your topic"):
        cluster(stack, settings={"alarm_emails": ["a@example.com"]}, alarm_topic=sns.Topic(stack, "Topic"))


def test_a_deployed_cluster_keeps_its_key():
    def with_key(make):
        cluster(stack := new_stack(), encryption_key=make(stack))
        return deployable(stack.node.root)

    def refusals(before, after):
        account = CloudFormation()
        account.deploy(before)
        return account.deploy(after).guard_messages

    own = with_key(lambda _: None)
    first, again, second = (with_key(lambda s, id=id: kms.Key(s, id)) for id in ("A", "A", "B"))
    by_arn = with_key(lambda s: kms.Key.from_key_arn(s, "A", KEY))
    # Simulate a deployed stack that lacks the encryption key's guard, by renaming that parameter.
    unguarded = json.loads(re.sub(r"GuardsEncryptionKey", "GuardsOther", json.dumps(own)))
    assert unguarded != own
    assert not refusals(first, again)
    assert not refusals(unguarded, own)
    for before, after in [(own, first), (first, own), (first, second), (first, by_arn), (unguarded, first)]:
        assert any("restore into a new cluster" in message for message in refusals(before, after))


def test_a_key_from_another_stacks_export_is_guarded_by_the_exports_name():
    def guards(export):
        stack = new_stack()
        cluster(stack, encryption_key=kms.Key.from_key_arn(stack, "Key", Fn.import_value(export)))
        return assemble(stack.node.root).templates["theirs"]["Parameters"]

    assert guards("one") == guards("one") != guards("two")


def test_the_tasks_get_the_callers_groups_and_those_get_none_of_our_rules():
    base = new_stack(name="base")
    group = ec2.SecurityGroup(base, "Group", vpc=imported_vpc(base), allow_all_outbound=False)
    group.add_ingress_rule(ec2.Peer.ipv4("10.0.0.0/8"), ec2.Port.tcp(2381))
    group.add_ingress_rule(ec2.Peer.ipv4("10.0.0.0/8"), ec2.Port.all_udp())
    stack = new_stack(base.node.root)
    etcd = cluster(stack, settings=SHARED | {"allowed_cidrs": ["10.8.0.0/16"]}, security_groups=[group])
    etcd.allow_from(ec2.SecurityGroup(stack, "Client", vpc=stack.node.find_child("Vpc")))
    etcd.service.connections.allow_from(ec2.Peer.ipv4("10.9.0.0/16"), ec2.Port.tcp(2379))

    templates = assemble(base.node.root).templates
    made = resolve(templates["theirs"], lambda name, _: name)
    ours, theirs = only(made, "AWS::ECS::Service")["NetworkConfiguration"]["AwsvpcConfiguration"][
        "SecurityGroups"
    ]
    assert ours.startswith("shopMembers") and theirs.startswith("base:")
    assert json.dumps(made).count(theirs) == 1
    assert len(templates["base"]["Resources"]) == 1
    assert len(only(templates["base"], "AWS::EC2::SecurityGroup")["SecurityGroupIngress"]) == 2


@pytest.mark.parametrize(
    "add_rule",
    [
        lambda group, _: group.add_ingress_rule(ec2.Peer.ipv4("10.0.0.0/8"), ec2.Port.tcp_range(2000, 3000)),
        lambda group, _: group.connections.allow_internally(ec2.Port.all_traffic()),
        lambda group, other: other.connections.allow_to(group, ec2.Port.tcp(2380)),
    ],
    ids=["a range", "all traffic", "from another stack"],
)
def test_a_callers_group_may_not_open_the_peer_port(add_rule):
    stack = new_stack()
    group = ec2.SecurityGroup(stack, "Group", vpc=imported_vpc(stack))
    cluster(stack, security_groups=[group])
    other = new_stack(stack.node.root, "other")
    add_rule(group, ec2.SecurityGroup(other, "Group", vpc=imported_vpc(other)))
    with pytest.raises(
        RuntimeError, match="theirs/Group is in security_groups, and has a rule that would open"
    ):
        assemble(stack.node.root)
