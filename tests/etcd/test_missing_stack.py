"""Tests what the commands say when the stack that `--stack` names does not exist."""

import json
import uuid

import pytest
from botocore.exceptions import ClientError

from platform_app.cli.errors import CommandError
from platform_app.cli.vault.cluster import Cluster
from platform_app.cli.vault.missing_stack import explain
from tests.etcd.bed.cluster import Session
from tests.support.stateful import RETAINED
from tests.support.waiting import until


@pytest.fixture
def name():
    return f"prod{uuid.uuid4().hex[:8]}-etcd"


def create(aws, name, ids, policy="RetainExceptOnCreate"):
    """Creates a stack of buckets with these logical ids, and returns each bucket's name by logical id."""
    cloudformation = aws.client("cloudformation")
    buckets = {id: {"Type": "AWS::S3::Bucket", "DeletionPolicy": policy} for id in ids}
    cloudformation.create_stack(StackName=name, TemplateBody=json.dumps({"Resources": buckets}))
    wait_for(aws, name, "CREATE_COMPLETE")
    made = cloudformation.list_stack_resources(StackName=name)["StackResourceSummaries"]
    return {each["LogicalResourceId"]: each["PhysicalResourceId"] for each in made}


def delete(aws, name):
    (stack,) = aws.client("cloudformation").describe_stacks(StackName=name)["Stacks"]
    aws.client("cloudformation").delete_stack(StackName=name)
    wait_for(aws, stack["StackId"], "DELETE_COMPLETE")


def wait_for(aws, stack, status):
    describe = aws.client("cloudformation").describe_stacks
    until(lambda: describe(StackName=stack)["Stacks"][0]["StackStatus"] == status, status)


def error(aws, name):
    with pytest.raises(CommandError) as raised:
        Cluster.of_stack(Session(aws.url), name)
    return str(raised.value)


def buckets_of(stack):
    return [id for id in RETAINED[stack] if "Bucket" in id or "AccessLogs" in id]


@pytest.mark.parametrize("stack", RETAINED)
def test_a_deleted_stack_leads_to_its_vault_and_to_no_other_bucket(enforcing_aws, name, stack):
    buckets = create(enforcing_aws, name, [*buckets_of(stack), "TheirBucket0123ABCD"])
    (vault,) = (buckets[id] for id in buckets_of(stack) if "Bucket" in id)
    delete(enforcing_aws, name)
    cause, command = error(enforcing_aws, name).splitlines()
    assert "It was deleted, and left its backups" in cause
    assert command.startswith(f"  etcd-eks-platform backups --vault {vault} --region us-east-1")


def test_a_vault_that_went_with_its_stack_is_not_offered(enforcing_aws, name):
    create(enforcing_aws, name, buckets_of("etcd"), policy="Delete")
    delete(enforcing_aws, name)
    assert error(enforcing_aws, name).endswith("It was deleted, and left no vault")


def test_a_mistyped_name_is_told_from_a_deleted_stack(enforcing_aws, name):
    create(enforcing_aws, name, ["Bucket"])
    said = error(enforcing_aws, name[:-1])
    assert "does not exist in us-east-1, and none of that name was deleted there" in said
    assert f"Did you mean {name}?" in said


def test_an_operator_who_may_not_list_stacks_is_told_how_to_find_the_vault(enforcing_aws, name):
    def deny(**_):
        raise ClientError({"Error": {"Code": "AccessDenied"}}, "ListStacks")

    cloudformation = Session(enforcing_aws.url).client("cloudformation")
    cloudformation.meta.events.register("before-call.cloudformation.ListStacks", deny)
    said = explain(cloudformation, name, "")
    assert "could not be searched (AccessDenied)" in said
    assert "aws s3 ls | grep vaultbucket" in said
