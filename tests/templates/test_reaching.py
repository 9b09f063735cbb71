"""Tests the ways to reach etcd from outside the VPC: CIDR ranges, the metrics port and the load balancer."""

import json

import pytest
from aws_cdk import Stack
from aws_cdk import aws_ec2 as ec2

from etcd_agent.runtime.control.decision import LEAVE_SECONDS
from etcd_fargate import EtcdService, EtcdSettings, ImportedEtcdService
from tests.support.etcd_stack import container, environment, named, stack
from tests.support.own_stack import KEY, stack_with_vpc, template
from tests.support.synth import only, resources

ELB = "AWS::ElasticLoadBalancingV2::"
OFFERED = {"load_balancer": True, "allowed_accounts": ["444455556666"]}


def admitted(made):
    """Returns the port and the source of each ingress rule of the members' security group."""
    inline = only(made, "AWS::EC2::SecurityGroup").get("SecurityGroupIngress", [])
    rules = named([*inline, *resources(made, "AWS::EC2::SecurityGroupIngress").values()])
    assert all(rule["FromPort"] == rule["ToPort"] for rule in rules)
    return {(rule["ToPort"], rule.get("CidrIp") or rule["SourceSecurityGroupId"]) for rule in rules}


def test_by_default_only_members_are_admitted_and_there_is_no_load_balancer():
    made = stack()
    assert admitted(made) == {(2379, "EtcdMembers"), (2380, "EtcdMembers")}
    # The list must be present and empty. If the property were omitted, a deployed service would keep a load
    # balancer that has been turned off.
    assert only(made, "AWS::ECS::Service")["LoadBalancers"] == []
    assert "AGENT_HEALTH_PORT" not in environment(made)


def test_each_range_opens_only_its_own_port_and_replaces_no_member():
    made = stack(allowed_cidrs=["10.8.0.0/16"], metrics_cidrs=["10.9.0.0/24"])
    assert admitted(made) - admitted(stack()) == {(2379, "10.8.0.0/16"), (2381, "10.9.0.0/24")}
    assert container(made) == container(stack())


@pytest.mark.parametrize("imported", [False, True])
def test_prometheus_gets_the_metrics_port_by_rules_in_its_own_stack(imported):
    theirs, vpc = stack_with_vpc()
    other = Stack(theirs.node.root, "other")
    if imported:
        etcd = ImportedEtcdService(other, "Etcd", security_group_id="sg-1", key_arn=KEY, clients={})
    else:
        etcd = EtcdService(theirs, "Etcd", name="shop", vpc=vpc)
    etcd.allow_metrics_from(ec2.SecurityGroup(other, "Prometheus", vpc=vpc, allow_all_outbound=False))
    made = template(other)
    for direction in ("Ingress", "Egress"):
        rule = only(made, f"AWS::EC2::SecurityGroup{direction}")
        assert (rule["FromPort"], rule["ToPort"]) == (2381, 2381)
    assert not theirs.dependencies


def test_the_load_balancer_is_internal_passes_tls_through_and_admits_whom_the_members_do():
    made = stack(**OFFERED)
    balancer, listener = (named(only(made, ELB + kind)) for kind in ("LoadBalancer", "Listener"))
    assert (balancer["Scheme"], balancer["SecurityGroups"]) == ("internal", ["EtcdMembers"])
    assert {"Key": "load_balancing.cross_zone.enabled", "Value": "true"} in balancer["LoadBalancerAttributes"]
    assert (listener["Protocol"], listener["Port"]) == ("TCP", 2379)
    (target,) = named(only(made, "AWS::ECS::Service")["LoadBalancers"])
    assert (target["ContainerPort"], target["TargetGroupArn"]) == (2379, "EtcdBalancingTargets")
    assert admitted(made) - admitted(stack()) == {(2382, "EtcdMembers")}
    assert named(made["Outputs"]["LoadBalancer"]["Value"]) == "https://EtcdBalancingBalancer:2379"
    assert "EtcdBalancingBalancer" in json.loads(environment(made)["AGENT_DNS_NAMES"])


def test_the_load_balancer_asks_the_agent_and_is_as_patient_as_the_containers_check():
    made = stack(**OFFERED)
    group, check = only(made, ELB + "TargetGroup"), container(made)["HealthCheck"]
    assert group["HealthCheckProtocol"] == "HTTP"
    assert group["HealthCheckPort"] == environment(made)["AGENT_HEALTH_PORT"]
    assert group["HealthCheckTimeoutSeconds"] >= check["Timeout"]
    first_to_last_failure = (group["UnhealthyThresholdCount"] - 1) * group["HealthCheckIntervalSeconds"]
    assert first_to_last_failure >= check["StartPeriod"] + check["Retries"] * check["Interval"]


def test_the_load_balancer_takes_one_subnet_in_each_of_the_members_zones():
    theirs, vpc = stack_with_vpc()
    subnets = [
        ec2.Subnet.from_subnet_attributes(theirs, id, subnet_id=id, availability_zone=f"us-east-1{id[-2]}")
        for id in ("subnet-a1", "subnet-a2", "subnet-b1", "subnet-c1")
    ]
    selection, settings = ec2.SubnetSelection(subnets=subnets), EtcdSettings(load_balancer=True)
    EtcdService(theirs, "Etcd", name="shop", vpc=vpc, vpc_subnets=selection, settings=settings)
    made = template(theirs)
    assert only(made, ELB + "LoadBalancer")["Subnets"] == ["subnet-a1", "subnet-b1", "subnet-c1"]
    assert not resources(made, "AWS::EC2::VPCEndpointService")


def test_the_endpoint_service_is_offered_to_the_allowed_accounts_alone():
    made = stack(**OFFERED)
    permissions = named(only(made, "AWS::EC2::VPCEndpointServicePermissions"))
    assert permissions["AllowedPrincipals"] == ["arn:aws:iam::444455556666:root"]
    assert only(made, ELB + "LoadBalancer")["EnforceSecurityGroupInboundRulesOnPrivateLinkTraffic"] == "off"
    name = named(made["Outputs"]["EndpointService"]["Value"])
    assert name == "com.amazonaws.vpce.us-east-1.EtcdBalancingEndpointService"


def test_on_spot_draining_leaves_a_member_time_to_leave_and_a_minute_to_save_its_disk():
    def draining_seconds(**settings):
        attributes = only(stack(load_balancer=True, **settings), ELB + "TargetGroup")["TargetGroupAttributes"]
        return int(
            {each["Key"]: each["Value"] for each in attributes}["deregistration_delay.timeout_seconds"]
        )

    spot_notice_seconds = 120
    assert 0 < draining_seconds(spot=True) <= spot_notice_seconds - LEAVE_SECONDS - 60
    assert draining_seconds() == 120
