"""Checks that the platform's availability zones exist, and offer the services that it needs."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from platform_app.cli.commands.doctor.deployed_resources import CLUSTER, CONTIV_NODES, deployed_resources
from platform_app.cli.commands.doctor.deployment import Deployment
from platform_app.cli.commands.doctor.network.existing_vpc import ExistingVpc, subnet_list
from platform_app.cli.commands.doctor.results import Caution, Problem, Results
from platform_app.cli.deploying.account import Account
from platform_app.cli.deploying.not_made import NotMade
from platform_app.cli.deploying.zones import NO_CONTROL_PLANE, NO_FARGATE, NO_FARGATE_ON_ARM64, ordinary_zones
from platform_app.settings.model import ZONES

Zones = dict[str, dict[str, Any]]


@dataclass(frozen=True)
class _Refusal:
    """The zones in which an AWS service cannot run a part of the platform."""

    sentence: str
    """The start of the problem's sentence, which the list of refused zones completes."""
    zone_ids: frozenset[str]
    of_control_plane: bool = False
    """Whether the refusal applies to the control plane's subnets instead of the workload subnets."""
    easier_cure: str | None = None
    """A cure that needs no change of zones, which the message offers first."""

    def problem(self, zones: str, cure: str) -> Problem:
        if self.easier_cure:
            cure = f"{self.easier_cure}, or else {cure[0].lower()}{cure[1:]}"
        return Problem(f"{self.sentence} {zones}.", cure)


def check_zones(deployment: Deployment) -> Results:
    if deployment.settings.network.vpc_id:
        yield from _check_existing_vpc(deployment)
    else:
        yield from _check_own_vpc(deployment)


def check_contiv_instance_type(deployment: Deployment) -> Results:
    account, instance_type = deployment.account, deployment.settings.contiv.instance_type
    if deployment.settings.network.vpc_id:
        subnets = ExistingVpc(deployment).one_per_zone(*CONTIV_NODES)[:ZONES]
        used = [subnet["AvailabilityZone"] for subnet in subnets]
    else:
        zones = ordinary_zones(account)
        used = [name for name in _own_zones(deployment, zones) if name in zones]
    if not used:
        raise NotMade("It needs the zones of Contiv's nodes, which were not found.")
    offerings = account.list_all(
        "ec2",
        "describe_instance_type_offerings",
        "InstanceTypeOfferings",
        LocationType="availability-zone",
        Filters=[{"Name": "instance-type", "Values": [instance_type]}],
    )
    if lacking := sorted(set(used) - {offering["Location"] for offering in offerings}):
        yield Problem(
            f"EC2 does not offer {instance_type} in {', '.join(lacking)}, where Contiv's nodes run.",
            "Set contiv.instance_type to a type that each of their zones has, or before a first deployment "
            "choose other zones. `aws ec2 "
            f"describe-instance-type-offerings --region {account.region} --location-type availability-zone "
            f"--filters Name=location,Values={lacking[0]}` lists those of one zone.",
        )


def _check_own_vpc(deployment: Deployment) -> Results:
    region = deployment.account.region
    zones = ordinary_zones(deployment.account)
    used = _own_zones(deployment, zones)
    refusals = list(_refusals(deployment))
    refused = {id for refusal in refusals for id in refusal.zone_ids}
    good = [
        name for name in zones if zones[name]["State"] == "available" and zones[name]["ZoneId"] not in refused
    ]
    has_network = bool(_deployed_subnet_ids(deployment))
    if len(good) < ZONES:
        cure = f"Choose another `region`: of the {ZONES} zones that are needed, {region} has {len(good)}."
    else:
        cure = f"Set `network.zones: [{', '.join(good[:ZONES])}]`."
    if has_network:
        cure += (
            " The deployed VPC cannot change its zones: that takes a new platform with another `name`, or "
            "destroying this one with all that runs in it."
        )

    if len(used) < ZONES:
        which = "has" if len(used) == len(zones) else "has default subnets in"
        yield Problem(
            f"The VPC needs {ZONES} zones, but CloudFormation would find only {', '.join(used)}, because "
            f"this account {which} no others in {region}.",
            cure,
        )
    for name in used:
        if name not in zones:
            yield Problem(f"network.zones names {name}, which this account does not have in {region}.", cure)
            continue
        state = zones[name]["State"]
        if state != "available" and not has_network:
            kind = Problem if state == "unavailable" else Caution
            yield kind(f"The zone {name} has the state {state}, so AWS may refuse new resources there.", cure)
    ids = {name: zones[name]["ZoneId"] for name in used if name in zones}
    for refusal in refusals:
        if bad := [f"{name} ({id})" for name, id in ids.items() if id in refusal.zone_ids]:
            yield refusal.problem(", ".join(bad), cure)


def _check_existing_vpc(deployment: Deployment) -> Results:
    vpc = ExistingVpc(deployment)
    workloads, control_plane = vpc.workload_subnets, vpc.control_plane_subnets
    for refusal in _refusals(deployment):
        subnets = control_plane if refusal.of_control_plane else workloads
        if bad := [subnet for subnet in subnets if subnet["AvailabilityZoneId"] in refusal.zone_ids]:
            key = "control_plane_subnet_ids" if refusal.of_control_plane else "subnet_ids"
            yield refusal.problem(
                f"{bad[0]['AvailabilityZoneId']}, the zone of {subnet_list(bad)}",
                f"Name subnets of other zones in network.{key}.",
            )


def _refusals(deployment: Deployment) -> Iterator[_Refusal]:
    """Yields the zone restrictions that apply to what the deployment would newly run.

    A cluster or task that is already deployed has been accepted in its zones, so it is not checked again.
    """
    settings = deployment.settings
    if settings.eks.enabled and not deployed_resources(deployment, *CLUSTER):
        yield _Refusal("EKS puts no control plane in", NO_CONTROL_PLANE, of_control_plane=True)
    if settings.etcd.enabled:
        tasks = deployed_resources(deployment, "etcd", "AWS::ECS::TaskDefinition").values()
        running = {task.get("RuntimePlatform", {}).get("CpuArchitecture") for task in tasks}
        if not running:
            yield _Refusal("Fargate runs no tasks in", NO_FARGATE)
        if settings.etcd.architecture == "arm64" and "ARM64" not in running:
            yield _Refusal(
                "Fargate has no arm64 in",
                NO_FARGATE_ON_ARM64 - NO_FARGATE,
                easier_cure="Use `etcd.architecture: amd64`",
            )


def _own_zones(deployment: Deployment, zones: Zones) -> list[str]:
    """Returns the zones of the VPC that the network stack has created or would create."""
    if chosen := deployment.settings.network.zones:
        return list(chosen)
    if deployed := _deployed_subnet_ids(deployment):
        return _zones_of_subnets(deployment.account, "subnet-id", deployed)
    # The template takes its zones from Fn::GetAZs, which returns only the zones that have a default subnet,
    # or every zone if none has one.
    with_default = _zones_of_subnets(deployment.account, "default-for-az", ["true"])
    return ([name for name in zones if name in with_default] or list(zones))[:ZONES]


def _deployed_subnet_ids(deployment: Deployment) -> list[str]:
    return list(deployed_resources(deployment, "network", "AWS::EC2::Subnet"))


def _zones_of_subnets(account: Account, by: str, values: list[str]) -> list[str]:
    subnets = account.list_all("ec2", "describe_subnets", "Subnets", Filters=[{"Name": by, "Values": values}])
    return sorted({subnet["AvailabilityZone"] for subnet in subnets})
