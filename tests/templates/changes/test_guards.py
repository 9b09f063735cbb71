"""Tests that the guards refuse an accidental change before any stack is updated.

Each refusal must also say how to make the change on purpose.
"""

import re

from aws_cdk import NestedStack, Stack
from aws_cdk import aws_ec2 as ec2
from aws_cdk.assertions import Template

from etcd_fargate import EtcdService, EtcdSettings
from platform_app.guards import source_guard
from platform_app.settings.loading import load
from platform_app.stacks import Platform
from tests.support import vpc
from tests.support.synth import ETCD_ONLY, new_app, only
from tests.templates.changes.cloudformation import CloudFormation
from tests.templates.changes.effects import GUARDED, ROLLS_ETCD, effects
from tests.templates.changes.stacks import LOOKUP, deployable, stacks

PLACE = {"account": vpc.EXISTING["account"], "region": vpc.EXISTING["region"]}
IN_THEIR_VPC = ETCD_ONLY | PLACE | {"network": {"vpc_id": vpc.VPC_ID, "subnet_ids": vpc.subnet_ids(1)}}


def refusal(account, wanted):
    """Asserts that the guards refuse the deployment, and returns the `--parameters` that they suggest."""
    deployment = account.deploy(wanted)
    assert effects(deployment) == {GUARDED}
    return {message.rpartition("add: --parameters ")[2] for message in deployment.guard_messages}


def source(**context):
    return source_guard(context).value


def test_a_file_is_the_same_however_it_is_named_and_in_every_checkout(tmp_path, monkeypatch):
    for checkout in (tmp_path / "mine", tmp_path / "ci/theirs"):
        checkout.mkdir(parents=True)
        monkeypatch.chdir(checkout)
        (checkout / "current.yaml").symlink_to("prod.yaml")
        names = ["prod.yaml", "./prod.yaml", "eu/../prod.yaml", "current.yaml", str(checkout / "prod.yaml")]
        assert {source(settings=name) for name in names} == {"prod.yaml"}
        assert source(settings="../config/prod.yaml") == "../config/prod.yaml"
        assert source(settings="/etc/prod.yaml") == "/etc/prod.yaml"


def test_other_files_and_other_keys_are_other_settings():
    contexts = [
        {},
        {"settings": "eu/prod.yaml"},
        {"settings": "us/prod.yaml"},
        {"settings": "us/prod.yaml", "etcd.members": "5"},
        {"etcd.members": "5"},
        {"etcd": {"members": 5}},
    ]
    assert len({source(**context) for context in contexts}) == len(contexts)


def test_protect_the_place_and_cdks_own_context_are_not_part_of_the_source():
    others = {"protect": "false", "region": "eu-west-1", "name": "a", "aws:cdk:enable-path-metadata": True}
    assert source(settings="prod.yaml", **others) == source(settings="prod.yaml")


def test_any_file_name_passes_its_own_guard_and_needs_no_quotes():
    guard = source_guard({"settings": "my (old) ${Token[1]} prod+é.yaml"})
    assert re.fullmatch(guard.pattern, guard.value)
    assert re.fullmatch(r"[\w%.]+", guard.value, re.ASCII)


def test_a_forgotten_file_changes_no_stack_and_creates_none(tmp_path, monkeypatch):
    def platform(context):
        app = new_app(LOOKUP | PLACE | {"eks.enabled": "false", "contiv.enabled": "false"} | context)
        Platform(app, load(app.node.get_all_context()))
        return deployable(app)

    monkeypatch.chdir(tmp_path)
    (tmp_path / "prod.yaml").write_text(f"network: {{vpc_id: {vpc.VPC_ID}}}")
    account, forgotten = CloudFormation(), platform({})
    account.deploy(platform({"settings": "prod.yaml"}))
    offered = {"Settings=contiv.enabled,eks.enabled", "NetworkVpcId=none"}
    assert refusal(account, forgotten) == offered
    assert refusal(account, [each for each in forgotten if each["name"] == "platform-etcd"]) == offered


def test_etcd_alone_moves_to_other_subnets_only_on_purpose():
    account, others = CloudFormation(), vpc.subnet_ids(1, "abd")
    account.deploy(stacks(IN_THEIR_VPC))
    moved = stacks(IN_THEIR_VPC | {"network": {"vpc_id": vpc.VPC_ID, "subnet_ids": others}})
    assert refusal(account, moved) == {f"NetworkSubnetIds={','.join(others)}"}
    assert effects(account.deploy(moved, on_purpose=True)) == {ROLLS_ETCD}


def test_naming_a_first_client_does_not_silently_revoke_the_default_one():
    account = CloudFormation()
    account.deploy(stacks(IN_THEIR_VPC))
    assert refusal(account, stacks(IN_THEIR_VPC | {"etcd": {"clients": ["orders"]}})) == {
        "EtcdClients=orders"
    }


def test_a_lock_is_neither_turned_off_nor_lengthened_by_accident():
    account = CloudFormation()
    account.deploy(stacks(IN_THEIR_VPC | {"etcd": {"lock_backups": True}}))
    assert refusal(account, stacks(IN_THEIR_VPC)) == {"EtcdLockBackups=off"}
    longer = {"lock_backups": True, "backup_retention_days": 3000}
    assert refusal(account, stacks(IN_THEIR_VPC | {"etcd": longer})) == {"EtcdLockBackups=3000-days"}


def test_a_cluster_in_another_region_does_not_take_over_the_replicas_stack():
    def cluster(region):
        return stacks(ETCD_ONLY | {"region": region, "etcd": {"replica_region": "eu-central-1"}})

    account = CloudFormation()
    account.deploy(cluster("eu-west-1"))
    moved = account.deploy(cluster("eu-north-1"))
    assert [message.rpartition(" ")[2] for message in moved.guard_messages] == ["Region=eu-north-1"]
    assert moved.updated_stacks == []


def test_the_construct_guards_a_stack_of_another_app():
    def build(namespace):
        app = new_app()
        stack = Stack(app, "theirs")
        settings = EtcdSettings(namespace=namespace)
        EtcdService(stack, "Shop", name="shop", vpc=ec2.Vpc(stack, "Vpc"), settings=settings)
        return deployable(app)

    account, after = CloudFormation(), build("other.local")
    account.deploy(build("shop.local"))
    (offered,) = refusal(account, after)
    stack, parameter, value = re.split("[:=]", offered)
    assert (stack, value) == ("theirs", "other.local")
    assert after[0]["template"]["Parameters"][parameter]["Default"] == value


def test_a_nested_stack_gets_no_guard_because_it_would_keep_no_value():
    stack = NestedStack(Stack(new_app(), "theirs"), "Inner")
    EtcdService(stack, "Shop", name="shop", vpc=ec2.Vpc(stack, "Vpc"))
    assert "Parameters" not in Template.from_stack(stack).to_json()


def test_the_construct_takes_a_removed_load_balancer_off_its_service_without_a_feature_flag():
    app = new_app({"@aws-cdk/aws-ecs:removeEmptyLoadBalancers": False})
    stack = Stack(app, "theirs")
    EtcdService(stack, "Shop", name="shop", vpc=ec2.Vpc(stack, "Vpc"))
    assert only(deployable(app)[0]["template"], "AWS::ECS::Service")["LoadBalancers"] == []
