"""Tests that a grant to a role in another account either works or is refused at synth with a reason."""

import json

import pytest
from aws_cdk import Environment, Stack
from aws_cdk import aws_ec2 as ec2
from aws_cdk import aws_ecs as ecs
from aws_cdk import aws_iam as iam

from etcd_fargate import ImportedEtcdService
from platform_app.app import build
from platform_app.settings import Settings
from tests.support.compliance import ALL_PACKS
from tests.support.etcd_stack import named
from tests.support.synth import ETCD_ONLY, assemble, new_app, only, resources, warnings

OWN, ALLOWED, STRANGER = "111122223333", "444455556666", "777788889999"
POLICY = "AWS::SecretsManager::ResourcePolicy"


def cluster(**settings):
    etcd = {
        "clients": ["orders", "billing"],
        "enforce_access": False,
        "load_balancer": True,
        "allowed_accounts": [ALLOWED],
    }
    settings = ETCD_ONLY | {"account": OWN, "region": "eu-west-1", "etcd": etcd} | settings
    return build(new_app(), Settings.model_validate(settings)).etcd


def arn(account, name="Orders"):
    return f"arn:aws:iam::{account}:role/team/{name}"


def imported(scope, account):
    return iam.Role.from_role_arn(Stack.of(scope), f"Role{account}", arn(account))


def their_stack(app):
    stack = Stack(app, "theirs", env=Environment(account=ALLOWED, region="eu-west-1"))
    vpc = ec2.Vpc.from_vpc_attributes(
        stack, "Vpc", vpc_id="vpc-1", availability_zones=["eu-west-1a"], private_subnet_ids=["subnet-1"]
    )
    return stack, ec2.SecurityGroup(stack, "Group", vpc=vpc)


def task_role(stack, **options):
    return iam.Role(stack, "Role", assumed_by=iam.ServicePrincipal("ecs-tasks.amazonaws.com"), **options)


def test_each_role_of_an_allowed_account_gets_one_secret_and_the_key_only_through_it():
    etcd = cluster(**ALL_PACKS)
    etcd.grant_client(imported(etcd, ALLOWED), "orders")
    etcd.grant_client(iam.ArnPrincipal(arn(ALLOWED, "Reports")), "orders")
    made = assemble(etcd.node.root).templates["etcd"]

    policy = named(only(made, POLICY))
    assert policy["SecretId"] == "EtcdBackingClientorders"
    key = made["Resources"]["EtcdBackingEncryptionKey61A75D1A"]["Properties"]["KeyPolicy"]["Statement"]
    account = {"Effect": "Allow", "Principal": {"AWS": f"arn:aws:iam::{ALLOWED}:root"}, "Resource": "*"}
    roles = [{"ArnEquals": {"aws:PrincipalArn": arn(ALLOWED, name)}} for name in ("Orders", "Reports")]
    read = ["secretsmanager:DescribeSecret", "secretsmanager:GetSecretValue"]
    assert policy["ResourcePolicy"]["Statement"] == [
        account | {"Action": read, "Condition": role} for role in roles
    ]
    through = {"StringEquals": {"kms:ViaService": "secretsmanager.eu-west-1.amazonaws.com"}}
    assert [each for each in key if ALLOWED in json.dumps(each)] == [
        account | {"Action": "kms:Decrypt", "Condition": role | through} for role in roles
    ]
    assert not resources(made, "AWS::IAM::Policy")


def test_allowing_an_account_or_granting_a_role_of_our_own_shares_no_secret():
    etcd = cluster()
    etcd.grant_client(imported(etcd, OWN), "orders")
    made = assemble(etcd.node.root).templates["etcd"]
    assert not resources(made, POLICY)
    assert ALLOWED not in json.dumps(resources(made, "AWS::KMS::Key"))
    assert only(made, "AWS::IAM::Policy")["Roles"] == ["Orders"]


def test_connecting_a_stack_of_an_allowed_account_makes_both_halves_of_the_grant_and_no_rule():
    etcd = cluster()
    stack, group = their_stack(etcd.node.root)
    etcd.connect("orders", peer=group, grantee=task_role(stack, role_name="Orders"))
    made = assemble(etcd.node.root).templates
    assert f"{ALLOWED}:role/Orders" in json.dumps(only(made["etcd"], POLICY))
    assert "Clientorders" in json.dumps(only(made["theirs"], "AWS::IAM::Policy"))
    assert not resources(made["theirs"], "AWS::EC2::SecurityGroupIngress")
    with pytest.raises(ValueError, match=r"another account cannot open port 2381 .*`etcd\.metrics_cidrs`"):
        etcd.allow_metrics_from(group)


def test_a_sidecar_in_an_allowed_account_is_granted_by_its_tasks_role():
    etcd = cluster()
    stack, _ = their_stack(etcd.node.root)
    task = ecs.FargateTaskDefinition(stack, "Task", task_role=task_role(stack, role_name="Orders"))
    etcd.add_sidecar(task.add_container("app", image=ecs.ContainerImage.from_registry("app")), "orders")
    (policy,) = etcd.node.find_child("Backing").node.find_child("Client-orders").node.children[1:]
    assert f"{ALLOWED}:role/Orders" in json.dumps(Stack.of(etcd).resolve(policy.document.to_json()))


def test_a_role_of_another_accounts_stack_needs_a_name():
    etcd = cluster()
    stack, _ = their_stack(etcd.node.root)
    etcd.grant_client(task_role(stack), "orders")
    with pytest.raises(RuntimeError, match=r"theirs/Role.*physical name must be explicit"):
        assemble(etcd.node.root)


def test_their_own_app_opens_its_endpoint_and_grants_its_role_the_secret_and_key_of_ours():
    stack, group = their_stack(new_app())
    key = f"arn:aws:kms:eu-west-1:{OWN}:key/1234abcd-12ab-34cd-56ef-1234567890ab"
    secret = f"arn:aws:secretsmanager:eu-west-1:{OWN}:secret:orders-AbCdEf"
    vpc = stack.node.find_child("Vpc")
    offer = ec2.InterfaceVpcEndpointService("com.amazonaws.vpce.eu-west-1.vpce-svc-0123456789abcdef0", 2379)
    endpoint = ec2.SecurityGroup(stack, "Endpoint", vpc=vpc)
    ec2.InterfaceVpcEndpoint(stack, "Link", vpc=vpc, service=offer, security_groups=[endpoint], open=False)
    etcd = ImportedEtcdService(
        stack, "Etcd", security_group_id=endpoint.security_group_id, key_arn=key, clients={"orders": secret}
    )
    etcd.connect("orders", peer=group, grantee=task_role(stack))
    made = assemble(stack.node.root).templates["theirs"]
    rule, link = only(made, "AWS::EC2::SecurityGroupIngress"), only(made, "AWS::EC2::VPCEndpoint")
    assert ([rule["GroupId"]], rule["ToPort"]) == (link["SecurityGroupIds"], 2379)
    assert not link["PrivateDnsEnabled"]
    statements = only(made, "AWS::IAM::Policy")["PolicyDocument"]["Statement"]
    assert [statement["Resource"] for statement in statements] == [secret, key]
    with pytest.raises(ValueError, match="import the cluster in a stack of that account"):
        etcd.grant_client(imported(stack, STRANGER), "orders")


def test_synth_says_why_a_grant_would_do_nothing_or_too_much():
    etcd = cluster()
    for stranger in (imported(etcd, STRANGER), iam.ArnPrincipal(arn(STRANGER))):
        with pytest.raises(ValueError, match=rf"grantee in {STRANGER}: add that to `etcd\.allowed_accounts`"):
            etcd.grant_client(stranger, "orders")
    policy = iam.ManagedPolicy(their_stack(etcd.node.root)[0], "Policy")
    session = f"arn:aws:sts::{ALLOWED}:assumed-role/Orders/x"
    vague = map(iam.ArnPrincipal, (f"arn:aws:iam::{ALLOWED}:root", arn(ALLOWED, "*"), session))
    for no_role in (iam.AccountPrincipal(ALLOWED), policy, *vague):
        with pytest.raises(ValueError, match=f"one role of account {ALLOWED} at a time"):
            etcd.grant_client(no_role, "orders")
    with pytest.raises(ValueError, match="call grant_operate on a role here"):
        etcd.grant_operate(imported(etcd, ALLOWED))


def test_a_grant_that_would_do_nothing_is_refused():
    etcd = cluster()
    stack = Stack.of(etcd)
    with pytest.raises(ValueError, match="pass the role"):
        etcd.grant_client(iam.ArnPrincipal(arn(stack.account)), "orders")
    key = f"arn:aws:kms:ap-south-1:{stack.account}:key/1"
    with pytest.raises(ValueError, match="import it in ap-south-1"):
        ImportedEtcdService(stack, "Far", security_group_id="sg-1", key_arn=key, clients={})


def test_a_stack_with_no_account_cannot_tell_and_says_so():
    etcd = cluster(account=None)
    with pytest.raises(ValueError, match=f"cannot tell if {ALLOWED} is another account: set `account`"):
        etcd.grant_client(imported(etcd, ALLOWED), "orders")
    etcd.grant_client(imported(etcd, STRANGER), "orders")
    assert "etcd-agent:accountNotSet" in warnings(assemble(etcd.node.root))
