"""Doctor knows which changes of the Kubernetes version EKS can make."""

from datetime import UTC, datetime, timedelta

import pytest

from platform_app.cli.commands.doctor.updates.eks_upgrade import check_eks_upgrade
from tests.doctor.changing import deployed, platform
from tests.doctor.checking import new_account, run

pytestmark = pytest.mark.xdist_group("doctor")


def cluster(version, *, in_template=None, nodes=None, updates=()):
    """Returns a fake account whose cluster runs `version`. Each update is (type, status, age in days)."""
    stacks = platform("eks")
    ((logical_id, properties),) = stacks["eks"].template.resources("AWS::EKS::Cluster").items()
    properties["Version"] = in_template or version
    aws = deployed(stacks)
    for each in aws.stacks["platform-eks", aws.region]["list_stack_resources"]["StackResourceSummaries"]:
        if each["LogicalResourceId"] == logical_id:
            each["PhysicalResourceId"] = properties["Name"]

    def update(name, updateId):
        kind, status, days = updates[int(updateId)]
        return {"update": {"type": kind, "status": status, "createdAt": datetime.now(UTC) - timedelta(days)}}

    aws.answer("eks.describe_cluster", {"cluster": {"version": version}})
    aws.answer("eks.list_nodegroups", {"nodegroups": ["contiv"] if nodes else []})
    aws.answer("eks.describe_nodegroup", {"nodegroup": {"version": nodes}})
    aws.answer("eks.list_updates", {"updateIds": [str(number) for number in range(len(updates))]})
    aws.answer("eks.describe_update", update)
    return aws


def check(aws, version):
    return run(check_eks_upgrade, aws, {"eks": {"version": version}})


UPGRADED = [("LoggingUpdate", "Successful", 1), ("VersionUpdate", "Successful", 6)]


def test_a_new_cluster_the_same_version_and_the_next_one_pass():
    for aws in (new_account(), cluster("1.36"), cluster("1.35", nodes="1.35")):
        assert check(aws, "1.36") == []


def test_a_version_cannot_be_skipped():
    (problem,) = check(cluster("1.34"), "1.36").problems
    assert problem.endswith("Deploy with eks.version set to 1.35 first.")


def test_a_node_group_that_is_behind_is_a_caution_before_an_upgrade():
    assert "behind: contiv." in check(cluster("1.35", nodes="1.34"), "1.36").cautions[0]


@pytest.mark.parametrize(
    ("version", "fields"),
    [
        ("1.36", {}),
        ("1.36", {"updates": [("VersionUpdate", "Successful", 9), ("VersionUpdate", "Failed", 1)]}),
        ("1.36", {"updates": UPGRADED[:1]}),
        ("1.36", {"updates": UPGRADED, "nodes": "1.36"}),
        ("1.37", {"updates": UPGRADED}),
    ],
)
def test_a_way_back_that_eks_does_not_have_is_a_problem(version, fields):
    (problem,) = check(cluster(version, **fields), "1.35").problems
    assert problem.endswith(f"Set eks.version to {version}.")


def test_undoing_a_recent_upgrade_is_only_a_caution():
    found = check(cluster("1.36", updates=UPGRADED, nodes="1.35"), "1.35")
    assert len(found) == len(found.cautions) == 1


def test_an_upgrade_outside_the_stack_is_only_a_caution():
    assert "outside its stack" in check(cluster("1.36", in_template="1.35"), "1.35").cautions[0]


@pytest.mark.parametrize("call", ["eks.describe_cluster", "eks.list_updates", "eks.list_nodegroups"])
def test_a_denied_call_is_not_passed(call):
    (aws := cluster("1.36", updates=UPGRADED)).deny(call)
    found = check(aws, "1.35")
    assert len(found) == len(found.not_made) == 1
