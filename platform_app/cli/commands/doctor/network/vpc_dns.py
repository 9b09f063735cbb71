"""Checks that tasks, nodes and clients in an existing VPC can resolve DNS names."""

from ipaddress import IPv4Network, ip_address, ip_network

from platform_app.cli.commands.doctor.deployed_resources import CLUSTER, NAMESPACE, deployed_resources
from platform_app.cli.commands.doctor.deployment import Deployment
from platform_app.cli.commands.doctor.network.existing_vpc import ExistingVpc
from platform_app.cli.commands.doctor.results import Caution, Problem, Results, attempt
from platform_app.cli.deploying.not_made import NotMade

AMAZON = "AmazonProvidedDNS"
# Amazon's resolver answers at these addresses in every VPC, and at the base of the VPC's CIDR plus two.
AMAZON_ADDRESSES = ("169.254.169.253", "fd00:ec2::253")
MANUAL = 'See "Custom DNS servers" in docs/network.md.'


def check_vpc_dns(deployment: Deployment) -> Results:
    vpc = ExistingVpc(deployment)
    options_id = vpc.description["DhcpOptionsId"]
    yield from attempt(_attributes(deployment, vpc))
    if options_id == "default":  # EC2 reports "default" for a VPC that has no DHCP option set.
        yield Caution(
            f"{vpc.id} has no DHCP option set, so its tasks and nodes may get no DNS server.",
            f"Give the VPC an option set that names {AMAZON}. {MANUAL}",
        )
    else:
        yield from _option_set(deployment, vpc, options_id)


def _attributes(deployment: Deployment, vpc: ExistingVpc) -> Results:
    ec2, region = deployment.account.client("ec2"), deployment.account.region

    def is_on(attribute: str) -> bool:
        answer = ec2.describe_vpc_attribute(VpcId=vpc.id, Attribute=f"enable{attribute}")
        return bool(answer[f"Enable{attribute}"]["Value"])

    turn_on = f"aws ec2 modify-vpc-attribute --region {region} --vpc-id {vpc.id}"
    if not is_on("DnsSupport"):
        yield Problem(
            f"DNS support is off in {vpc.id}, so Amazon's resolver answers nothing there.",
            f"Run `{turn_on} --enable-dns-support`.",
        )
    if not is_on("DnsHostnames"):
        # etcd's members find each other without DNS. Without EKS, the deployment therefore succeeds, and only
        # etcd's clients fail.
        kind = Problem if deployment.settings.eks.enabled else Caution
        yield kind(
            f"DNS host names are off in {vpc.id}. Private DNS zones need them, so neither etcd's endpoint "
            "nor the private Kubernetes endpoint would resolve.",
            f"Run `{turn_on} --enable-dns-hostnames`.",
        )


def _option_set(deployment: Deployment, vpc: ExistingVpc, options_id: str) -> Results:
    """Checks the DNS servers and the domain name in the VPC's DHCP option set."""
    settings = deployment.settings
    options = _options(deployment, options_id)
    servers = options.get("domain-name-servers", [])
    base_plus_two = IPv4Network(vpc.description["CidrBlock"])[2]
    amazon_servers = {AMAZON, *AMAZON_ADDRESSES, str(base_plus_two)}
    custom = [server for server in servers if server not in amazon_servers]
    preamble = f"The DHCP option set {options_id} names the DNS servers {', '.join(custom)}"

    if settings.etcd.enabled:
        allowed = [ip_network(cidr) for cidr in settings.etcd.dns_servers]
        blocked = [server for server in custom if not any(ip_address(server) in cidr for cidr in allowed)]
        if blocked:
            all_blocked = len(blocked) == len(servers)
            harm = "no task could start" if all_blocked else "each lookup that goes there would time out"
            kind = Problem if all_blocked else Caution
            yield kind(
                f"{preamble}. etcd's members may not send to {', '.join(blocked)}, so {harm}.",
                _blocked_servers_cure(blocked),
            )
    if not servers:
        yield Caution(
            f"The DHCP option set {options_id} names no DNS server, so tasks and nodes may get none.",
            f"Give the VPC an option set that names {AMAZON}. {MANUAL}",
        )
    # `doctor` cannot query the custom servers, so it cannot tell when they have been set up correctly. The
    # cautions about them therefore stop once etcd's namespace or the EKS cluster, respectively, is deployed.
    if custom and settings.etcd.enabled and not deployed_resources(deployment, *NAMESPACE):
        yield Caution(
            f"{preamble}, and only Amazon's resolver knows {settings.etcd.namespace}.",
            f"Make sure that those servers forward {settings.etcd.namespace} to it. {MANUAL}",
        )
    if settings.eks.enabled and not deployed_resources(deployment, *CLUSTER):
        if custom and custom == servers:
            yield Caution(
                f"{preamble}, and AWS asks for {AMAZON} among them, for the private Kubernetes endpoint.",
                f"Add it, or make sure that those servers resolve the endpoint. {MANUAL}",
            )
        if "domain-name" not in options:
            yield Caution(
                f"The DHCP option set {options_id} has no domain-name, so nodes may fail to join.",
                f"Give the VPC an option set with both domain-name and domain-name-servers. {MANUAL}",
            )


def _options(deployment: Deployment, options_id: str) -> dict[str, list[str]]:
    by_id = [{"Name": "dhcp-options-id", "Values": [options_id]}]
    option_sets = list(
        deployment.account.list_all("ec2", "describe_dhcp_options", "DhcpOptions", Filters=by_id)
    )
    if not option_sets:
        raise NotMade(f"EC2 does not show this account the DHCP option set {options_id}.")
    return {
        option["Key"]: [part.strip() for value in option["Values"] for part in value["Value"].split(",")]
        for option in option_sets[0]["DhcpConfigurations"]
    }


def _blocked_servers_cure(servers: list[str]) -> str:
    if ipv4 := [server for server in servers if ip_address(server).version == 4]:
        return f"Add {', '.join(ipv4)} to etcd.dns_servers."
    return "Members can send only to IPv4 servers: give the VPC an option set that names only those."
