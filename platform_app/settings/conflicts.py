"""Finds settings that are each valid but cannot be combined."""

from collections.abc import Iterator

from etcd_fargate.settings import replica_conflict
from platform_app.settings.model import Settings


def conflicts(settings: Settings) -> Iterator[tuple[tuple[str, ...], str]]:
    """Yields the keys and the message of each conflict.

    The message is reported under the first key. The loader drops a conflict if any of its keys is invalid.
    """
    network = settings.network
    eks = settings.eks
    if settings.contiv.enabled and not eks.enabled:
        yield ("contiv.enabled", "eks.enabled"), "Contiv's etcd runs on EKS: set it to false, or enable eks"
    if settings.etcd.enabled and (replica := settings.etcd.replica_region):
        keys = ("etcd.replica_region", "region", "etcd.enabled")
        if not settings.region:
            yield keys, "needs `region`: set that to the region of the cluster itself"
        elif conflict := replica_conflict(settings.region, replica):
            yield keys, conflict
    if network.vpc_id:
        for key in ("account", "region"):
            if not getattr(settings, key):
                yield (key,), "is needed to look network.vpc_id up: set it, or run cdk with AWS credentials"
        if not (settings.etcd.enabled or eks.enabled):
            yield ("etcd.enabled", "eks.enabled"), "with network.vpc_id and no eks there is nothing to deploy"
        return
    for key in ("subnet_ids", "control_plane_subnet_ids"):
        if getattr(network, key):
            yield (f"network.{key}", "network.vpc_id"), "needs network.vpc_id: set that to the subnets' VPC"
    if eks.enabled and network.cidr.overlaps(eks.service_cidr):
        yield (
            ("network.cidr", "eks.service_cidr", "eks.enabled", "network.vpc_id"),
            f"{network.cidr} overlaps eks.service_cidr, {eks.service_cidr}: change one of them",
        )
    if network.zones:
        zones_region = network.zones[0][:-1]  # A zone's name is its region's name and one letter.
        if zones_region != settings.region:
            yield (
                ("network.zones", "region"),
                f"these zones need `region: {zones_region}`. To unset them, add `-c network.zones=`",
            )
