"""Tests EtcdService as an ordinary CDK construct in a user's own app."""

import inspect
import json
import re
from unittest.mock import Mock

import pytest
from aws_cdk import Duration, Fn, Stack
from aws_cdk import aws_ec2 as ec2
from aws_cdk import aws_eks_v2 as eks
from aws_cdk import aws_iam as iam

from contiv_etcd import ContivEtcd, ContivSettings
from eks_karpenter import EksPlatform, EksSettings
from etcd_agent.common.subnets import selected_subnets
from etcd_fargate import EtcdService, EtcdSettings, IEtcdService, ImportedEtcdService
from tests.support.own_stack import KEY, SECRET, stack_with_vpc, template
from tests.support.synth import assemble, only, resources, warnings
from tests.support.tools import ROOT


def role(stack):
    return iam.Role(stack, "Role", assumed_by=iam.AccountRootPrincipal())


def test_a_client_in_another_stack_connects_to_the_default_port_and_gets_grants():
    stack, vpc = stack_with_vpc()
    etcd = EtcdService(stack, "Etcd", name="shop", vpc=vpc)
    other = Stack(stack.node.root, "other")
    group, grantee = ec2.SecurityGroup(other, "Group", vpc=vpc), role(other)
    group.connections.allow_to_default_port(etcd)
    etcd.grant_client(grantee).apply_before(group)
    etcd.grant_operate(grantee).assert_success()

    made = template(other)
    rule = only(made, "AWS::EC2::SecurityGroupIngress")
    assert (rule["FromPort"], rule["ToPort"]) == (2379, 2379)
    (name,) = resources(made, "AWS::EC2::SecurityGroup")
    assert made["Resources"][name]["DependsOn"] == list(resources(made, "AWS::IAM::Policy"))
    assert not {"kms:Sign", "s3:DeleteObject"} & set(json.dumps(made).split('"'))
    assert not stack.dependencies


def test_a_client_in_another_app_connects_with_the_stacks_outputs():
    stack, vpc = stack_with_vpc()
    etcd = ImportedEtcdService(
        stack, "Etcd", security_group_id="sg-1", key_arn=KEY, clients={"orders": SECRET}
    )
    secret = etcd.connect("orders", peer=ec2.SecurityGroup(stack, "Group", vpc=vpc), grantee=role(stack))
    assert secret.secret_arn == SECRET

    made = template(stack)
    rule = only(made, "AWS::EC2::SecurityGroupIngress")
    assert (rule["GroupId"], rule["FromPort"], rule["ToPort"]) == ("sg-1", 2379, 2379)
    statements = only(made, "AWS::IAM::Policy")["PolicyDocument"]["Statement"]
    assert [statement["Resource"] for statement in statements] == [SECRET, KEY]


def test_members_run_in_the_subnets_that_are_given_even_by_id_alone():
    stack, vpc = stack_with_vpc()
    ids = ["subnet-1", "subnet-2", "subnet-3"]
    subnets = ec2.SubnetSelection(subnets=[ec2.Subnet.from_subnet_id(stack, id, id) for id in ids])
    EtcdService(stack, "Etcd", name="shop", vpc=vpc, vpc_subnets=subnets)
    service = only(template(stack), "AWS::ECS::Service")
    assert service["NetworkConfiguration"]["AwsvpcConfiguration"]["Subnets"] == ids


@pytest.mark.parametrize(
    ("zones", "members", "warned"), [("abc", 3, False), ("ab", 3, True), ("a", 1, False)]
)
def test_synth_warns_when_several_members_cannot_span_three_zones(zones, members, warned):
    stack, vpc = stack_with_vpc()
    subnets = ec2.SubnetSelection(availability_zones=[f"us-east-1{zone}" for zone in zones])
    settings = EtcdSettings(members=members)
    EtcdService(stack, "Etcd", name="shop", vpc=vpc, vpc_subnets=subnets, settings=settings)
    assert ("etcd-fargate:fewZones" in warnings(assemble(stack.node.root))) == warned


def test_metrics_and_children_can_be_built_on():
    stack, vpc = stack_with_vpc()
    etcd = EtcdService(stack, "Etcd", name="shop", vpc=vpc)
    metric = etcd.metric("HasLeader", statistic="Minimum", period=Duration.minutes(5))
    metric.create_alarm(stack, "Mine", threshold=7, evaluation_periods=1)
    assert etcd.task_definition.task_role.role_arn == etcd.role.role_arn
    assert etcd.alarms["no-leader"].metric.metric_name == "HasLeader"
    with pytest.raises(ValueError, match="no metric 'Leader': choose from HasLeader"):
        etcd.metric("Leader")

    alarms = resources(template(stack), "AWS::CloudWatch::Alarm").values()
    (mine,) = [alarm for alarm in alarms if alarm["Threshold"] == 7]
    assert (mine["MetricName"], mine["Statistic"], mine["Period"]) == ("HasLeader", "Minimum", 300)
    assert mine["Dimensions"] == [{"Name": "Cluster", "Value": "shop"}]


def test_a_name_known_only_at_deployment_stays_out_of_the_outputs_descriptions():
    stack, vpc = stack_with_vpc()
    EtcdService(stack, "Etcd", name=Fn.import_value("name"), vpc=vpc)
    descriptions = {output["Description"] for output in template(stack)["Outputs"].values()}
    assert "Vault of the etcd cluster theirs/Etcd/Backing" in descriptions


def test_members_may_ask_the_named_dns_servers_and_no_others():
    stack, vpc = stack_with_vpc()
    settings = EtcdSettings(dns_servers=["10.8.0.2", "10.9.0.0/28"])
    EtcdService(stack, "Etcd", name="shop", vpc=vpc, settings=settings)
    rules = only(template(stack), "AWS::EC2::SecurityGroup")["SecurityGroupEgress"]
    assert {(rule["CidrIp"], rule["IpProtocol"], rule["FromPort"], rule["ToPort"]) for rule in rules} == {
        ("0.0.0.0/0", "tcp", 443, 443),
        *((cidr, protocol, 53, 53) for cidr in ("10.8.0.2/32", "10.9.0.0/28") for protocol in ("udp", "tcp")),
    }


def test_an_owned_and_an_imported_cluster_have_one_type():
    assert issubclass(EtcdService, IEtcdService) and issubclass(ImportedEtcdService, IEtcdService)
    offered = {name for name in dir(ImportedEtcdService) if not name.startswith("_")}
    assert {"connect", "add_sidecar"} < offered <= set(dir(IEtcdService))


def test_no_construct_builds_from_settings_that_turn_it_off():
    stack, vpc = stack_with_vpc()
    cluster = eks.Cluster.from_cluster_attributes(stack, "Cluster", cluster_name="theirs")
    for construct, model, more in [
        (EtcdService, EtcdSettings, {}),
        (EksPlatform, EksSettings, {}),
        (ContivEtcd, ContivSettings, {"cluster": cluster}),
    ]:
        with pytest.raises(
            ValueError, match=f"theirs/{construct.__name__} was given settings with enabled=False"
        ):
            construct(stack, construct.__name__, name="shop", vpc=vpc, settings=model(enabled=False), **more)


def test_nothing_reads_the_private_values_of_cdks_structs():
    folders = ("contiv_etcd", "eks_karpenter", "etcd_agent", "etcd_fargate", "examples", "platform_app")
    files = [path for folder in folders for path in (ROOT / folder).rglob("*.py")]
    assert files
    assert [path for path in files if re.search(r"[.\"']_values\b", path.read_text())] == []


def test_every_field_of_a_subnet_selection_counts():
    vpc, selection = Mock(), Mock()
    selected_subnets(vpc, selection)
    fields = inspect.signature(ec2.SubnetSelection).parameters
    vpc.select_subnets.assert_called_once_with(**{name: getattr(selection, name) for name in fields})
