"""Lists the availability zones that EKS and Fargate accept.

AWS lists the unsupported zones by id, because the same zone name can mean a different zone in each account.
"""

from typing import Any

from platform_app.cli.deploying.account import Account

# The zones that cannot hold an EKS control plane, from "Subnet requirements for clusters" in the EKS User
# Guide.
NO_CONTROL_PLANE = frozenset({"use1-az3", "usw1-az2", "cac1-az3"})
# These two lists come from the ECS Developer Guide: "Supported Regions for Amazon ECS on AWS Fargate", and
# the page on 64-bit ARM.
NO_FARGATE = frozenset({"usw1-az2", "apne1-az3", "cnn1-az4"})
NO_FARGATE_ON_ARM64 = NO_FARGATE | {"use1-az3"}


def ordinary_zones(account: Account) -> dict[str, dict[str, Any]]:
    """Returns the region's zones by name, sorted, without Local Zones and Wavelength Zones."""
    zones = account.client("ec2").describe_availability_zones()["AvailabilityZones"]
    return {
        zone["ZoneName"]: zone
        for zone in sorted(zones, key=lambda zone: zone["ZoneName"])
        if zone["ZoneType"] == "availability-zone"
    }


def acceptable_zones(account: Account, *, eks: bool, arm64: bool) -> list[str]:
    """Returns the sorted names of the available zones that Fargate accepts.

    With `eks`, the zones must also accept an EKS control plane. With `arm64`, they must run arm64 tasks.
    """
    refused = NO_FARGATE_ON_ARM64 if arm64 else NO_FARGATE
    if eks:
        refused |= NO_CONTROL_PLANE
    return [
        name
        for name, zone in ordinary_zones(account).items()
        if zone["State"] == "available" and zone["ZoneId"] not in refused
    ]
