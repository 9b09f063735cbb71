import copy

import pytest

from platform_app.cli.commands.doctor.account.roles import (
    check_cluster_roles,
    check_policies,
    check_service_linked_roles,
)
from tests.doctor.aws import ACCOUNT, Refusal
from tests.doctor.checking import deploy, new_account, run, synthesized
from tests.doctor.iam import ECS, SPOT, role_arn, with_roles

pytestmark = pytest.mark.xdist_group("doctor")

TEAM = {"role_arn": role_arn("Team"), "policy": "view", "namespaces": ["*"]}
NAMED = {
    "etcd": {"enabled": False},
    "contiv": {"enabled": False},
    "eks": {
        "create_spot_role": True,
        "admin_role_arns": [role_arn("Admin")],
        "access": [TEAM],
        "node_policy_arns": ["arn:aws:iam::aws:policy/Misspelt"],
    },
}


def linked(roles, settings=None, deployed=False):
    aws, stacks = with_roles(new_account(), *roles), synthesized(settings)
    deploy(aws, stacks if deployed else [])
    return run(check_service_linked_roles, aws, settings, stacks)


def test_spot_pools_need_the_spot_role():
    assert linked([ECS, SPOT]) == []
    assert "no Spot node for default" in linked([ECS]).problems[0]
    on_demand = {"eks": {"node_pools": {"default": {"capacity_types": ["on-demand"]}}}}
    assert run(check_service_linked_roles, with_roles(new_account(), ECS), on_demand, synthesized()) == []


def test_the_spot_role_is_created_only_where_it_is_missing():
    assert linked([], NAMED) == []
    assert "Remove eks.create_spot_role" in linked([SPOT], NAMED).problems[0]
    assert linked([SPOT], NAMED, deployed=True) == []


def test_an_account_that_never_used_ecs_is_told_to_create_its_role():
    found = linked([SPOT])
    assert "--aws-service-name ecs.amazonaws.com" in found.cautions[0] and not found.problems


def test_roles_with_access_must_exist_under_their_whole_arn():
    def check(*roles):
        return run(check_cluster_roles, with_roles(new_account(), *roles), NAMED, synthesized(NAMED))

    assert check("Admin", "Team") == []
    missing, pathless = check("people/Admin").problems
    assert missing.startswith(f"eks.access names {role_arn('Team')}, which does not exist.")
    assert pathless.startswith("eks.admin_role_arns") and pathless.endswith(role_arn("people/Admin"))


def test_a_role_that_was_deleted_after_its_deployment_fails_no_deployment():
    aws = with_roles(new_account(), "Team")
    deploy(aws, synthesized(NAMED))
    found = run(check_cluster_roles, aws, NAMED, synthesized(NAMED))
    assert len(found) == len(found.cautions) == 1


def test_roles_that_cannot_be_looked_up_do_not_pass():
    assert len(run(check_service_linked_roles, new_account(), stacks=synthesized()).not_made) == 2
    assert len(run(check_cluster_roles, new_account(), NAMED, synthesized(NAMED)).not_made) == 2
    elsewhere = {"eks": {"admin_role_arns": ["arn:aws:iam::444455556666:role/Admin"]}}
    found = run(check_cluster_roles, with_roles(new_account(), "Admin"), elsewhere)
    assert "in another account" in found.not_made[0]


def test_managed_policies_and_the_boundary_must_exist():
    stacks = copy.deepcopy(synthesized(NAMED))
    boundary = ["arn:", {"Ref": "AWS::Partition"}, ":iam::", {"Ref": "AWS::AccountId"}, ":policy/Boundary"]
    for role in stacks[-1].template.resources("AWS::IAM::Role").values():
        role["PermissionsBoundary"] = {"Fn::Join": ["", boundary]}
    missing = ["arn:aws:iam::aws:policy/Misspelt", f"arn:aws:iam::{ACCOUNT}:policy/Boundary"]

    def check(missing):
        aws = new_account()
        aws.answer(
            "iam.get_policy", lambda PolicyArn: Refusal("NoSuchEntity") if PolicyArn in missing else {}
        )
        return run(check_policies, aws, NAMED, stacks)

    assert check([]) == []
    for arn in missing:
        (problem,) = check([arn]).problems
        assert f"has the policy {arn}, which does not exist" in problem


def test_what_the_users_own_stack_creates_is_not_missing():
    stacks = copy.deepcopy(synthesized(NAMED))
    for kind, properties in {
        "Role": {"RoleName": "Admin"},
        "ManagedPolicy": {"ManagedPolicyName": "Misspelt"},
    }.items():
        stacks[0].template["Resources"][kind] = {"Type": f"AWS::IAM::{kind}", "Properties": properties}
    aws = with_roles(new_account(), "Team", ECS)
    aws.answer("iam.get_policy", lambda PolicyArn: Refusal("NoSuchEntity") if "Misspelt" in PolicyArn else {})
    found = run(check_cluster_roles, aws, NAMED, stacks)
    assert len(found) == len(found.cautions) == 1
    assert run(check_policies, aws, NAMED, stacks) == []
    assert run(check_service_linked_roles, aws, {}, stacks) == []
