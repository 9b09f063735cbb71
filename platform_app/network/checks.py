"""Checks the subnets of an existing VPC. A problem fails synth, and a warning is only printed."""

from collections.abc import Iterable, Iterator, Sequence

from platform_app.network.lookup import Subnet
from platform_app.settings.model import ZONES, Settings

CONTROL_PLANE_ZONES = 2
# A subnet for EKS workloads should be a /27 or larger, because AWS recommends 16 free addresses. Other
# subnets need no check: even the smallest, a /28, has 11 addresses besides the five that AWS reserves. The
# EKS control plane needs 6, and etcd with its load balancer needs 8.
LONGEST_EKS_PREFIX = 27
TOO_SMALL = f"too small for EKS, which should have 16 free addresses in each, so a /{LONGEST_EKS_PREFIX}"
LOOK_AGAIN = "run `cdk context --clear`"


def subnet_problems(settings: Settings, vpc_subnets: Sequence[Subnet]) -> Iterator[str]:
    network = settings.network
    if network.subnet_ids:
        yield from _choice_problems("subnet_ids", settings, vpc_subnets, zones=ZONES)
        for problem in _workload_problems(settings, _workload_subnets(settings, vpc_subnets)):
            yield f"network.subnet_ids: {problem}"
    elif (zones := len(_zones(_workload_subnets(settings, vpc_subnets)))) < ZONES:
        yield (
            f"network.vpc_id: {network.vpc_id} needs private subnets with a route out in {ZONES} zones, and "
            f"has them in {zones}. After adding some, {LOOK_AGAIN}. If their way out is not a NAT or transit "
            "gateway, name them in network.subnet_ids."
        )
    if settings.eks.enabled and network.control_plane_subnet_ids:
        yield from _choice_problems(
            "control_plane_subnet_ids", settings, vpc_subnets, zones=CONTROL_PLANE_ZONES
        )


def subnet_warnings(settings: Settings, vpc_subnets: Sequence[Subnet]) -> Iterator[tuple[str, str]]:
    """Yields the id and the text of each warning about the subnets that the platform will use."""
    network = settings.network
    used = _workload_subnets(settings, vpc_subnets)
    if not network.subnet_ids:
        yield "subnetsNotChosen", _not_chosen(settings, used)
    elif isolated := [subnet for subnet in used if subnet.type == "Isolated"]:
        yield (
            "noRouteOut",
            f"network.subnet_ids: no default route to a NAT or transit gateway in {_named(isolated)}. "
            "Nothing starts there without another way to the internet, such as a firewall or Cloud WAN.",
        )
    elif len(_zones(used)) < len(used) or len({subnet.group for subnet in used}) > 1:
        yield (
            "subnetOrder",
            "network.subnet_ids: subnets that share a zone, or differ in aws-cdk:subnet-name, keep the order "
            "in which AWS listed them. Another order cannot be deployed, so commit cdk.context.json.",
        )
    if not settings.eks.enabled:
        return
    if small := _small(used):
        yield (
            "smallSubnets",
            f"{_named(small)}: {TOO_SMALL}. Before a first deployment, leave such subnets out of "
            "network.subnet_ids.",
        )
    control_plane = [
        subnet for subnet in vpc_subnets if subnet.id in network.control_plane_subnet_ids
    ] or used
    if _zones(control_plane) >= {f"us-east-1{letter}" for letter in "abcdef"}:
        yield (
            "refusedZone",
            "The control plane's subnets are in all six zones, and EKS refuses the one with the id use1-az3. "
            "`etcd-eks-platform doctor` names its subnets: choose others with network.subnet_ids and "
            "network.control_plane_subnet_ids.",
        )


def _workload_subnets(settings: Settings, vpc_subnets: Sequence[Subnet]) -> list[Subnet]:
    """Returns the subnets that `network.subnet_ids` names, or every private subnet if it is empty."""
    if ids := settings.network.subnet_ids:
        return [subnet for subnet in vpc_subnets if subnet.id in ids]
    return [subnet for subnet in vpc_subnets if subnet.type == "Private"]


def _choice_problems(
    key: str, settings: Settings, vpc_subnets: Sequence[Subnet], *, zones: int
) -> Iterator[str]:
    """Yields the problems with the subnets that `network.<key>` lists, which must span `zones` zones."""
    ids: tuple[str, ...] = getattr(settings.network, key)
    chosen = [subnet for subnet in vpc_subnets if subnet.id in ids]
    if unknown := sorted(set(ids) - {subnet.id for subnet in chosen}):
        yield (
            f"network.{key}: {settings.network.vpc_id} has no {', '.join(unknown)}. For a subnet that is "
            f"newer than cdk.context.json, {LOOK_AGAIN}."
        )
    elif len(_zones(chosen)) < zones:
        yield f"network.{key}: must span {zones} zones, so add subnets in other zones to {_named(chosen)}"
    if ipv6_only := [subnet for subnet in chosen if not subnet.cidr]:
        yield f"network.{key}: no IPv4 range in {_named(ipv6_only)}: choose others"
    service_cidr = settings.eks.service_cidr
    overlapping = [subnet for subnet in chosen if subnet.cidr and subnet.cidr.overlaps(service_cidr)]
    if settings.eks.enabled and overlapping:
        yield f"network.{key}: eks.service_cidr overlaps {_named(overlapping)}: change one of them"


def _workload_problems(settings: Settings, subnets: Sequence[Subnet]) -> Iterator[str]:
    if public := [subnet for subnet in subnets if subnet.type == "Public"]:
        yield (
            f"{_named(public)}: public, by a route to an internet gateway or by assigning public addresses. "
            "Fargate profiles refuse public subnets, and etcd's tasks get no public address: choose others"
        )
    # Allow small subnets if the larger ones span enough zones, because a platform that already runs in small
    # subnets must be able to list them in `network.subnet_ids`. `subnet_warnings` still warns of them.
    small = _small(subnets)
    if settings.eks.enabled and small and len(_zones(set(subnets) - set(small))) < ZONES:
        yield f"{_named(small)}: {TOO_SMALL}. Choose larger ones in {ZONES} zones"


def _not_chosen(settings: Settings, used: Sequence[Subnet]) -> str:
    """Returns the warning for an existing VPC for which `network.subnet_ids` is not set."""
    risk = (
        f"The platform uses every private subnet of {settings.network.vpc_id}, so a later lookup can change "
        "its subnets."
    )
    if settings.eks.enabled:
        risk += " That would not deploy: Fargate profiles cannot be replaced under their names."
    if any(_workload_problems(settings, used)):
        return f"{risk} Before a first deployment, set network.subnet_ids. After it, keep cdk.context.json."
    ids = ", ".join(subnet.id for subnet in used)
    return (
        f"{risk} To pin the subnets that are in use now, which changes no stack, add this under `network:`  "
        f"subnet_ids: [{ids}]"
    )


def _small(subnets: Iterable[Subnet]) -> list[Subnet]:
    return [subnet for subnet in subnets if subnet.cidr and subnet.cidr.prefixlen > LONGEST_EKS_PREFIX]


def _zones(subnets: Iterable[Subnet]) -> set[str]:
    return {subnet.zone for subnet in subnets}


def _named(subnets: Iterable[Subnet]) -> str:
    return ", ".join(f"{subnet.id} ({subnet.cidr or 'IPv6'} in {subnet.zone})" for subnet in subnets)
