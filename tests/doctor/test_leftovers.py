import dataclasses

import pytest

from platform_app.cli.commands.doctor.account.leftovers import NAMED_BY, check_namespace, check_taken_names
from tests.doctor.aws import REGION, Refusal
from tests.doctor.checking import deploy, new_account, run, synthesized
from tests.doctor.network import in_vpc, stack_with
from tests.support.vpc import VPC_ID

pytestmark = pytest.mark.xdist_group("doctor")

GROUP = "/aws/eks/platform/cluster"
ALARMS = ["platform-etcd-no-leader", "platform-contiv-no-leader"]


def holding(aws=None, *, cluster=None, groups=(), alarms=(), zones=(), vpc_id=VPC_ID, region=None):
    """Returns a fake account that already has these resources.

    `cluster` is the status of an EKS cluster called "platform", or None for no cluster. `zones` are the names
    of the private DNS zones in the VPC `vpc_id`.
    """
    aws = aws or new_account()

    def describe_cluster(name):
        exists = cluster and name == "platform"
        return {"cluster": {"status": cluster}} if exists else Refusal("ResourceNotFoundException")

    def describe_log_groups(logGroupNamePrefix):
        return {
            "logGroups": [{"logGroupName": name} for name in groups if name.startswith(logGroupNamePrefix)]
        }

    def describe_alarms(AlarmNames):
        assert len(AlarmNames) <= 100
        return {"MetricAlarms": [{"AlarmName": name} for name in alarms if name in AlarmNames]}

    def list_hosted_zones_by_vpc(VPCId, VPCRegion, NextToken="0"):
        names, at = zones if (VPCId, VPCRegion) == (vpc_id, aws.region) else (), int(NextToken)
        page = [{"HostedZoneId": f"Z{at}", "Name": name, "Owner": {}} for name in names[at : at + 1]]
        more = {"NextToken": str(at + 1)} if at + 1 < len(names) else {}
        return {"HostedZoneSummaries": page, "MaxItems": "1"} | more

    aws.answer("eks.describe_cluster", describe_cluster, region)
    aws.answer("logs.describe_log_groups", describe_log_groups, region)
    aws.answer("cloudwatch.describe_alarms", describe_alarms, region)
    aws.answer("route53.list_hosted_zones_by_vpc", list_hosted_zones_by_vpc)
    return aws


def taken(aws):
    return run(check_taken_names, aws, stacks=synthesized())


def test_every_name_that_the_templates_fix_in_the_whole_region_is_checked():
    fixed = {
        (resource["Type"], key)
        for stack in synthesized()
        for resource in stack.template["Resources"].values()
        for key, value in resource.get("Properties", {}).items()
        if key in ("Name", resource["Type"].rpartition("::")[2] + "Name") and isinstance(value, str)
    }
    # Resources of these types need a unique name only within their cluster, namespace, role or VPC.
    narrower = ("AWS::EKS::Addon", "AWS::EKS::FargateProfile", "AWS::IAM::Policy", "AWS::ServiceDiscovery::")
    assert {each for each in fixed if not each[0].startswith(narrower)} == set(NAMED_BY.items())


def test_names_that_only_begin_like_ours_are_no_leftovers():
    assert taken(holding(groups=[GROUP + "-old"], alarms=[ALARMS[0] + "-2"])) == []


def test_a_deployed_platforms_own_resources_are_no_leftovers():
    aws = holding(cluster="ACTIVE", groups=[GROUP], alarms=ALARMS, zones=["etcd.local."])
    deploy(aws, synthesized())
    assert taken(aws) == run(check_namespace, aws, in_vpc()) == []


def test_a_log_group_that_outlived_a_rollback_may_be_deleted_with_a_warning():
    aws = holding(groups=[GROUP])
    deploy(aws, synthesized(), "ROLLBACK_COMPLETE", "DELETE_COMPLETE")
    (problem,) = taken(aws).problems
    assert "destroys its logs" in problem
    assert f"`aws logs delete-log-group --region {REGION} --log-group-name {GROUP}`" in problem


def test_nothing_of_a_live_cluster_is_offered_for_deletion():
    cluster, group = taken(holding(cluster="ACTIVE", groups=[GROUP])).problems
    assert "cluster called platform" in cluster and GROUP in group
    assert all("another `name`" in problem and "delete" not in problem for problem in (cluster, group))


def test_a_cluster_that_is_being_deleted_is_waited_for():
    (problem,) = taken(holding(cluster="DELETING")).problems
    assert f"aws eks wait cluster-deleted --region {REGION} --name platform" in problem


def test_taken_alarm_names_are_a_problem_of_their_stack():
    problems = sorted(taken(holding(alarms=ALARMS)).problems)
    for problem, alarm in zip(problems, sorted(ALARMS), strict=True):
        assert "If they watch something that is running" in problem and f"--alarm-names {alarm}`" in problem


def test_a_users_stack_is_checked_in_its_own_region_and_its_names_are_quoted():
    stack = dataclasses.replace(stack_with("mine", "AWS::CloudWatch::Alarm"), region="eu-north-1")
    names = [f"disk $FULL {number}" for number in range(101)]
    stack.template["Resources"] = {
        name: {"Type": "AWS::CloudWatch::Alarm", "Properties": {"AlarmName": name}} for name in names
    }
    aws = holding(alarms=names[-1:], region="eu-north-1")
    deploy(aws, [stack], resource_status="DELETE_COMPLETE")
    (problem,) = run(check_taken_names, aws, stacks=[stack]).problems
    assert "--region eu-north-1 --alarm-names 'disk $FULL 100'`" in problem


@pytest.mark.parametrize(
    ("call", "problems"),
    [("eks.describe_cluster", 2), ("logs.describe_log_groups", 1), ("cloudwatch.describe_alarms", 1)],
)
def test_one_denied_call_does_not_hide_the_other_leftovers(call, problems):
    aws = holding(groups=[GROUP], alarms=ALARMS[:1])
    aws.deny(call)
    found = taken(aws)
    assert (len(found.not_made), len(found.problems)) == (1, problems)


def test_names_are_not_checked_without_the_stacks():
    found = run(check_taken_names, holding())
    assert found and len(found) == len(found.not_made)


def test_the_namespaces_name_is_free_if_only_another_vpc_or_a_parent_domain_has_it():
    assert run(check_namespace, holding(zones=["etcd.local."], vpc_id="vpc-00000000"), in_vpc()) == []
    assert run(check_namespace, holding(zones=["local.", "old.etcd.local."]), in_vpc()) == []
    assert run(check_namespace, holding(zones=["etcd.local."])) == []


def test_a_zone_of_the_namespaces_name_in_the_vpc_is_a_problem_whoever_made_it():
    aws = holding(zones=["example.com.", "etcd.local."])
    (problem,) = run(check_namespace, aws, in_vpc()).problems
    assert "Set etcd.namespace" in problem and "--hosted-zone-id Z1" in problem and "delete" not in problem
    namespaces = [
        {"Id": f"ns-{number}", "Properties": {"DnsProperties": {"HostedZoneId": f"Z{number}"}}}
        for number in (0, 1)
    ]
    aws.answer("servicediscovery.list_namespaces", {"Namespaces": namespaces})
    (problem,) = run(check_namespace, aws, in_vpc()).problems
    assert "running cluster" in problem and f"delete-namespace --region {REGION} --id ns-1`" in problem


def test_the_platforms_own_vpc_is_searched_once_it_is_deployed():
    (network,) = (stack for stack in synthesized() if stack.name == "platform-network")
    (vpc_id,) = network.template.resources("AWS::EC2::VPC")
    aws = holding(zones=["etcd.local."], vpc_id=vpc_id)
    deploy(aws, [network])
    assert vpc_id in run(check_namespace, aws).problems[0]


def test_a_deployed_cluster_cannot_move_to_a_namespace_that_is_taken():
    aws = holding(zones=["etcd.local.", "other.local."])
    deploy(aws, synthesized())
    assert run(check_namespace, aws, in_vpc({"etcd": {"namespace": "other.local"}})).problems


def test_a_denied_search_for_the_namespace_is_not_made():
    assert run(check_namespace, new_account(), in_vpc()).not_made
