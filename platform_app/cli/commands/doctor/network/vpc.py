"""Whether an existing VPC and its subnets are there, and have the addresses that a deployment needs."""

from collections.abc import Iterator

from platform_app.cli.commands.doctor.deployment import Deployment
from platform_app.cli.commands.doctor.in_place import (
    CLUSTER,
    CONTIV_NODES,
    ETCD_SERVICE,
    LOAD_BALANCER,
    NAMESPACE,
    in_place,
)
from platform_app.cli.commands.doctor.network.existing_vpc import ExistingVpc, Subnet, named
from platform_app.cli.commands.doctor.results import Caution, Problem, Results
from platform_app.settings.model import ZONES

FREE = "AvailableIpAddressCount"
# AWS's figures. The first three are for each subnet, and the last for all of the control plane's together.
FOR_CONTROL_PLANE = 6
RECOMMENDED_FOR_EKS = 16
FOR_LOAD_BALANCER = 8
FOR_UPGRADE = 5
# CoreDNS and Karpenter each run two pods on Fargate, unless their values say otherwise.
FARGATE_PODS = 4


def check_vpc(deployment: Deployment) -> Results:
    vpc, account, settings = ExistingVpc(deployment), deployment.account, deployment.settings
    if not vpc.exists:
        yield Problem(
            f"The account {account.id} has no VPC {vpc.id} in {account.region}.",
            "Correct network.vpc_id or `region`. "
            f"`aws ec2 describe-vpcs --region {account.region}` lists the VPCs.",
        )
        return
    control_plane_ids = settings.network.control_plane_subnet_ids if settings.eks.enabled else ()
    if gone := sorted({*vpc.workload_ids, *control_plane_ids} - vpc.subnets.keys()):
        yield Problem(
            f"{vpc.id} has no subnet {', '.join(gone)}.",
            "Name subnets that exist in network.subnet_ids and network.control_plane_subnet_ids. "
            "Then run `cdk context --clear`, so that the next synth looks the VPC up again.",
        )
    owner = vpc.description["OwnerId"]
    if settings.etcd.enabled and owner != account.id and not in_place(deployment, *NAMESPACE):
        yield Problem(
            f"{vpc.id} is shared by the account {owner}, and Cloud Map can create etcd's DNS namespace only "
            "in a VPC of the same account.",
            f"Deploy in the account {owner}, name one of your own VPCs in network.vpc_id, or set "
            "`etcd.enabled: false`.",
        )


def check_free_addresses(deployment: Deployment) -> Results:
    """What is already deployed has its addresses, so only what is new can be a problem."""
    vpc, settings = ExistingVpc(deployment), deployment.settings
    cure = (
        "Before a first deployment, choose other subnets in network.subnet_ids or "
        "network.control_plane_subnet_ids. Otherwise free some addresses: `aws ec2 "
        f"describe-network-interfaces --region {deployment.account.region} "
        f"--filters Name=vpc-id,Values={vpc.id}` shows what holds them."
    )
    short = [
        Problem(f"{user} needs free addresses, at least {least} in each subnet, but {_room(lacking)}.", cure)
        for user, least, subnets in _needs_in_each_subnet(deployment, vpc)
        if (lacking := [subnet for subnet in subnets if subnet[FREE] < least])
    ]
    yield from short
    if short:
        return

    free, needed = sum(subnet[FREE] for subnet in vpc.workload_subnets), _needed_in_all(deployment, vpc)
    cluster = in_place(deployment, *CLUSTER) if settings.eks.enabled else {}
    tight = [subnet for subnet in vpc.workload_subnets if subnet[FREE] < RECOMMENDED_FOR_EKS]
    if free < needed:
        yield Problem(f"The deployment needs {needed} addresses, but {_room(vpc.workload_subnets)}.", cure)
    elif full := [subnet for subnet in vpc.workload_subnets if not subnet[FREE]]:
        yield Caution(f"No new task, pod or node can start in {named(full)}: no address is free.", cure)
    elif tight and settings.eks.enabled and not cluster:
        yield Caution(
            f"Every pod takes an address, and AWS recommends {RECOMMENDED_FOR_EKS} free ones in each subnet, "
            f"but {_room(tight)}.",
            cure,
        )
    upgrading = any(deployed["Version"] != settings.eks.version for deployed in cluster.values())
    if upgrading and sum(subnet[FREE] for subnet in vpc.control_plane_subnets) < FOR_UPGRADE:
        yield Caution(
            f"EKS needs up to {FOR_UPGRADE} addresses to upgrade the control plane, but "
            f"{_room(vpc.control_plane_subnets)}.",
            cure,
        )


def _needs_in_each_subnet(
    deployment: Deployment, vpc: ExistingVpc
) -> Iterator[tuple[str, int, list[Subnet]]]:
    settings = deployment.settings
    if settings.etcd.enabled and settings.etcd.load_balancer and not in_place(deployment, *LOAD_BALANCER):
        yield "The load balancer", FOR_LOAD_BALANCER, vpc.one_per_zone(*LOAD_BALANCER)
    if settings.eks.enabled and not in_place(deployment, *CLUSTER):
        yield "The EKS control plane", FOR_CONTROL_PLANE, vpc.control_plane_subnets
        yield "The kubectl handler", 1, vpc.workload_subnets
    if settings.contiv.enabled and not in_place(deployment, *CONTIV_NODES):
        yield "Contiv's node group", 1, vpc.one_per_zone(*CONTIV_NODES)[:ZONES]


def _needed_in_all(deployment: Deployment, vpc: ExistingVpc) -> int:
    """The least that the deployment takes from the workload subnets. Nodes also take some for their pods."""
    settings, needed = deployment.settings, 0
    if settings.etcd.enabled:
        # The members' service comes first. An extension can add others to the stack.
        running = next(iter(in_place(deployment, *ETCD_SERVICE).values()), {}).get("DesiredCount", 0)
        needed += max(settings.etcd.members - running, 0)
    if settings.eks.enabled and not in_place(deployment, *CLUSTER):
        needed += FARGATE_PODS + len(vpc.workload_subnets)  # The kubectl handler takes one in each.
    if settings.contiv.enabled and not in_place(deployment, *CONTIV_NODES):
        needed += ZONES
    return needed


def _room(subnets: list[Subnet]) -> str:
    return ", ".join(f"{named([subnet])} has {subnet[FREE]}" for subnet in subnets)
