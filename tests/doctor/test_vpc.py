import pytest

from platform_app.cli.commands.doctor.network.routes import check_routes
from platform_app.cli.commands.doctor.network.vpc import check_free_addresses, check_vpc
from platform_app.cli.commands.doctor.network.vpc_dns import check_vpc_dns
from platform_app.cli.commands.doctor.network.zones import check_contiv_instance_type, check_zones
from tests.doctor.checking import deploy, run, synthesized
from tests.doctor.network import INTRA, PRIVATE, WITHOUT_EKS, A, B, C, Network, in_vpc, stack_with

pytestmark = pytest.mark.xdist_group("doctor")

OTHER_CHECKS = (check_free_addresses, check_vpc_dns, check_routes, check_zones, check_contiv_instance_type)
BALANCED = WITHOUT_EKS | {"etcd": {"load_balancer": True}}


@pytest.mark.parametrize("check", [check_vpc, *OTHER_CHECKS])
def test_a_sound_vpc_passes_without_a_synth_and_a_denied_one_is_not_checked(check):
    aws = Network().aws
    assert run(check, aws, in_vpc()) == run(check, aws, in_vpc(subnet_ids=[])) == []
    aws.deny("ec2.describe_vpcs")
    found = run(check, aws, in_vpc())
    assert len(found) == len(found.not_made) == 1


def test_a_missing_vpc_is_one_problem_and_passes_no_other_check():
    aws, settings = Network().aws, in_vpc(vpc_id="vpc-00000000")
    (problem,) = run(check_vpc, aws, settings).problems
    assert "no VPC vpc-00000000 in us-east-1" in problem
    for check in OTHER_CHECKS:
        found = run(check, aws, settings)
        assert len(found) == len(found.not_made) == 1


@pytest.mark.parametrize("check", [check_free_addresses, check_routes, check_zones])
def test_subnets_do_not_pass_if_the_vpc_has_none_to_use(check):
    network = Network()
    network.set_routes("main", association={"Main": True})
    assert "none were found" in run(check, network.aws, in_vpc(subnet_ids=[])).not_made[0]


def test_a_subnet_that_was_deleted_since_the_lookup_is_a_problem():
    network = Network()
    del network.subnets[C]
    service = {"NetworkConfiguration": {"AwsvpcConfiguration": {"Subnets": [A, B, C]}}}
    stacks = [stack_with("etcd", "AWS::ECS::Service", **service)]
    (problem,) = run(check_vpc, network.aws, in_vpc(subnet_ids=[]), stacks).problems
    assert f"no subnet {C}." in problem


def test_the_dummy_subnets_of_a_pending_lookup_are_not_missed():
    stacks = [stack_with("eks", "AWS::EKS::FargateProfile", Subnets=["p-12345", "p-67890"])]
    assert run(check_vpc, Network().aws, in_vpc(subnet_ids=[]), stacks) == []


def test_etcd_cannot_have_its_namespace_in_another_accounts_vpc():
    network = Network()
    network.vpc["OwnerId"] = "444455556666"
    assert "shared by the account 444455556666" in run(check_vpc, network.aws, in_vpc()).problems[0]
    assert run(check_vpc, network.aws, in_vpc({"etcd": {"enabled": False}})) == []


@pytest.mark.parametrize(("settings", "least"), [({}, 6), (BALANCED, 8)])
def test_the_control_plane_and_the_load_balancer_need_room_in_each_subnet(settings, least):
    network = Network()
    network.leave_free(200, least, 200)
    assert not run(check_free_addresses, network.aws, in_vpc(settings)).problems
    network.leave_free(200, least - 1, 200)
    (problem,) = run(check_free_addresses, network.aws, in_vpc(settings)).problems
    assert f"at least {least} in each subnet, but {B} (us-east-1b) has {least - 1}." in problem


def test_a_subnet_that_the_load_balancer_does_not_take_may_have_less_room():
    network = Network()
    (small,) = network.add_subnets(4, "a", AvailableIpAddressCount=2)
    settings = in_vpc(BALANCED, subnet_ids=[small, A, B, C])
    kind = "AWS::ElasticLoadBalancingV2::LoadBalancer"
    assert (
        run(check_free_addresses, network.aws, settings, [stack_with("etcd", kind, Subnets=[A, B, C])]) == []
    )
    taken = [stack_with("etcd", kind, Subnets=[small, B, C])]
    assert small in run(check_free_addresses, network.aws, settings, taken).problems[0]


def test_the_workloads_need_room_in_all_their_subnets_together():
    network = Network()
    settings = in_vpc(control_plane_subnet_ids=network.add_subnets(INTRA, "ab"))
    network.leave_free(4, 4, 4)
    assert "needs 13 addresses" in run(check_free_addresses, network.aws, settings).problems[0]
    network.leave_free(5, 4, 4)
    found = run(check_free_addresses, network.aws, settings)
    assert not found.problems and "recommends 16" in found.cautions[0]


def test_without_named_subnets_only_those_that_the_lookup_calls_private_count():
    network = Network()
    full = {"AvailableIpAddressCount": 0}
    network.add_subnets(4, "a", MapPublicIpOnLaunch=True, **full)
    network.add_subnets(5, "a", Tags=[{"Key": "aws-cdk:subnet-type", "Value": "Isolated"}], **full)
    network.set_routes(*network.add_subnets(6, "a", **full))
    assert run(check_free_addresses, network.aws, in_vpc(subnet_ids=[])) == []
    (private,) = network.add_subnets(PRIVATE, "e", **full)
    assert private in run(check_free_addresses, network.aws, in_vpc(subnet_ids=[])).problems[0]


def test_a_deployed_platform_needs_room_only_for_what_is_new():
    network = Network()
    deploy(network.aws, synthesized())
    network.leave_free(1, 1, 1)
    assert run(check_free_addresses, network.aws, in_vpc()) == []
    assert run(check_free_addresses, network.aws, in_vpc(BALANCED)).problems
    (caution,) = run(check_free_addresses, network.aws, in_vpc({"eks": {"version": "1.35"}})).cautions
    assert "upgrade the control plane" in caution
    network.leave_free(1, 0, 0)
    found = run(check_free_addresses, network.aws, in_vpc())
    assert not found.problems and B in found.cautions[0]
    (problem,) = run(check_free_addresses, network.aws, in_vpc({"etcd": {"members": 5}})).problems
    assert "needs 2 addresses" in problem
