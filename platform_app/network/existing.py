"""A VPC that somebody else made."""

from ipaddress import IPv4Network

from aws_cdk import Stack
from aws_cdk import aws_ec2 as ec2

from platform_app.settings.model import ZONES, Settings
from platform_app.settings.problems import SettingsError


def look_up_vpc(stack: Stack, settings: Settings) -> ec2.IVpc:
    vpc_id = settings.network.vpc_id
    vpc = ec2.Vpc.from_lookup(stack, "Vpc", vpc_id=vpc_id)
    if vpc.vpc_id != vpc_id:  # A placeholder: the CLI now looks the VPC up, and runs the app again.
        return vpc

    problems = []
    zones = {subnet.availability_zone for subnet in vpc.private_subnets}
    if len(zones) < ZONES:
        problems.append(
            f"network.vpc_id: {vpc_id} needs private subnets with a route out in {ZONES} zones, and has them "
            f"in {len(zones)}. After adding some, run `cdk context --clear`."
        )
    if settings.eks.enabled and IPv4Network(vpc.vpc_cidr_block).overlaps(settings.eks.service_cidr):
        problems.append(f"eks.service_cidr: overlaps {vpc_id}'s range, {vpc.vpc_cidr_block}: choose another")
    if problems:
        raise SettingsError(*problems)
    return vpc
