"""Helpers for tests that deploy the default stacks to the fake AWS and then change the templates."""

import copy

from tests.doctor.checking import deploy, new_account, synthesized


def platform(*parts):
    """Returns copies of the named default stacks by part, such as "eks", or of all if none is named."""
    stacks = {each.name.removeprefix("platform-"): each for each in synthesized()}
    return {part: copy.deepcopy(stacks[part]) for part in parts or stacks}


def deployed(stacks, status="CREATE_COMPLETE"):
    """Returns a fake account in which the stacks are deployed as they are now.

    Later changes to `stacks` do not reach the account, so they represent the next deployment.
    """
    aws = new_account()
    deploy(aws, stacks.values(), status)
    return aws


def described(aws, part, region=None):
    """Returns the stack's entry in the DescribeStacks response, which the test may modify in place."""
    (description,) = aws.stacks[f"platform-{part}", region or aws.region]["describe_stacks"]["Stacks"]
    return description
