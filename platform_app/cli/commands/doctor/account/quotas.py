"""Whether the account's quotas have room for the deployment."""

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
from platform_app.cli.deploying.asking import NotMade, asking_aws

# The families that share EC2's standard quota. The others that begin with these letters have their own.
STANDARD_FAMILY = re.compile(r"(?!dl|hpc|inf|mac|trn)[acdhimrtz]")
USAGE_WINDOW = timedelta(minutes=15)


@dataclass(frozen=True)
class Quota:
    noun: str
    service: str
    code: str
    other_cure: str
    count: Callable[[Account], int] | None = None
    """Counts what is in use. Without it, the metric that Service Quotas names does."""


def _count_addresses(account: Account) -> int:
    """Addresses that the account brought along, or that a service manages, are outside the quota."""
    addresses = account.client("ec2").describe_addresses()["Addresses"]
    return sum(
        each.get("PublicIpv4Pool", "amazon") == "amazon" and "ServiceManaged" not in each
        for each in addresses
    )


def _counter(operation: str, key: str) -> Callable[[Account], int]:
    """EC2 also lists what other accounts share with this one."""
    return lambda account: len(
        list(account.listed("ec2", operation, key, Filters=[{"Name": "owner-id", "Values": [account.id]}]))
    )


SMALLER = "lower etcd.cpu or etcd.members"
SHARE = "set network.vpc_id to use a VPC that exists"
FARGATE = Quota("Fargate vCPUs", "fargate", "L-3032A538", SMALLER)
FARGATE_SPOT = Quota("Fargate Spot vCPUs", "fargate", "L-36FBB829", SMALLER)
EC2 = Quota("on-demand EC2 vCPUs", "ec2", "L-1216C47A", "turn contiv off if you do not run Contiv")
BY_RESOURCE = {
    "AWS::EC2::EIP": Quota(
        "Elastic IP addresses", "ec2", "L-0263D0A3", "lower network.nat_gateways", _count_addresses
    ),
    "AWS::EC2::VPC": Quota("VPCs", "vpc", "L-F678F1CE", SHARE, _counter("describe_vpcs", "Vpcs")),
    "AWS::EC2::InternetGateway": Quota(
        "internet gateways",
        "vpc",
        "L-A4707A72",
        SHARE,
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
        needed = sum(stack in stacks for stack, _ in deployment.to_create(kind))
        yield from attempt(_check(deployment.account, quota, needed))


def _check_fargate(deployment: Deployment, stacks: list[Stack], *, spot: bool) -> Results:
    needed = sum(each.peak for stack in stacks for each in fargate.loads(stack.template) if each.spot == spot)
    held = sum(
        each.running
        for deployed in filter(None, map(deployment.deployed, stacks))
        if deployed.physical_ids
        for each in fargate.loads(deployed.template)
        if each.spot == spot
    )
    yield from _check(deployment.account, FARGATE_SPOT if spot else FARGATE, needed, held)


def _check_contiv_nodes(deployment: Deployment) -> Results:
    contiv, kind = deployment.stack("contiv"), deployment.settings.contiv.instance_type
    if not any(stack is contiv for stack, _ in deployment.to_create("AWS::EKS::Nodegroup")):
        return
    if not STANDARD_FAMILY.match(kind):
        raise NotMade(f"{kind} is outside EC2's standard quota: look its own up in Service Quotas.")
    (found,) = deployment.account.listed(
        "ec2", "describe_instance_types", "InstanceTypes", InstanceTypes=[kind]
    )
    yield from _check(deployment.account, EC2, MEMBERS * found["VCpuInfo"]["DefaultVCpus"])


def _check(account: Account, quota: Quota, needed: float, held: float = 0) -> Results:
    """`held` is the part of `needed` that the deployed stacks use already."""
    if needed <= held:
        return
    described = _describe(account, quota)
    if (limit := described.get("Value")) is None:
        raise NotMade(f"Service Quotas gives no value for {quota.noun}.")
    try:
        with asking_aws():
            used = quota.count(account) if quota.count else _measured(account, described)
    except NotMade:
        if needed <= limit:
            raise
        used = 0  # The quota is too small whatever else runs.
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
    quotas, which = account.client("service-quotas"), {"ServiceCode": quota.service, "QuotaCode": quota.code}
    try:
        return quotas.get_service_quota(**which)["Quota"]
    except quotas.exceptions.NoSuchResourceException:  # The account has no value of its own.
        return quotas.get_aws_default_service_quota(**which)["Quota"]


def _measured(account: Account, described: Any) -> float:
    """AWS publishes no usage while there is none."""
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
