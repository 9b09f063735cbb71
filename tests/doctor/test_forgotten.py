"""Doctor names the deployed stacks that the settings no longer include, which CDK would not delete."""

import pytest

from platform_app.cli.commands.doctor.assembly import Stack, Template
from platform_app.cli.commands.doctor.updates.forgotten import check_forgotten_stacks
from tests.doctor.changing import deployed, described, platform
from tests.doctor.checking import deploy, new_account, run
from tests.support.synth import ETCD_ONLY
from tests.support.vpc import EXISTING
from tests.templates.changes.stacks import RELEASES, released

pytestmark = pytest.mark.xdist_group("doctor")


def forgotten(aws, settings):
    found = run(check_forgotten_stacks, aws, settings)
    assert len(found) == len(found.cautions)
    return [each.what.split()[2] for each in found]


def test_nothing_is_forgotten_if_the_settings_have_it_or_it_is_not_deployed():
    assert forgotten(deployed(platform()), {}) == forgotten(new_account(), ETCD_ONLY) == []


def test_each_part_that_is_turned_off_is_named_in_the_order_of_deletion():
    aws = deployed(platform())
    assert forgotten(aws, ETCD_ONLY) == ["platform-contiv", "platform-eks"]
    assert forgotten(aws, {"etcd": {"enabled": False}}) == ["platform-etcd"]
    assert forgotten(aws, EXISTING) == ["platform-network"]


def test_the_cure_turns_protection_off_only_if_it_is_on():
    aws = deployed(platform("contiv", "eks"))
    described(aws, "eks")["EnableTerminationProtection"] = True
    contiv, eks = run(check_forgotten_stacks, aws, ETCD_ONLY).cautions
    assert contiv.endswith(
        "run `aws cloudformation delete-stack --stack-name platform-contiv --region eu-west-1`."
    )
    assert "--no-enable-termination-protection --stack-name platform-eks" in eks


def test_somebody_elses_stack_of_the_same_name_is_not_offered_for_deletion():
    stacks = platform("network")
    stacks["network"].template["Description"] = "The company's VPC"
    assert forgotten(deployed(stacks), EXISTING) == []


def test_a_replica_is_found_in_the_region_that_it_is_leaving():
    aws, production = new_account(), released(min(RELEASES.iterdir()))["production"]
    for each in production["stacks"]:
        region = each["environment"].rpartition("/")[2]
        deploy(aws, [Stack(each["name"], None, region, Template(each["template"]))])
    settings = {"name": "prod", "region": "eu-west-1"}
    assert forgotten(aws, settings | {"etcd": {"replica_region": "eu-central-1"}}) == []
    assert forgotten(aws, settings | {"etcd": {"replica_region": "eu-north-1"}}) == ["prod-etcd-replica"]
    assert "--region eu-central-1`" in run(check_forgotten_stacks, aws, settings).cautions[0]


def test_stacks_that_may_not_be_read_are_not_passed():
    (aws := new_account()).deny("cloudformation.describe_stacks")
    assert run(check_forgotten_stacks, aws, ETCD_ONLY).not_made
