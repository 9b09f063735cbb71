import pytest

from platform_app.cli.commands.doctor.network.routes import check_routes
from tests.doctor.checking import run
from tests.doctor.network import INTRA, WITHOUT_EKS, A, B, C, Network, in_vpc, route
from tests.support.vpc import VPC_ID

pytestmark = pytest.mark.xdist_group("doctor")

TO_S3 = {"DestinationPrefixListId": "pl-1", "GatewayId": "vpce-1", "State": "active"}
BLACKHOLE = route(state="blackhole", NatGatewayId="nat-0")


@pytest.mark.parametrize(
    "routes",
    [
        [route(TransitGatewayId="tgw-1")],
        [route(GatewayId="vpce-1")],
        [route(NetworkInterfaceId="eni-1")],
        [BLACKHOLE, route("0.0.0.0/1", GatewayId="vgw-1"), route("128.0.0.0/1", GatewayId="vgw-1")],
    ],
)
def test_any_live_way_out_passes(routes):
    network = Network()
    network.set_routes(B, *routes)
    assert run(check_routes, network.aws, in_vpc()) == []


@pytest.mark.parametrize(
    ("routes", "fault"),
    [
        ([TO_S3], "has no default route"),
        ([route("10.0.0.0/8", TransitGatewayId="tgw-1")], "has no default route"),
        ([route(GatewayId="vgw-1", Origin="EnableVgwRoutePropagation"), BLACKHOLE], "the state blackhole"),
        ([route(GatewayId="igw-1")], "no public address"),
    ],
)
def test_a_subnets_own_table_decides_and_not_the_main_one(routes, fault):
    network = Network()
    network.set_routes(B, *routes)
    (problem,) = run(check_routes, network.aws, in_vpc()).problems
    assert fault in problem and B in problem and A not in problem


def test_a_table_that_a_subnet_has_left_does_not_count():
    network = Network()
    network.set_routes(B, association={"SubnetId": B, "AssociationState": {"State": "disassociated"}})
    assert run(check_routes, network.aws, in_vpc()) == []


def test_the_control_planes_subnets_need_no_way_out():
    network = Network()
    intra = network.add_subnets(INTRA, "ab")
    network.set_routes(intra[0])
    assert run(check_routes, network.aws, in_vpc(control_plane_subnet_ids=intra)) == []


@pytest.mark.parametrize(
    ("change", "fault"),
    [
        ({"State": "deleting"}, "nat-1 has the state deleting"),
        ({"SubnetId": A}, "leads back to nat-1"),
        ({"ConnectivityType": "private"}, "no public address"),
    ],
)
def test_a_nat_gateway_that_cannot_work_is_one_problem_for_all_its_subnets(change, fault):
    network = Network()
    network.nat |= change
    (problem,) = run(check_routes, network.aws, in_vpc()).problems
    assert all(text in problem for text in (fault, A, B, C))


def test_a_nat_gateway_needs_a_way_out_itself_which_may_be_a_firewall():
    network = Network()
    network.set_routes(network.nat["SubnetId"])
    assert "of the NAT gateway nat-1 has no default" in run(check_routes, network.aws, in_vpc()).problems[0]
    network.set_routes(network.nat["SubnetId"], route(GatewayId="vpce-1"))
    assert run(check_routes, network.aws, in_vpc()) == []


def test_a_regional_nat_gateway_needs_no_subnet():
    network = Network()
    del network.nat["SubnetId"]
    network.nat["AvailabilityMode"] = "regional"
    assert run(check_routes, network.aws, in_vpc()) == []


def test_etcd_alone_may_live_on_endpoints():
    network, settings = Network(), in_vpc(WITHOUT_EKS)
    network.set_routes(B, TO_S3)
    assert run(check_routes, network.aws, settings).problems
    network.endpoints["ecr"] = {"VpcId": VPC_ID, "ServiceName": "com.amazonaws.us-east-1.ecr.dkr"}
    found = run(check_routes, network.aws, settings)
    assert len(found) == len(found.cautions) == 1
    assert run(check_routes, network.aws, in_vpc()).problems


@pytest.mark.parametrize(
    ("settings", "way"),
    [
        (WITHOUT_EKS, route("10.0.0.0/8", TransitGatewayId="tgw-1")),
        ({}, {"DestinationPrefixListId": "pl-2", "TransitGatewayId": "tgw-1", "State": "active"}),
    ],
)
def test_a_route_that_may_do_without_a_default_one_gets_a_caution(settings, way):
    network = Network()
    network.set_routes(B, way)
    found = run(check_routes, network.aws, in_vpc(settings))
    assert len(found) == len(found.cautions) == 1


@pytest.mark.parametrize("denied", [True, False])
def test_a_nat_gateway_that_cannot_be_seen_is_not_checked_and_hides_no_other_table(denied):
    network = Network()
    network.set_routes(C, BLACKHOLE)
    network.nat["NatGatewayId"] = "nat-2"
    if denied:
        network.aws.deny("ec2.describe_nat_gateways")
    found = run(check_routes, network.aws, in_vpc())
    assert len(found.not_made) == len(found.problems) == 1
