"""Doctor names each guard that would refuse the deployment, once."""

import pytest
from aws_cdk import Stack as CdkStack

from etcd_agent.common.guards import Guards, fixed
from platform_app.cli.commands.doctor.assembly import Stack, Template, read_stacks
from platform_app.cli.commands.doctor.updates.guards import check_guards
from tests.doctor.changing import deployed, described, platform
from tests.doctor.checking import deploy, new_account, run
from tests.support.synth import assemble, new_app

pytestmark = pytest.mark.xdist_group("doctor")


def had(aws, parts, **values):
    for part in parts:
        for each in described(aws, part)["Parameters"]:
            each["ParameterValue"] = values.get(each["ParameterKey"], each["ParameterValue"])


def check(aws, stacks):
    return run(check_guards, aws, stacks=list(stacks.values()))


def test_a_first_deployment_and_an_unchanged_one_pass():
    stacks = platform()
    assert check(new_account(), stacks) == check(deployed(stacks), stacks) == []


def test_a_guard_of_every_stack_is_reported_once_with_the_old_value_and_the_way_ahead():
    aws = deployed(stacks := platform())
    had(aws, stacks, EtcdNamespace="old.local")
    (problem,) = check(aws, stacks)
    assert problem.what.startswith("etcd.namespace would change to etcd.local.")
    assert "EtcdNamespace=old.local" in problem.what
    assert problem.cure.endswith("`--parameters EtcdNamespace=etcd.local` on `cdk deploy`.")


def test_every_guard_that_the_app_makes_is_recognised():
    aws = deployed(stacks := platform("guard"))
    names = stacks["guard"].template["Parameters"].keys() - {"BootstrapVersion"}
    had(aws, stacks, **dict.fromkeys(names, "other"))
    assert len(check(aws, stacks).problems) == len(names) > 10


def test_a_value_that_only_the_last_stacks_still_have_is_found():
    aws = deployed(stacks := platform())
    had(aws, ["eks"], Settings="a.yaml")
    had(aws, ["contiv"], Settings="b.yaml")
    (problem,) = check(aws, stacks).problems
    assert "Settings=a.yaml or b.yaml" in problem


@pytest.mark.parametrize(("clients", "refused"), [("none", False), ("default,orders", True)])
def test_a_client_may_be_added_but_not_removed(clients, refused):
    aws = deployed(stacks := platform("guard"))
    had(aws, stacks, EtcdClients=clients)
    assert bool(check(aws, stacks).problems) == refused


@pytest.mark.parametrize(("status", "refused"), [("ROLLBACK_COMPLETE", False), ("CREATE_FAILED", True)])
def test_a_stack_that_is_created_anew_keeps_no_value(status, refused):
    aws = deployed(stacks := platform("guard"), status)
    had(aws, stacks, Settings="prod.yaml")
    assert bool(check(aws, stacks).problems) == refused


def test_a_release_without_guards_can_be_upgraded():
    aws = deployed(stacks := platform("etcd"))
    del described(aws, "etcd")["Parameters"]
    assert check(aws, stacks) == []


def test_the_users_own_parameter_is_no_guard_and_its_stack_takes_no_shared_option():
    secret = {"Default": "1", "NoEcho": True, "AllowedPattern": r"\p{Digit}+", "ConstraintDescription": "No."}
    own = Stack("platform-own", None, None, Template(Parameters={"Pin": secret}, Resources={}))
    aws = deployed(stacks := platform("guard", "etcd") | {"own": own})
    had(aws, stacks, Pin="****", Settings="prod.yaml")
    (problem,) = check(aws, stacks).problems
    assert problem.endswith("name them in place of `--all`: platform-guard platform-etcd.")


def test_a_constructs_guard_in_the_users_stack_is_offered_with_the_stacks_name():
    def theirs(value):
        app = new_app()
        Guards(CdkStack(app, "theirs"), fixed("etcd.namespace", value, harm="It hurts."))
        (stack,) = read_stacks(assemble(app).folder)
        stack.template.setdefault("Resources", {})
        return stack

    aws = new_account()
    deploy(aws, [theirs("a.local")])
    (problem,) = check(aws, platform("guard") | {"theirs": theirs("b.local")}).problems
    assert "`--parameters theirs:GuardsEtcdNamespace" in problem
    assert problem.endswith("=b.local` on `cdk deploy`.")


def test_a_stack_that_may_not_be_read_hides_no_other():
    aws = deployed(stacks := platform("guard"))
    had(aws, stacks, Settings="prod.yaml")
    found = check(aws, {"far": Stack("far", None, "eu-north-1", Template())} | stacks)
    assert len(found.not_made) == len(found.problems) == 1
