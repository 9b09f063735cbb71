"""Uses an existing VPC, which `network.vpc_id` names."""

from aws_cdk import Annotations, Stack
from aws_cdk import aws_ec2 as ec2

from platform_app.network.checks import subnet_problems, subnet_warnings
from platform_app.network.lookup import Lookup, by_zone
from platform_app.settings.model import Settings
from platform_app.settings.problems import SettingsError


def look_up_vpc(stack: Stack, settings: Settings) -> ec2.IVpc:
    """Returns the existing VPC, or raises SettingsError if its subnets or its range are unsuitable.

    If `network.subnet_ids` is set, the returned VPC has only those subnets as its private subnets.
    """
    network = settings.network
    lookup = Lookup(stack, str(network.vpc_id))
    if lookup.pending:
        return lookup.vpc()

    problems = list(subnet_problems(settings, lookup.subnets))
    if settings.eks.enabled and lookup.cidr.overlaps(settings.eks.service_cidr):
        problems.append(f"eks.service_cidr: overlaps {network.vpc_id}'s range, {lookup.cidr}: choose another")
    if problems:
        raise SettingsError(*problems)
    for id, text in subnet_warnings(settings, lookup.subnets):
        Annotations.of(stack).add_warning_v2(f"platform:{id}", text)
    return lookup.vpc_with_private(network.subnet_ids) if network.subnet_ids else lookup.vpc()


def control_plane_subnets(stack: Stack, settings: Settings, vpc: ec2.IVpc) -> ec2.SubnetSelection | None:
    """Returns the subnets in `network.control_plane_subnet_ids`, or None for the VPC's private subnets.

    A setting that lists exactly the private subnets also gives None. A user can therefore list the subnets
    that are already in use without changing their order in the template.
    """
    ids = set(settings.network.control_plane_subnet_ids)
    lookup = Lookup(stack, str(settings.network.vpc_id))
    if not ids or lookup.pending or ids == {subnet.subnet_id for subnet in vpc.private_subnets}:
        return None
    return ec2.SubnetSelection(
        subnets=[
            ec2.Subnet.from_subnet_attributes(
                stack,
                subnet.id,
                subnet_id=subnet.id,
                availability_zone=subnet.zone,
                route_table_id=subnet.route_table_id,
            )
            for subnet in by_zone(lookup.subnets)
            if subnet.id in ids
        ]
    )
