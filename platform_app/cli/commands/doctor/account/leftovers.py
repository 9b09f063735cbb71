"""Finds resources that already have a name which the templates fix. CloudFormation adopts none of them.

Such a resource may be left from an earlier life of this platform, or belong to something that is running.
"""

import shlex
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from platform_app.cli.commands.doctor.assembly import Stack
from platform_app.cli.commands.doctor.deployment import Deployment
from platform_app.cli.commands.doctor.in_place import NAMESPACE, in_place
from platform_app.cli.commands.doctor.results import Problem, Results, attempt
from platform_app.cli.deploying.account import Account
from platform_app.cli.deploying.asking import NotMade, asking_aws

# The property that names each type of resource. CloudFormation makes up the names of our dashboards.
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
    """Route 53 refuses a second private zone of one name in a VPC, but not in another VPC."""
    account, name = deployment.account, deployment.settings.etcd.namespace
    if any(own["Name"] == name for own in in_place(deployment, *NAMESPACE).values()):
        return
    own_vpcs = in_place(deployment, "network", "AWS::EC2::VPC")
    if not (vpc_id := deployment.settings.network.vpc_id or next(iter(own_vpcs), None)):
        return
    for zone in _private_zones(account, vpc_id):
        if zone["Name"].rstrip(".").lower() == name:
            zone_id = zone["HostedZoneId"]
            yield Problem(
                f"{vpc_id} already has a private DNS zone called {name}, with the id {zone_id}.",
                "Set etcd.namespace to another name. The zone may be the endpoint of a running cluster, so "
                f"remove it only if you know that nothing uses it. {_removing(account, zone_id)}",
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
                    _freeing_log_group(deployment.account, name, region),
                )


def _freeing_log_group(account: Account, name: str, region: str) -> str:
    if name.startswith("/aws/eks/"):
        cluster_name = name.split("/")[3]
        with suppress(NotMade), asking_aws():  # The other cure warns of a cluster that cannot be seen.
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
    """The stack, name and region of each resource to create, if its template gives the name as plain text."""
    for stack, properties in deployment.to_create(kind):
        if isinstance(name := properties.get(NAMED_BY[kind]), str):
            yield stack, name, deployment.region(stack)


def _private_zones(account: Account, vpc_id: str) -> Iterator[dict[str, Any]]:
    """Those of every account. botocore has no paginator for this call."""
    request = {"VPCId": vpc_id, "VPCRegion": account.region}
    while True:
        page = account.client("route53").list_hosted_zones_by_vpc(**request)
        yield from page["HostedZoneSummaries"]
        if not page.get("NextToken"):
            return
        request["NextToken"] = page["NextToken"]


def _removing(account: Account, zone_id: str) -> str:
    with suppress(NotMade), asking_aws():  # The conflict is certain, whoever made the zone.
        for namespace in account.listed("servicediscovery", "list_namespaces", "Namespaces"):
            if namespace.get("Properties", {}).get("DnsProperties", {}).get("HostedZoneId") == zone_id:
                return (
                    f"Cloud Map made it: `aws servicediscovery delete-namespace --region {account.region} "
                    f"--id {namespace['Id']}` deletes it, and is refused while it has services."
                )
    return (
        f"`aws route53 list-resource-record-sets --hosted-zone-id {zone_id}` shows its owner what it holds."
    )
