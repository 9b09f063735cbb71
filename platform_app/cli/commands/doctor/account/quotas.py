"""Checks that the account's service quotas have room for the deployment."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

from contiv_etcd.names import MEMBERS
from platform_app.cli.commands.doctor.account import fargate
from platform_app.cli.commands.doctor.assembly import Stack
from platform_app.cli.commands.doctor.deployment import Deployment
from platform_app.cli.commands.doctor.results import Problem, Results, attempt
from platform_app.cli.deploying.account import Account
from platform_app.cli.deploying.not_made import NotMade, aws_errors_as_not_made

# Matches the instance types that count towards EC2's quota for standard on-demand instances. The dl, hpc,
# inf, mac and trn families begin with the same letters, but have quotas of their own.
STANDARD_FAMILY = re.compile(r"(?!dl|hpc|inf|mac|trn)[acdhimrtz]")
# How far back to look in CloudWatch for the latest value of a quota's usage.
USAGE_WINDOW = timedelta(minutes=15)


@dataclass(frozen=True)
class Quota:
    """A quota in Service Quotas, and the way to measure its usage."""

    noun: str
    service: str
    code: str
    other_cure: str
    """What the user can do instead of asking for an increase."""
    count: Callable[[Account], int] | None = None
    """Counts the current usage. If None, the usage is read from the quota's CloudWatch metric."""


def _count_addresses(account: Account) -> int:
    """Counts the Elastic IPs that use up the quota. BYOIP and service-managed addresses are exempt."""
    addresses = account.client("ec2").describe_addresses()["Addresses"]
    from_amazon = [address for address in addresses if address.get("PublicIpv4Pool", "amazon") == "amazon"]
    return len([address for address in from_amazon if "ServiceManaged" not in address])


def _counter(operation: str, key: str) -> Callable[[Account], int]:
    """Returns a function that counts the EC2 resources which the account owns.

    The filter by owner is needed because EC2 also lists resources that other accounts share with this one.
    """
    return lambda account: len(
        list(account.list_all("ec2", operation, key, Filters=[{"Name": "owner-id", "Values": [account.id]}]))
    )


USE_FEWER_VCPUS = "lower etcd.cpu or etcd.members"
USE_EXISTING_VPC = "set network.vpc_id to use a VPC that exists"
FARGATE = Quota("Fargate vCPUs", "fargate", "L-3032A538", USE_FEWER_VCPUS)
FARGATE_SPOT = Quota("Fargate Spot vCPUs", "fargate", "L-36FBB829", USE_FEWER_VCPUS)
EC2 = Quota("on-demand EC2 vCPUs", "ec2", "L-1216C47A", "turn contiv off if you do not run Contiv")
BY_RESOURCE = {
    "AWS::EC2::EIP": Quota(
        "Elastic IP addresses", "ec2", "L-0263D0A3", "lower network.nat_gateways", _count_addresses
    ),
    "AWS::EC2::VPC": Quota("VPCs", "vpc", "L-F678F1CE", USE_EXISTING_VPC, _counter("describe_vpcs", "Vpcs")),
    "AWS::EC2::InternetGateway": Quota(
        "internet gateways",
        "vpc",
        "L-A4707A72",
        USE_EXISTING_VPC,
        _counter("describe_internet_gateways", "InternetGateways"),
    ),
}


def check_quotas(deployment: Deployment) -> Results:
    region = deployment.account.region
    stacks = [stack for stack in deployment.stacks if deployment.region(stack) == region]
    yield from attempt(_check_fargate(deployment, stacks, spot=False))
    yield from attempt(_check_fargate(deployment, stacks, spot=True))
    yield from attempt(_check_contiv_nodes(deployment))
    for kind, quota in BY_RESOURCE.items():
        needed = len([stack for stack, _ in deployment.to_create(kind) if stack in stacks])
        yield from attempt(_check(deployment.account, quota, needed))


def _check_fargate(deployment: Deployment, stacks: list[Stack], *, spot: bool) -> Results:
    needed = sum(load.peak for stack in stacks for load in fargate.loads(stack.template) if load.spot == spot)
    held = sum(
        load.running
        for deployed in filter(None, map(deployment.deployed, stacks))
        if deployed.physical_ids
        for load in fargate.loads(deployed.template)
        if load.spot == spot
    )
    yield from _check(deployment.account, FARGATE_SPOT if spot else FARGATE, needed, held)


def _check_contiv_nodes(deployment: Deployment) -> Results:
    contiv = deployment.stack("contiv")
    instance_type = deployment.settings.contiv.instance_type
    if not any(stack is contiv for stack, _ in deployment.to_create("AWS::EKS::Nodegroup")):
        return
    if not STANDARD_FAMILY.match(instance_type):
        raise NotMade(f"{instance_type} is outside EC2's standard quota: look its own up in Service Quotas.")
    (description,) = deployment.account.list_all(
        "ec2", "describe_instance_types", "InstanceTypes", InstanceTypes=[instance_type]
    )
    yield from _check(deployment.account, EC2, MEMBERS * description["VCpuInfo"]["DefaultVCpus"])


def _check(account: Account, quota: Quota, needed: float, held: float = 0) -> Results:
    """Yields a Problem if `needed` does not fit in the quota beside the account's other usage.

    `held` is the part of `needed` that the deployed stacks already use.
    """
    if needed <= held:
        return
    described = _describe(account, quota)
    if (limit := described.get("Value")) is None:
        raise NotMade(f"Service Quotas gives no value for {quota.noun}.")
    try:
        with aws_errors_as_not_made():
            used = quota.count(account) if quota.count else _usage_from_metric(account, described)
    except NotMade:
        if needed <= limit:
            raise
        # The usage is unknown, but the deployment alone exceeds the quota.
        used = 0
    others = max(used - held, 0)
    if needed + others > limit:
        besides = f" beside the {others:g} that others use" if others else ""
        yield Problem(
            f"{quota.noun[0].upper()}{quota.noun[1:]}: the deployment needs {needed:g}{besides}, and the "
            f"quota in {account.region} is {limit:g}.",
            f"Either {quota.other_cure}, or ask for more and wait until AWS has granted it: `aws "
            f"service-quotas request-service-quota-increase --region {account.region} --service-code "
            f"{quota.service} --quota-code {quota.code} --desired-value {math.ceil(needed + others)}`.",
        )


def _describe(account: Account, quota: Quota) -> Any:
    """Returns the quota as applied to this account, or AWS's default if the account has no applied value."""
    quotas = account.client("service-quotas")
    request = {"ServiceCode": quota.service, "QuotaCode": quota.code}
    try:
        return quotas.get_service_quota(**request)["Quota"]
    except quotas.exceptions.NoSuchResourceException:
        return quotas.get_aws_default_service_quota(**request)["Quota"]


def _usage_from_metric(account: Account, described: Any) -> float:
    """Returns the latest value of the quota's usage metric. AWS publishes no data while the usage is 0."""
    if not (metric := described.get("UsageMetric")):
        raise NotMade(f"Service Quotas does not say how much of {described['QuotaName']} is in use.")
    now = datetime.now(UTC)
    points = account.client("cloudwatch").get_metric_statistics(
        Namespace=metric["MetricNamespace"],
        MetricName=metric["MetricName"],
        Dimensions=[{"Name": name, "Value": value} for name, value in metric["MetricDimensions"].items()],
        StartTime=now - USAGE_WINDOW,
        EndTime=now,
        Period=60,
        Statistics=["Maximum"],
    )["Datapoints"]
    return float(max(points, key=lambda point: point["Timestamp"])["Maximum"]) if points else 0
