import pytest

from platform_app.cli.commands.doctor.network.zones import check_contiv_instance_type, check_zones
from platform_app.cli.deploying.account import Account
from platform_app.cli.deploying.zones import acceptable_zones
from tests.doctor.checking import deploy, new_account, run, synthesized
from tests.doctor.network import INTRA, PRIVATE, WITHOUT_EKS, A, B, C, Network, in_vpc, stack_with

pytestmark = pytest.mark.xdist_group("doctor")

ARM64 = WITHOUT_EKS | {"etcd": {"architecture": "arm64"}}
TOKYO = {"a": "apne1-az4", "b": "apne1-az3", "c": "apne1-az1", "d": "apne1-az2"}
DEFAULT = {"VpcId": "vpc-default", "DefaultForAz": True}


def zones(letters):
    return {"network": {"zones": [f"us-east-1{letter}" for letter in letters]}}


def acceptable(network, **needs):
    account = Account.of(network.aws.session, network.aws.region)
    return "".join(name[-1] for name in acceptable_zones(account, **needs))


@pytest.mark.parametrize(
    ("eks", "arm64", "letters"), [(False, False, "abcdef"), (True, False, "abcef"), (False, True, "abcef")]
)
def test_acceptable_zones_leave_out_by_id_those_that_a_part_cannot_use(eks, arm64, letters):
    assert acceptable(Network(), eks=eks, arm64=arm64) == letters


def test_acceptable_zones_are_available_and_ordinary_and_have_fargate():
    network = Network(new_account("ap-northeast-1"), TOKYO)
    network.zones["c"]["State"] = "constrained"
    network.zones["d"]["ZoneType"] = "local-zone"
    assert acceptable(network, eks=False, arm64=False) == "a"


@pytest.mark.parametrize("settings", [{}, zones("aef"), zones("abd") | WITHOUT_EKS, in_vpc()])
def test_zones_that_every_enabled_part_accepts_pass(settings):
    assert run(check_zones, Network().aws, settings) == []


@pytest.mark.parametrize(("settings", "refuser"), [({}, "EKS"), (ARM64, "Fargate has no arm64")])
def test_a_refused_zone_is_named_with_three_that_would_do(settings, refuser):
    (problem,) = run(check_zones, Network().aws, settings | zones("abd")).problems
    assert problem.startswith(refuser) and "us-east-1d (use1-az3)." in problem
    assert "`network.zones: [us-east-1a, us-east-1b, us-east-1c]`." in problem


def test_the_first_three_zones_are_checked_when_none_are_named():
    (problem,) = run(check_zones, Network(new_account("ap-northeast-1"), TOKYO).aws).problems
    assert "Fargate runs no tasks in ap-northeast-1b" in problem
    assert "[ap-northeast-1a, ap-northeast-1c, ap-northeast-1d]" in problem


def test_zones_without_a_default_subnet_are_not_among_the_first_three():
    network = Network()
    network.add_subnets(9, "acde", **DEFAULT)
    assert "us-east-1d (use1-az3)" in run(check_zones, network.aws).problems[0]


def test_default_subnets_in_only_two_zones_call_for_named_zones():
    network = Network()
    network.add_subnets(9, "ab", **DEFAULT)
    (problem,) = run(check_zones, network.aws).problems
    assert "default subnets" in problem and "Set `network.zones" in problem
    assert run(check_zones, network.aws, zones("abc")) == []


def test_a_region_with_two_zones_calls_for_another_region():
    network = Network(new_account("us-west-1"), {"a": "usw1-az1", "c": "usw1-az3"})
    (problem,) = run(check_zones, network.aws).problems
    assert "Choose another `region`" in problem


def test_a_zone_that_the_account_lacks_is_a_problem():
    (problem,) = run(check_zones, Network().aws, zones("abz")).problems
    assert "network.zones names us-east-1z" in problem


def test_an_unavailable_zone_is_a_problem_and_a_constrained_one_a_caution():
    network = Network()
    network.zones["a"]["State"], network.zones["b"]["State"] = "unavailable", "constrained"
    found = run(check_zones, network.aws)
    assert len(found) == 2 and "us-east-1a has" in found.problems[0] and "us-east-1b has" in found.cautions[0]


def deployed_in(letters):
    network, stacks = Network(), synthesized()
    deploy(network.aws, stacks)
    own = [id for stack in stacks for id in stack.template.resources("AWS::EC2::Subnet")]
    for tier, id in enumerate(own):
        network.add_subnets(10 + tier, letters[tier % 3], SubnetId=id)
    return network


def test_a_deployed_platform_passes_whatever_the_first_three_zones_are_now():
    network = deployed_in("aef")
    network.add_subnets(9, "bd", **DEFAULT)
    del network.offerings["b"]
    assert run(check_zones, network.aws) == run(check_contiv_instance_type, network.aws) == []


def test_a_move_to_arm64_in_a_deployed_vpc_warns_that_its_zones_are_fixed():
    network = deployed_in("abd")
    assert run(check_zones, network.aws, WITHOUT_EKS) == []
    (problem,) = run(check_zones, network.aws, ARM64).problems
    assert "Use `etcd.architecture: amd64`, or else" in problem and "cannot change its zones" in problem


def test_in_an_existing_vpc_eks_minds_only_the_zones_of_its_control_plane():
    network = Network()
    (refused,) = network.add_subnets(PRIVATE, "d")
    (problem,) = run(check_zones, network.aws, in_vpc(subnet_ids=[])).problems
    assert refused in problem and "network.control_plane_subnet_ids" in problem
    apart = in_vpc(subnet_ids=[A, B, refused], control_plane_subnet_ids=network.add_subnets(INTRA, "ab"))
    assert run(check_zones, network.aws, apart) == []
    (problem,) = run(check_zones, network.aws, apart | ARM64).problems
    assert refused in problem and "network.subnet_ids" in problem


@pytest.mark.parametrize("settings", [{}, in_vpc()])
def test_contivs_instance_type_must_be_offered_in_each_of_its_three_zones(settings):
    network = Network()
    del network.offerings["d"]
    assert run(check_contiv_instance_type, network.aws, settings) == []
    network.offerings["b"]["InstanceType"] = "m5.large"
    (problem,) = run(check_contiv_instance_type, network.aws, settings).problems
    assert "t3.medium in us-east-1b," in problem and "contiv.instance_type" in problem


def test_contivs_zones_are_the_first_three_unless_its_template_names_others():
    network = Network()
    (fourth,) = network.add_subnets(PRIVATE, "d")
    del network.offerings["d"]
    settings = in_vpc(subnet_ids=[fourth, A, B, C])
    assert run(check_contiv_instance_type, network.aws, settings) == []
    stacks = [stack_with("contiv", "AWS::EKS::Nodegroup", Subnets=[fourth, A, B])]
    assert "us-east-1d" in run(check_contiv_instance_type, network.aws, settings, stacks).problems[0]


@pytest.mark.parametrize(
    ("check", "call"),
    [
        (check_zones, "availability_zones"),
        (check_zones, "subnets"),
        (check_contiv_instance_type, "instance_type_offerings"),
    ],
)
def test_a_denied_check_of_zones_is_not_made(check, call):
    aws = Network().aws
    aws.deny(f"ec2.describe_{call}")
    found = run(check, aws)
    assert len(found) == len(found.not_made) == 1
