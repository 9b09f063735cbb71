"""Tests deploying into an existing VPC with `network.vpc_id`, and how its subnets are chosen."""

import json
import re

import pytest
import yaml
from aws_cdk import Environment, Stack
from aws_cdk import aws_ec2 as ec2

from platform_app.app import build
from platform_app.network.existing import control_plane_subnets, look_up_vpc
from platform_app.settings import Settings
from platform_app.settings.problems import SettingsError
from tests.support.synth import ETCD_ONLY, assemble, new_app, only, resources
from tests.support.vpc import EXISTING, LOOKUP, looked_up, subnet_ids, subnets

APPS = subnets(1, "abcdef")
TRANSIT = subnets(2, prefix=28)
PUBLIC = subnets(3, "ab", type="Public")
ISOLATED = subnets(4, "abcd", type="Isolated")
SMALL_ISOLATED = subnets(5, type="Isolated", prefix=28)
IPV6_ONLY = subnets(6, type="Isolated", prefix=None)
SECOND_RANGE = subnets(7, type="Isolated", network="172.20")
CROWDED = TRANSIT + APPS + PUBLIC + ISOLATED + SMALL_ISOLATED + IPV6_ONLY + SECOND_RANGE


def settings(more=None, **network):
    return Settings.model_validate(EXISTING | (more or {}) | {"network": EXISTING["network"] | network})


def platform(context, **network):
    app = new_app(context)
    build(app, settings({"etcd": {"load_balancer": True}}, **network))
    return assemble(app)


def view(listed, more=None, cidr="10.9.0.0/16", **network):
    """Returns the VPC that the stacks would use if CDK's lookup found the subnets `listed`."""
    environment = Environment(account=EXISTING["account"], region=EXISTING["region"])
    stack = Stack(new_app(looked_up(listed, cidr)), "Mine", env=environment)
    return look_up_vpc(stack, settings(more, **network))


def ids(found):
    return [subnet.subnet_id for subnet in found]


def named(value):
    """Returns every subnet id that appears in `value`."""
    return set(re.findall(r"subnet-[0-9a-f]{8}", json.dumps(value)))


def warned(vpc):
    """Returns the text of each warning on the VPC's stack, by its id."""
    texts = [entry.data for entry in Stack.of(vpc).node.metadata if entry.type == "aws:cdk:warning"]
    return {re.search(r"\[ack: platform:(\w+)", text)[1]: text for text in texts}


def test_a_vpc_is_looked_up_once_and_nothing_is_judged_until_then():
    assembly = platform({}, subnet_ids=subnet_ids(1), control_plane_subnet_ids=subnet_ids(5))
    missing = json.loads((assembly.folder / "manifest.json").read_text())["missing"]
    assert [lookup["key"] for lookup in missing] == [LOOKUP]


def test_everything_runs_in_the_chosen_subnets_and_the_control_plane_in_its_own():
    chosen, control_plane = subnet_ids(1, "abd"), subnet_ids(5, "ab")
    assembly = platform(
        looked_up(CROWDED), subnet_ids=chosen[::-1], control_plane_subnet_ids=control_plane[::-1]
    )
    assert set(assembly.templates) == {"guard", "etcd", "eks", "contiv"}
    assert "missing" not in json.loads((assembly.folder / "manifest.json").read_text())
    etcd, eks, contiv = (assembly.templates[part] for part in ("etcd", "eks", "contiv"))
    assert only(eks, "AWS::EKS::Cluster")["ResourcesVpcConfig"]["SubnetIds"] == control_plane
    assert only(etcd, "AWS::ECS::Service")["NetworkConfiguration"]["AwsvpcConfiguration"]["Subnets"] == chosen
    assert only(etcd, "AWS::ElasticLoadBalancingV2::LoadBalancer")["Subnets"] == chosen
    assert only(contiv, "AWS::EKS::Nodegroup")["Subnets"] == chosen
    assert [each["Subnets"] for each in resources(eks, "AWS::EKS::FargateProfile").values()] == [chosen] * 2
    functions = resources(eks, "AWS::Lambda::Function").values()
    assert [each["VpcConfig"]["SubnetIds"] for each in functions] == [chosen] * 2
    assert named(resources(eks, "Custom::AWSCDK-EKS-KubernetesResource")) == set(chosen)
    assert named(assembly.templates) == {*chosen, *control_plane}


def test_pasting_the_warnings_setting_changes_no_template_even_after_subnets_are_added():
    # These subnets are sorted neither by zone nor by id, and the zones have different numbers of them.
    listed = subnets(9, "bd", group="web") + TRANSIT + subnets(1) + PUBLIC
    deployed = platform(looked_up(listed))
    used = subnet_ids(9, "bd") + [
        each for pair in zip(subnet_ids(2), subnet_ids(1), strict=True) for each in pair
    ]
    assert only(deployed.templates["eks"], "AWS::EKS::Cluster")["ResourcesVpcConfig"]["SubnetIds"] == used

    pasted = yaml.safe_load(re.search(r"subnet_ids: \[.*?\]", warned(view(listed))["subnetsNotChosen"])[0])
    grown = subnets(10, "ae", group="new") + listed[:3] + subnets(0, "abcf") + listed[3:] + ISOLATED
    pinned = platform(looked_up(grown), **pasted, control_plane_subnet_ids=sorted(used))
    assert pinned.templates == deployed.templates


@pytest.mark.parametrize("listed", [CROWDED, CROWDED[::-1]])
@pytest.mark.parametrize(
    "chosen", [subnet_ids(1), subnet_ids(4), [*subnet_ids(4, "a"), *subnet_ids(1, "bc"), *subnet_ids(4, "c")]]
)
def test_neither_the_users_order_nor_ec2s_matters(listed, chosen):
    assert ids(view(listed, subnet_ids=chosen[::-1]).private_subnets) == chosen


def test_users_stacks_keep_the_public_and_isolated_subnets_and_the_range():
    vpc = view(APPS + PUBLIC + ISOLATED, subnet_ids=subnet_ids(4))
    assert vpc.select_subnets().subnet_ids == subnet_ids(4)
    assert ids(vpc.public_subnets) == subnet_ids(3, "ab")
    assert ids(vpc.isolated_subnets) == subnet_ids(4, "d")
    assert (vpc.vpc_id, vpc.vpc_cidr_block) == ("vpc-0a1b2c3d", "10.9.0.0/16")
    assert vpc.private_subnets[0].route_table.route_table_id == "rtb-0a1b2c3d"


def test_choosing_subnets_keeps_their_group_and_the_logical_ids_of_what_users_add_to_the_vpc():
    def endpoint(**network):
        vpc = view(subnets(1, group="apps"), **network)
        assert vpc.select_subnets(subnet_group_name="apps").subnet_ids == subnet_ids(1)
        made = vpc.add_gateway_endpoint("S3", service=ec2.GatewayVpcEndpointAwsService.S3)
        return Stack.of(vpc).get_logical_id(made.node.default_child)

    assert endpoint(subnet_ids=subnet_ids(1)) == endpoint()


def test_the_control_plane_may_be_in_subnets_that_nothing_else_could_use():
    network = {
        "subnet_ids": subnet_ids(1),
        "control_plane_subnet_ids": subnet_ids(3, "a") + subnet_ids(2, "b"),
    }
    vpc = view(CROWDED, **network)
    selection = control_plane_subnets(Stack.of(vpc), settings(**network), vpc)
    assert ids(selection.subnets) == network["control_plane_subnet_ids"]
    assert not warned(vpc)


@pytest.mark.parametrize(
    ("key", "good", "bad", "reason"),
    [
        ("subnet_ids", subnet_ids(1, "ab"), subnet_ids(30, "c"), "has no"),
        ("subnet_ids", [], subnet_ids(1, "ab") + subnet_ids(4, "a"), "must span 3 zones"),
        ("subnet_ids", subnet_ids(1, "ab"), subnet_ids(2, "c"), "too small"),
        ("subnet_ids", subnet_ids(1, "bc"), subnet_ids(3, "a"), "public"),
        ("subnet_ids", subnet_ids(1, "bc"), subnet_ids(6, "a"), "no IPv4 range"),
        ("subnet_ids", subnet_ids(1, "bc"), subnet_ids(7, "a"), "eks.service_cidr overlaps"),
        ("control_plane_subnet_ids", subnet_ids(5), subnet_ids(30, "c"), "has no"),
        ("control_plane_subnet_ids", [], subnet_ids(1, "a") + subnet_ids(5, "a"), "must span 2 zones"),
        ("control_plane_subnet_ids", subnet_ids(5, "a"), subnet_ids(6, "b"), "no IPv4 range"),
    ],
)
def test_unsuitable_subnets_are_refused_by_name(key, good, bad, reason):
    with pytest.raises(SettingsError) as error:
        view(CROWDED, **{key: good + bad})
    (problem,) = error.value.problems
    assert problem.startswith(f"network.{key}: ") and reason in problem
    assert named(problem) == set(bad)


def test_an_unsuitable_vpc_is_refused_with_every_reason():
    with pytest.raises(SettingsError) as error:
        view(subnets(1, "ab") + ISOLATED, cidr="172.20.0.0/16")
    assert [problem.partition(":")[0] for problem in error.value.problems] == [
        "network.vpc_id",
        "eks.service_cidr",
    ]


@pytest.mark.parametrize(
    ("more", "network", "wanted"),
    [
        ({}, {}, {"subnetsNotChosen", "smallSubnets", "refusedZone"}),
        ({}, {"control_plane_subnet_ids": subnet_ids(5)}, {"subnetsNotChosen", "smallSubnets"}),
        ({}, {"subnet_ids": subnet_ids(1)}, set()),
        ({}, {"subnet_ids": subnet_ids(1, "abcdef")}, {"refusedZone"}),
        ({}, {"subnet_ids": subnet_ids(1) + subnet_ids(2)}, {"smallSubnets", "subnetOrder"}),
        ({}, {"subnet_ids": subnet_ids(4)}, {"noRouteOut"}),
        (ETCD_ONLY, {"subnet_ids": subnet_ids(2)}, set()),
    ],
)
def test_what_may_yet_work_brings_only_a_warning(more, network, wanted):
    assert set(warned(view(CROWDED, more, **network))) == wanted


def test_a_vpc_of_small_subnets_still_synthesizes_and_is_offered_no_setting_that_would_be_refused():
    warnings = warned(view(TRANSIT))
    assert named(warnings["smallSubnets"]) == set(subnet_ids(2))
    assert not named(warnings["subnetsNotChosen"])
