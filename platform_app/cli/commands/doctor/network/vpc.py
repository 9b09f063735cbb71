"""Checks that an existing VPC and its subnets exist, and have enough free addresses for the deployment."""

from collections.abc import Iterator

from platform_app.cli.commands.doctor.deployed_resources import (
    CLUSTER,
    CONTIV_NODES,
    ETCD_SERVICE,
    LOAD_BALANCER,
    NAMESPACE,
    deployed_resources,
)
from platform_app.cli.commands.doctor.deployment import Deployment
from platform_app.cli.commands.doctor.network.existing_vpc import ExistingVpc, Subnet, subnet_list
from platform_app.cli.commands.doctor.results import Caution, Problem, Results
from platform_app.settings.model import ZONES

FREE = "AvailableIpAddressCount"
# The free addresses that AWS requires or recommends in each subnet.
FOR_CONTROL_PLANE = 6
RECOMMENDED_FOR_EKS = 16
FOR_LOAD_BALANCER = 8
# The free addresses that an EKS upgrade may need, across all of the control plane's subnets.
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
    if missing := sorted({*vpc.workload_ids, *control_plane_ids} - vpc.subnets.keys()):
        yield Problem(
            f"{vpc.id} has no subnet {', '.join(missing)}.",
            "Name subnets that exist in network.subnet_ids and network.control_plane_subnet_ids. "
            "Then run `cdk context --clear`, so that the next synth looks the VPC up again.",
        )
    owner = vpc.description["OwnerId"]
    if settings.etcd.enabled and owner != account.id and not deployed_resources(deployment, *NAMESPACE):
        yield Problem(
            f"{vpc.id} is shared by the account {owner}, and Cloud Map can create etcd's DNS namespace only "
            "in a VPC of the same account.",
            f"Deploy in the account {owner}, name one of your own VPCs in network.vpc_id, or set "
            "`etcd.enabled: false`.",
        )


def check_free_addresses(deployment: Deployment) -> Results:
    """Checks that the subnets have enough free addresses for the resources that are not deployed yet."""
    vpc, settings = ExistingVpc(deployment), deployment.settings
    cure = (
        "Before a first deployment, choose other subnets in network.subnet_ids or "
        "network.control_plane_subnet_ids. Otherwise free some addresses: `aws ec2 "
        f"describe-network-interfaces --region {deployment.account.region} "
        f"--filters Name=vpc-id,Values={vpc.id}` shows what holds them."
    )
    shortages = []
    for user, least, subnets in _needs_in_each_subnet(deployment, vpc):
        if lacking := [subnet for subnet in subnets if subnet[FREE] < least]:
            what = (
                f"{user} needs free addresses, at least {least} in each subnet, but {_free_counts(lacking)}."
            )
            shortages.append(Problem(what, cure))
    if shortages:
        yield from shortages
        return

    free = sum(subnet[FREE] for subnet in vpc.workload_subnets)
    needed = _needed_in_all(deployment, vpc)
    cluster = deployed_resources(deployment, *CLUSTER) if settings.eks.enabled else {}
    tight = [subnet for subnet in vpc.workload_subnets if subnet[FREE] < RECOMMENDED_FOR_EKS]
    if free < needed:
        yield Problem(
            f"The deployment needs {needed} addresses, but {_free_counts(vpc.workload_subnets)}.", cure
        )
    elif full := [subnet for subnet in vpc.workload_subnets if not subnet[FREE]]:
        yield Caution(f"No new task, pod or node can start in {subnet_list(full)}: no address is free.", cure)
    elif tight and settings.eks.enabled and not cluster:
        yield Caution(
            f"Every pod takes an address, and AWS recommends {RECOMMENDED_FOR_EKS} free ones in each subnet, "
            f"but {_free_counts(tight)}.",
            cure,
        )
    upgrading = any(deployed["Version"] != settings.eks.version for deployed in cluster.values())
    if upgrading and sum(subnet[FREE] for subnet in vpc.control_plane_subnets) < FOR_UPGRADE:
        yield Caution(
            f"EKS needs up to {FOR_UPGRADE} addresses to upgrade the control plane, but "
            f"{_free_counts(vpc.control_plane_subnets)}.",
            cure,
        )


def _needs_in_each_subnet(
    deployment: Deployment, vpc: ExistingVpc
) -> Iterator[tuple[str, int, list[Subnet]]]:
    """Yields each new resource's name, the free addresses it needs in each subnet, and its subnets."""
    settings = deployment.settings
    if (
        settings.etcd.enabled
        and settings.etcd.load_balancer
        and not deployed_resources(deployment, *LOAD_BALANCER)
    ):
        yield "The load balancer", FOR_LOAD_BALANCER, vpc.one_per_zone(*LOAD_BALANCER)
    if settings.eks.enabled and not deployed_resources(deployment, *CLUSTER):
        yield "The EKS control plane", FOR_CONTROL_PLANE, vpc.control_plane_subnets
        yield "The kubectl handler", 1, vpc.workload_subnets
    if settings.contiv.enabled and not deployed_resources(deployment, *CONTIV_NODES):
        yield "Contiv's node group", 1, vpc.one_per_zone(*CONTIV_NODES)[:ZONES]


def _needed_in_all(deployment: Deployment, vpc: ExistingVpc) -> int:
    """Returns the minimum number of addresses that the deployment takes from the workload subnets.

    The number leaves out the addresses that nodes take for their pods.
    """
    settings = deployment.settings
    needed = 0
    if settings.etcd.enabled:
        # etcd's ECS service is the first in the stack. Any later service was added by an extension.
        running = next(iter(deployed_resources(deployment, *ETCD_SERVICE).values()), {}).get(
            "DesiredCount", 0
        )
        needed += max(settings.etcd.members - running, 0)
    if settings.eks.enabled and not deployed_resources(deployment, *CLUSTER):
        # The kubectl handler, a Lambda function, takes one address in each subnet.
        needed += FARGATE_PODS + len(vpc.workload_subnets)
    if settings.contiv.enabled and not deployed_resources(deployment, *CONTIV_NODES):
        needed += ZONES
    return needed


def _free_counts(subnets: list[Subnet]) -> str:
    return ", ".join(f"{subnet_list([subnet])} has {subnet[FREE]}" for subnet in subnets)
