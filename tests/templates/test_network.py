"""Tests the template of the network stack."""

import json

import pytest

from tests.support.synth import ETCD_ONLY, example, only, resources, synthesize

NETWORK_ONLY = ETCD_ONLY | {"etcd": {"enabled": False}}


def tags(properties):
    return {tag["Key"]: tag["Value"] for tag in properties["Tags"]}


def tier(template, name):
    subnets = resources(template, "AWS::EC2::Subnet").values()
    return [subnet for subnet in subnets if tags(subnet)["aws-cdk:subnet-name"] == name]


def lookups(assembly):
    return json.loads((assembly.folder / "manifest.json").read_text()).get("missing", [])


@pytest.mark.parametrize(
    ("name", "cidrs", "wanted"),
    [
        (
            "private",
            ["10.0.0.0/20", "10.0.16.0/20", "10.0.32.0/20"],
            {"kubernetes.io/role/internal-elb": "1", "karpenter.sh/discovery": "platform"},
        ),
        ("public", ["10.0.48.0/24", "10.0.49.0/24", "10.0.50.0/24"], {"kubernetes.io/role/elb": "1"}),
        ("intra", ["10.0.52.0/24", "10.0.53.0/24", "10.0.54.0/24"], {}),
    ],
)
def test_subnets_follow_the_plan_in_three_zones(name, cidrs, wanted):
    subnets = tier(synthesize().templates["network"], name)
    assert [subnet["CidrBlock"] for subnet in subnets] == cidrs
    assert [subnet["AvailabilityZone"]["Fn::Select"][0] for subnet in subnets] == [0, 1, 2]
    for subnet in subnets:
        assert {key: value for key, value in tags(subnet).items() if "/" in key} == wanted
        assert not subnet["MapPublicIpOnLaunch"]


def test_the_smallest_range_and_named_zones_work():
    zones = ["us-east-1a", "us-east-1b", "us-east-1d"]
    network = {"cidr": "192.168.16.0/20", "zones": zones}
    template = synthesize(NETWORK_ONLY | {"region": "us-east-1", "network": network}).templates["network"]
    intra = tier(template, "intra")
    assert [subnet["CidrBlock"] for subnet in intra] == [f"192.168.19.{last}/28" for last in (64, 80, 96)]
    assert [subnet["AvailabilityZone"] for subnet in intra] == zones


def test_an_account_brings_no_lookup_and_keeps_three_zones():
    production = synthesize(example("production"))
    assert lookups(production) == lookups(synthesize()) == []
    assert len(tier(production.templates["network"], "private")) == 3


def test_the_number_of_nat_gateways_is_a_setting():
    assert len(resources(synthesize().templates["network"], "AWS::EC2::NatGateway")) == 1
    assert len(resources(synthesize(example("production")).templates["network"], "AWS::EC2::NatGateway")) == 3


def test_intra_subnets_have_no_way_out():
    routes = resources(synthesize().templates["network"], "AWS::EC2::Route").values()
    assert len(routes) == 6
    assert not [route for route in routes if "intra" in route["RouteTableId"]["Ref"]]


def test_all_flows_are_logged_and_s3_skips_the_nat_gateway():
    template = synthesize().templates["network"]
    assert only(template, "AWS::EC2::FlowLog")["TrafficType"] == "ALL"
    endpoint = only(template, "AWS::EC2::VPCEndpoint")
    assert endpoint["VpcEndpointType"] == "Gateway"
    assert sum("private" in table["Ref"] for table in endpoint["RouteTableIds"]) == 3
