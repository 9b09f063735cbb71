"""Doctor separates the stack states that block `cdk deploy` from the states that it can recover from."""

import pytest

from platform_app.cli.commands.doctor.results import Caution, Problem
from platform_app.cli.commands.doctor.updates.stack_states import check_first_protection, check_stack_states
from tests.doctor.aws import Refusal
from tests.doctor.changing import deployed, described, platform
from tests.doctor.checking import deploy, new_account, run

pytestmark = pytest.mark.xdist_group("doctor")

PROTECT = {"protect": True}
UNPROTECT_CLUSTER = "--no-deletion-protection --region eu-west-1`"
DETOURS = {"CREATE_FAILED", "UPDATE_FAILED", "ROLLBACK_FAILED"}
FINE = {
    *("CREATE_COMPLETE", "UPDATE_COMPLETE", "UPDATE_ROLLBACK_COMPLETE", "ROLLBACK_COMPLETE"),
    *("IMPORT_COMPLETE", "IMPORT_ROLLBACK_COMPLETE", "REVIEW_IN_PROGRESS", "DELETE_COMPLETE"),
}


def check(aws, stacks, settings=None):
    return run(check_stack_states, aws, settings, list(stacks.values()))


def test_an_account_without_the_stacks_passes():
    assert check(new_account(), platform("guard")) == []


def test_every_state_that_cloudformation_has_is_judged():
    aws = deployed(stacks := platform("guard"))
    model = aws.session.client("cloudformation").meta.service_model
    for status in model.shape_for("StackStatus").enum:
        described(aws, "guard")["StackStatus"] = status
        expected = [] if status in FINE else [Caution] if status in DETOURS else [Problem]
        assert [type(each) for each in check(aws, stacks)] == expected, status


@pytest.mark.parametrize(
    ("status", "cure"),
    [
        ("UPDATE_IN_PROGRESS", "Wait until"),
        ("UPDATE_ROLLBACK_FAILED", "`cdk rollback platform-guard`"),
        ("DELETE_FAILED", "delete-stack --stack-name platform-guard --region eu-west-1`"),
        ("ROLLBACK_COMPLETE", "--no-enable-termination-protection --stack-name platform-guard --region"),
        ("ROLLBACK_FAILED", "--no-enable-termination-protection --stack-name platform-guard --region"),
        ("CREATE_FAILED", "`-c protect=false`"),
    ],
)
def test_a_protected_stack_that_is_stuck_gets_the_cure_for_its_state(status, cure):
    aws = deployed(stacks := platform("guard"), status)
    described(aws, "guard")["EnableTerminationProtection"] = True
    (problem,) = check(aws, stacks, PROTECT).problems
    assert cure in problem


@pytest.mark.parametrize(("status", "settings"), [("CREATE_FAILED", {}), ("UPDATE_FAILED", PROTECT)])
def test_protection_that_the_deployment_lifts_or_does_not_meet_is_no_problem(status, settings):
    aws = deployed(stacks := platform("guard"), status)
    described(aws, "guard")["EnableTerminationProtection"] = True
    assert [type(each) for each in check(aws, stacks, settings)] == [Caution]


@pytest.mark.parametrize("status", ["ROLLBACK_FAILED", "CREATE_FAILED", "DELETE_FAILED"])
def test_a_protected_cluster_is_named_when_its_stack_must_go(status):
    aws = deployed(stacks := platform("eks"), status)
    aws.answer("eks.describe_cluster", {"cluster": {"deletionProtection": True}})
    assert UNPROTECT_CLUSTER in check(aws, stacks).problems[0]
    for answer in ({"cluster": {"deletionProtection": False}}, Refusal("ResourceNotFoundException")):
        aws.answer("eks.describe_cluster", answer)
        found = check(aws, stacks)
        assert not found.not_made
        assert UNPROTECT_CLUSTER not in "".join(found.problems + found.cautions)


def test_a_denied_call_hides_no_other_stack():
    found = check(deployed(stacks := platform("eks", "contiv"), "DELETE_FAILED"), stacks)
    assert "DescribeCluster" in found.not_made[0]
    assert "platform-contiv" in found.problems[0]


def test_protection_is_a_caution_until_every_stack_has_deployed():
    stacks, aws = list(platform("guard", "etcd", "eks").values()), new_account()
    deploy(aws, stacks[:1])
    deploy(aws, stacks[1:2], "ROLLBACK_COMPLETE")
    (caution,) = run(check_first_protection, aws, PROTECT, stacks).cautions
    assert "of platform-etcd, platform-eks." in caution
    assert "`-c protect=false`" in caution
    assert run(check_first_protection, aws, {}, stacks) == []
    deploy(aws, stacks)
    assert run(check_first_protection, aws, PROTECT, stacks) == []
    aws.deny("cloudformation.describe_stacks")
    assert run(check_first_protection, aws, PROTECT, stacks).not_made
