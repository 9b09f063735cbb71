"""Checks that the names of the resources which the deployment would create are not already taken.

CloudFormation does not adopt an existing resource, so the deployment would fail. The resource may be left
from a destroyed deployment of this platform, or belong to something else that is running.
"""

import shlex
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from platform_app.cli.commands.doctor.assembly import Stack
from platform_app.cli.commands.doctor.deployed_resources import NAMESPACE, deployed_resources
from platform_app.cli.commands.doctor.deployment import Deployment
from platform_app.cli.commands.doctor.results import Problem, Results, attempt
from platform_app.cli.deploying.account import Account
from platform_app.cli.deploying.not_made import NotMade, aws_errors_as_not_made

# The resource types whose names are checked, each with the property that holds the name. Dashboards are not
# listed, because CloudFormation generates their names.
NAMED_BY = {
    "AWS::EKS::Cluster": "Name",
    "AWS::Logs::LogGroup": "LogGroupName",
    "AWS::CloudWatch::Alarm": "AlarmName",
}
ALARMS_PER_CALL = 100
RENAME = "give this platform another `name`, which makes a new set of stacks"


def check_taken_names(deployment: Deployment) -> Results:
    for part in (_clusters, _log_groups, _alarms):
        yield from attempt(part(deployment))


def check_namespace(deployment: Deployment) -> Results:
    """Checks that the VPC has no other private DNS zone with the name of etcd's namespace.

    Route 53 refuses two private zones of the same name in one VPC. A zone in another VPC is no conflict.
    """
    account, name = deployment.account, deployment.settings.etcd.namespace
    if any(own["Name"] == name for own in deployed_resources(deployment, *NAMESPACE).values()):
        return
    own_vpcs = deployed_resources(deployment, "network", "AWS::EC2::VPC")
    if not (vpc_id := deployment.settings.network.vpc_id or next(iter(own_vpcs), None)):
        return
    for zone in _private_zones(account, vpc_id):
        if zone["Name"].rstrip(".").lower() == name:
            zone_id = zone["HostedZoneId"]
            yield Problem(
                f"{vpc_id} already has a private DNS zone called {name}, with the id {zone_id}.",
                "Set etcd.namespace to another name. The zone may be the endpoint of a running cluster, so "
                f"remove it only if you know that nothing uses it. {_zone_removal_advice(account, zone_id)}",
            )


def _clusters(deployment: Deployment) -> Results:
    for stack, name, region in _new_names(deployment, "AWS::EKS::Cluster"):
        if not (cluster := deployment.account.eks_cluster(name, region)):
            continue
        if cluster["status"] == "DELETING":
            cure = f"Wait until it is gone: `aws eks wait cluster-deleted --region {region} --name {name}`."
        else:
            cure = f"It may be running somebody's workloads, so leave it alone and {RENAME}."
        yield Problem(
            f"An EKS cluster called {name} exists with the status {cluster['status']}, and {stack.name} does "
            "not own it.",
            cure,
        )


def _log_groups(deployment: Deployment) -> Results:
    for stack, name, region in _new_names(deployment, "AWS::Logs::LogGroup"):
        pages = deployment.account.client("logs", region).get_paginator("describe_log_groups")
        for group in pages.paginate(logGroupNamePrefix=name).search("logGroups[]"):
            if group and group["logGroupName"] == name:
                yield Problem(
                    f"The log group {name} exists, and {stack.name} does not own it.",
                    _log_group_cure(deployment.account, name, region),
                )


def _log_group_cure(account: Account, name: str, region: str) -> str:
    if name.startswith("/aws/eks/"):
        cluster_name = name.removeprefix("/aws/eks/").partition("/")[0]
        # If the cluster cannot be looked up, give the general cure below, which also warns that the log group
        # may be in use.
        with suppress(NotMade), aws_errors_as_not_made():
            cluster = account.eks_cluster(cluster_name, region)
            if cluster and cluster["status"] != "DELETING":
                return f"It holds the logs of the EKS cluster {cluster_name}, so leave it alone and {RENAME}."
    return (
        f"If something still writes to it, {RENAME}. Otherwise delete it, which destroys its logs for good: "
        f"`aws logs delete-log-group --region {region} --log-group-name {shlex.quote(name)}`."
    )


def _alarms(deployment: Deployment) -> Results:
    wanted: dict[tuple[str, str], list[str]] = {}
    for stack, name, region in _new_names(deployment, "AWS::CloudWatch::Alarm"):
        wanted.setdefault((stack.name, region), []).append(name)
    for (stack_name, region), names in wanted.items():
        pages = deployment.account.client("cloudwatch", region).get_paginator("describe_alarms")
        taken = sorted(
            alarm["AlarmName"]
            for start in range(0, len(names), ALARMS_PER_CALL)
            for page in pages.paginate(AlarmNames=names[start : start + ALARMS_PER_CALL])
            for alarm in page.get("MetricAlarms", [])
        )
        if taken:
            yield Problem(
                f"{stack_name} would create alarms whose names are taken: {', '.join(taken)}.",
                f"If they watch something that is running, {RENAME}. Otherwise delete them, after which they "
                f"alert nobody: `aws cloudwatch delete-alarms --region {region} --alarm-names "
                f"{shlex.join(taken)}`.",
            )


def _new_names(deployment: Deployment, kind: str) -> Iterator[tuple[Stack, str, str]]:
    """Yields the stack, name and region of each resource to create whose name is not an expression."""
    for stack, properties in deployment.to_create(kind):
        if isinstance(name := properties.get(NAMED_BY[kind]), str):
            yield stack, name, deployment.region(stack)


def _private_zones(account: Account, vpc_id: str) -> Iterator[dict[str, Any]]:
    """Yields the private hosted zones that are associated with the VPC, whichever account owns them."""
    # botocore has no paginator for ListHostedZonesByVPC.
    request = {"VPCId": vpc_id, "VPCRegion": account.region}
    while True:
        page = account.client("route53").list_hosted_zones_by_vpc(**request)
        yield from page["HostedZoneSummaries"]
        if not page.get("NextToken"):
            return
        request["NextToken"] = page["NextToken"]


def _zone_removal_advice(account: Account, zone_id: str) -> str:
    """Returns advice on removing the zone, which depends on whether Cloud Map created it."""
    # This lookup only improves the advice, so its failure must not hide the name conflict.
    with suppress(NotMade), aws_errors_as_not_made():
        for namespace in account.list_all("servicediscovery", "list_namespaces", "Namespaces"):
            if namespace.get("Properties", {}).get("DnsProperties", {}).get("HostedZoneId") == zone_id:
                return (
                    f"Cloud Map made it: `aws servicediscovery delete-namespace --region {account.region} "
                    f"--id {namespace['Id']}` deletes it, and is refused while it has services."
                )
    return (
        f"`aws route53 list-resource-record-sets --hosted-zone-id {zone_id}` shows its owner what it holds."
    )
