"""Picks one subnet from each availability zone."""

from collections.abc import Sequence

from aws_cdk import aws_ec2 as ec2


def one_per_zone(subnets: Sequence[ec2.ISubnet]) -> list[ec2.ISubnet]:
    first: dict[str, ec2.ISubnet] = {}
    for subnet in subnets:
        first.setdefault(_zone(subnet), subnet)
    return list(first.values())


def _zone(subnet: ec2.ISubnet) -> str:
    try:
        return subnet.availability_zone
    except RuntimeError:
        # CDK does not know the zone of a subnet that was imported by id. Count it as a separate zone.
        return subnet.subnet_id
