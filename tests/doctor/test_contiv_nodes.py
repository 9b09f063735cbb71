"""Doctor reports new tags combined with a change that replaces Contiv's nodes, which EKS would refuse."""

import pytest

from platform_app.cli.commands.doctor.updates.contiv_nodes import check_contiv_nodes
from tests.doctor.changing import deployed, platform
from tests.doctor.checking import new_account, run
from tests.support.synth import only

pytestmark = pytest.mark.xdist_group("doctor")


def tags(template):
    only(template, "AWS::EKS::Nodegroup")["Tags"] = {"team": "a"}


def version(template):
    only(template, "AWS::EKS::Nodegroup")["Version"] = "1.99"


def instance_type(template):
    only(template, "AWS::EC2::LaunchTemplate")["LaunchTemplateData"]["InstanceType"] = "m6i.large"


def check(*changes, aws=None):
    stacks = platform("contiv")
    aws = aws or deployed(stacks)
    for change in changes:
        change(stacks["contiv"].template)
    return run(check_contiv_nodes, aws, stacks=[stacks["contiv"]])


@pytest.mark.parametrize("changes", [(), (tags,), (version, instance_type)])
def test_either_kind_of_change_passes_by_itself(changes):
    assert check(*changes) == []


@pytest.mark.parametrize("replacing", [version, instance_type])
def test_both_together_are_a_problem_unless_the_stack_is_new(replacing):
    assert "Deploy the change of `tags` by itself." in check(tags, replacing).problems[0]
    assert check(tags, replacing, aws=new_account()) == []


def test_a_character_that_cloudformation_does_not_give_back_is_no_change():
    before = platform("contiv")
    only(before["contiv"].template, "AWS::EKS::Nodegroup")["Tags"] = {"city": "K?ln"}

    def same_tags(template):
        only(template, "AWS::EKS::Nodegroup")["Tags"] = {"city": "Köln"}

    assert check(same_tags, version, aws=deployed(before)) == []


def test_a_denied_template_is_not_passed():
    (aws := deployed(platform("contiv"))).deny("cloudformation.get_template")
    assert "GetTemplate" in check(aws=aws).not_made[0]
