import dataclasses

import pytest

from platform_app.cli.commands.doctor.account.bootstrap import check_bootstrap
from tests.doctor.aws import ACCOUNT, Refusal
from tests.doctor.checking import new_account, run, synthesized

pytestmark = pytest.mark.xdist_group("doctor")


def bootstrap(aws, region, version, qualifier="hnb659fds"):
    def answer(Name):
        if not version or Name != f"/cdk-bootstrap/{qualifier}/version":
            raise Refusal("ParameterNotFound")
        return {"Parameter": {"Name": Name, "Value": str(version)}}

    aws.answer("ssm.get_parameter", answer, region)


def with_replica():
    stacks = synthesized()
    return [*stacks, dataclasses.replace(stacks[0], name="platform-etcd-replica", region="eu-central-1")]


def test_each_region_must_be_bootstrapped():
    aws = new_account()
    bootstrap(aws, "eu-west-1", 30)
    bootstrap(aws, "eu-central-1", None)
    (problem,) = run(check_bootstrap, aws, stacks=with_replica()).problems
    assert f"`cdk bootstrap aws://{ACCOUNT}/eu-central-1`" in problem
    bootstrap(aws, "eu-central-1", 30)
    assert run(check_bootstrap, aws, stacks=with_replica()) == []


def test_an_old_bootstrap_is_a_problem_and_a_denied_region_does_not_hide_it():
    aws = new_account()
    bootstrap(aws, "eu-central-1", 5)
    found = run(check_bootstrap, aws, stacks=with_replica())
    assert [len(found.problems), len(found.not_made)] == [1, 1]
    assert "of version 5, and CDK needs 6" in found.problems[0]


def test_an_app_with_its_own_qualifier_needs_that_bootstrap():
    aws = new_account()
    stacks = [dataclasses.replace(synthesized()[0], bootstrap_parameter="/cdk-bootstrap/team/version")]
    bootstrap(aws, "eu-west-1", 30)
    assert "--qualifier team`" in run(check_bootstrap, aws, stacks=stacks).problems[0]
    bootstrap(aws, "eu-west-1", 30, "team")
    assert run(check_bootstrap, aws, stacks=stacks) == []
