import pytest

from platform_app.cli.commands.doctor.network.vpc_dns import check_vpc_dns
from tests.doctor.checking import deploy, run, synthesized
from tests.doctor.network import WITHOUT_EKS, Network, in_vpc

pytestmark = pytest.mark.xdist_group("doctor")


def with_servers(*servers):
    network = Network()
    network.options["domain-name-servers"] = servers
    return network


def opening(*cidrs):
    return in_vpc({"etcd": {"dns_servers": cidrs}})


@pytest.mark.parametrize(
    ("attribute", "flag"),
    [("EnableDnsSupport", "--enable-dns-support"), ("EnableDnsHostnames", "--enable-dns-hostnames")],
)
def test_a_dns_attribute_that_is_off_comes_with_the_command_that_turns_it_on(attribute, flag):
    network = Network()
    network.attributes[attribute] = False
    (problem,) = run(check_vpc_dns, network.aws, in_vpc()).problems
    assert f"modify-vpc-attribute --region us-east-1 --vpc-id vpc-0a1b2c3d {flag}`" in problem


def test_etcd_alone_deploys_without_host_names_but_its_clients_would_fail():
    network = Network()
    network.attributes["EnableDnsHostnames"] = False
    found = run(check_vpc_dns, network.aws, in_vpc(WITHOUT_EKS))
    assert len(found) == len(found.cautions) == 1


@pytest.mark.parametrize("server", ["10.9.0.2", "169.254.169.253"])
def test_amazons_resolver_is_known_by_its_addresses_too(server):
    assert run(check_vpc_dns, with_servers(server).aws, in_vpc()) == []


@pytest.mark.parametrize("servers", [("10.1.0.2", "10.2.0.2"), ("10.1.0.2, 10.2.0.2",)])
def test_members_that_may_reach_no_dns_server_are_a_problem(servers):
    (problem,) = run(check_vpc_dns, with_servers(*servers).aws, opening("10.3.0.0/16")).problems
    assert "Add 10.1.0.2, 10.2.0.2 to etcd.dns_servers." in problem


@pytest.mark.parametrize("reachable", ["10.1.0.2", "AmazonProvidedDNS"])
def test_members_that_may_reach_only_some_servers_get_a_caution(reachable):
    found = run(check_vpc_dns, with_servers(reachable, "10.2.0.2").aws, opening("10.1.0.0/24"))
    assert not found.problems and "Add 10.2.0.2 to" in found.cautions[0]


def test_an_ipv6_server_is_not_offered_for_the_setting():
    (problem,) = run(check_vpc_dns, with_servers("fd12::53").aws, opening("10.1.0.0/24")).problems
    assert "only to IPv4 servers" in problem


def test_what_own_servers_must_answer_is_said_only_before_the_first_deployment():
    network, settings = with_servers("10.1.0.2"), opening("10.1.0.2")
    del network.options["domain-name"]
    found = run(check_vpc_dns, network.aws, settings)
    forward, endpoint, domain = found.cautions
    assert (
        "forward etcd.local" in forward and "Kubernetes endpoint" in endpoint and "no domain-name" in domain
    )
    assert not found.problems
    deploy(network.aws, synthesized())
    assert run(check_vpc_dns, network.aws, settings) == []


def test_without_etcd_no_server_needs_to_be_in_the_setting():
    assert not run(check_vpc_dns, with_servers("10.1.0.2").aws, in_vpc({"etcd": {"enabled": False}})).problems


def test_a_vpc_that_names_no_server_gets_a_caution():
    network = Network()
    del network.options["domain-name-servers"]
    assert "names no DNS server" in run(check_vpc_dns, network.aws, in_vpc()).cautions[0]
    network.vpc["DhcpOptionsId"] = "default"
    assert "no DHCP option set" in run(check_vpc_dns, network.aws, in_vpc()).cautions[0]


def test_an_option_set_that_cannot_be_seen_is_not_checked():
    network = Network()
    network.vpc["DhcpOptionsId"] = "dopt-2"
    assert "dopt-2" in run(check_vpc_dns, network.aws, in_vpc()).not_made[0]


def test_denied_attributes_do_not_hide_the_option_set():
    aws = with_servers("10.1.0.2").aws
    aws.deny("ec2.describe_vpc_attribute")
    found = run(check_vpc_dns, aws, in_vpc())
    assert found.not_made and found.problems
