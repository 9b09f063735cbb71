"""Tests the CloudFormation stand-in itself: it must refuse what AWS would refuse.

The cases include refusals that no setting can cause.
"""

import json

import pytest

from tests.kubernetes.deployer import CHART, MANIFEST
from tests.templates.changes.cloudformation import CloudFormation
from tests.templates.changes.effects import effects, refusals


def resource(kind, **properties):
    return {"Type": kind, "Properties": properties}


def manifest(name):
    return resource(MANIFEST, Manifest=json.dumps([{"kind": "ConfigMap", "metadata": {"name": name}}]))


def change(before, after):
    def stack(resources):
        place = {"name": "one", "environment": "aws://1/here", "tags": {}, "protected": False}
        return [place | {"template": {"Resources": resources}}]

    account = CloudFormation()
    account.deploy(stack(before))
    return account.deploy(stack(after))


LOGS = resource("AWS::Logs::LogGroup", LogGroupName="fixed")


@pytest.mark.parametrize(
    ("before", "after", "reason"),
    [
        ({"A": LOGS}, {"B": LOGS}, "a name that is taken"),
        ({"A": LOGS}, {"A": resource("AWS::S3::Bucket")}, "changes its type"),
        ({"A": manifest("x")}, {"B": manifest("x")}, "from under B"),
        ({"A": manifest("x")}, {"A": manifest("y")}, "left behind"),
        (
            {"A": resource(CHART, Release="x", Namespace="a")},
            {"A": resource(CHART, Release="x", Namespace="b")},
            "leaves its old release",
        ),
        (
            {"A": resource("AWS::EKS::Nodegroup", Version="1.36")},
            {"A": resource("AWS::EKS::Nodegroup", Version="1.35")},
            "an earlier version",
        ),
    ],
)
def test_it_refuses(before, after, reason):
    (refusal,) = refusals(change(before, after))
    assert reason in refusal


def test_a_replacement_spreads_to_what_refers_to_it():
    def resources(cidr):
        group = resource("AWS::EC2::SecurityGroup", VpcId={"Ref": "Vpc"})
        return {"Vpc": resource("AWS::EC2::VPC", CidrBlock=cidr), "Group": group}

    deployment = change(resources("10.0.0.0/16"), resources("10.1.0.0/16"))
    assert effects(deployment) == {"replaces Vpc", "replaces Group"}
