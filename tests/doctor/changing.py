"""A deployed platform with the default settings, and copies of its stacks for a test to change."""

import copy

from tests.doctor.checking import deploy, new_account, synthesized


def platform(*parts):
    """Copies of the default stacks, by part. Without `parts`, all of them."""
    stacks = {each.name.removeprefix("platform-"): each for each in synthesized()}
    return {part: copy.deepcopy(stacks[part]) for part in parts or stacks}


def deployed(stacks, status="CREATE_COMPLETE"):
    """An account that has the stacks as they are now. Later changes to them are the next deployment's."""
    aws = new_account()
    deploy(aws, stacks.values(), status)
    return aws


def described(aws, part, region=None):
    """What DescribeStacks says of a stack, for the test to change."""
    (description,) = aws.stacks[f"platform-{part}", region or aws.region]["describe_stacks"]["Stacks"]
    return description
