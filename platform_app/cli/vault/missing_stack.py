"""Explains why a stack cannot be found, and names the vault that a deleted stack left behind."""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from botocore.exceptions import ClientError

from etcd_agent.common.spelling import closest

if TYPE_CHECKING:
    from types_boto3_cloudformation import CloudFormationClient

DELETED = "DELETE_COMPLETE"
# How many events to read to cover a stack's deletion. CloudFormation lists the newest events first, and a
# stack has at most 500 resources, each with two deletion events.
DELETION_EVENTS = 1100
# CDK ends each logical id with a hash of this many characters.
HASH_LENGTH = 8
FIND_BY_HAND = (
    "A deleted stack leaves its vault behind: look for its name with `aws s3 ls | grep vaultbucket`, "
    "and give it to --vault in place of --stack"
)


def explain(cloudformation: "CloudFormationClient", name: str, session_options: str) -> str:
    """Returns the error message for a stack that does not exist, with any vaults that it left behind.

    CloudFormation keeps a deleted stack for 90 days, but describes it only by its id, which ListStacks gives.
    The search needs `cloudformation:ListStacks` and `DescribeStackEvents`, which `grant_operate` does not
    grant.
    """
    absent = f"the stack {name} does not exist in {cloudformation.meta.region_name}"
    try:
        pages = cloudformation.get_paginator("list_stacks").paginate()
        stacks = [each for page in pages for each in page["StackSummaries"]]
        deleted = [each for each in stacks if each["StackName"] == name and each["StackStatus"] == DELETED]
        suggestions = [
            f"etcd-eks-platform backups --vault {vault} {session_options}"
            f"  # created {stack['CreationTime']:%Y-%m-%d}"
            for stack in sorted(deleted, key=lambda each: each["CreationTime"], reverse=True)
            for vault in _retained_vaults(cloudformation, stack["StackId"])
        ]
    except ClientError as error:
        return (
            f"{absent}: check --stack, --region and --profile. "
            f"Deleted stacks could not be searched ({error.response['Error']['Code']}). {FIND_BY_HAND}"
        )
    if suggestions:
        advice = "It was deleted, and left its backups. Give any command --vault in place of --stack, as in:"
        return "\n  ".join([f"{absent}. {advice}", *suggestions])
    if deleted:
        return f"{absent}. It was deleted, and left no vault"
    living = {each["StackName"] for each in stacks if each["StackStatus"] != DELETED}
    meant = closest(name, living)
    similar = f" Did you mean {meant}?" if meant else ""
    return (
        f"{absent}, and none of that name was deleted there in the last 90 days: "
        f"check --stack, --region and --profile.{similar} {FIND_BY_HAND}"
    )


def _retained_vaults(cloudformation: "CloudFormationClient", stack_id: str) -> Iterator[str]:
    """Yields the names of the vaults and replicas that were retained when the stack was deleted.

    Such a bucket is recognised by its construct id, `Bucket`, and by a sibling bucket with the id
    `AccessLogs`.
    """
    pages = cloudformation.get_paginator("describe_stack_events").paginate(
        StackName=stack_id, PaginationConfig={"MaxItems": DELETION_EVENTS}
    )
    events = [
        each for page in pages for each in page["StackEvents"] if each["ResourceType"] == "AWS::S3::Bucket"
    ]
    paths = {event["LogicalResourceId"][:-HASH_LENGTH] for event in events}
    for event in events:
        match = re.fullmatch(rf"(.*)Bucket.{{{HASH_LENGTH}}}", event["LogicalResourceId"])
        if match and f"{match[1]}AccessLogs" in paths and event["ResourceStatus"] == "DELETE_SKIPPED":
            yield event["PhysicalResourceId"]
