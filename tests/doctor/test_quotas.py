import copy
from datetime import timedelta

import pytest

from platform_app.cli.commands.doctor.account.quotas import check_quotas
from tests.doctor.aws import ACCOUNT, Refusal
from tests.doctor.checking import THEN, deploy, new_account, run, synthesized
from tests.support.synth import example

pytestmark = pytest.mark.xdist_group("doctor")

FARGATE, SPOT, EC2, ADDRESSES, VPCS, GATEWAYS = (
    ("fargate", "L-3032A538"),
    ("fargate", "L-36FBB829"),
    ("ec2", "L-1216C47A"),
    ("ec2", "L-0263D0A3"),
    ("vpc", "L-F678F1CE"),
    ("vpc", "L-A4707A72"),
)
DEFAULTS = {FARGATE: 6, SPOT: 6, EC2: 5, ADDRESSES: 5, VPCS: 5, GATEWAYS: 5}


def account(raised=None, used=None, region="eu-west-1"):
    """Returns a new fake account that has a default VPC and a raised quota of EC2 vCPUs."""
    aws, raised, used = new_account(region), {EC2: 32} | (raised or {}), used or {}

    def quotas(values):
        def answer(ServiceCode, QuotaCode):
            if (ServiceCode, QuotaCode) not in values:
                raise Refusal("NoSuchResourceException")
            metric = {
                "MetricNamespace": "AWS/Usage",
                "MetricName": "ResourceCount",
                "MetricDimensions": {"Service": ServiceCode, "Class": QuotaCode},
            }
            return {"Quota": {"Value": values[ServiceCode, QuotaCode], "UsageMetric": metric}}

        return answer

    def usage(Dimensions, **_):
        now = used.get(tuple(each["Value"] for each in Dimensions))
        # CloudWatch returns data points in no particular order, so the newest is put in the middle.
        points = [(THEN - timedelta(minutes=2), 99), (THEN, now), (THEN - timedelta(minutes=1), 0)]
        return {"Datapoints": [{"Timestamp": at, "Maximum": value} for at, value in points if now]}

    def owned(key, quota):
        def answer(Filters=None):
            shared = [] if Filters == [{"Name": "owner-id", "Values": [ACCOUNT]}] else [{}] * 9
            return {key: [{"OwnerId": ACCOUNT}] * used.get(quota, 1) + shared}

        return answer

    outside = [{"PublicIpv4Pool": "ipv4pool-ec2-1"}, {"PublicIpv4Pool": "amazon", "ServiceManaged": "alb"}]
    addresses = [{"PublicIpv4Pool": "amazon"}] * used.get(ADDRESSES, 0) + outside
    aws.answer("service-quotas.get_service_quota", quotas(raised))
    aws.answer("service-quotas.get_aws_default_service_quota", quotas(DEFAULTS))
    aws.answer("cloudwatch.get_metric_statistics", usage)
    aws.answer("ec2.describe_addresses", {"Addresses": addresses})
    aws.answer("ec2.describe_vpcs", owned("Vpcs", VPCS))
    aws.answer("ec2.describe_internet_gateways", owned("InternetGateways", GATEWAYS))
    aws.answer("ec2.describe_instance_types", {"InstanceTypes": [{"VCpuInfo": {"DefaultVCpus": 2}}]})
    return aws


def edited(kind, change):
    stacks = copy.deepcopy(synthesized())
    for stack in stacks:
        for properties in stack.template.resources(kind).values():
            change(properties)
    return stacks


def test_the_production_example_does_not_fit_a_new_accounts_fargate_quota():
    settings = example("production")
    (problem,) = run(check_quotas, account(), settings, synthesized(settings)).problems
    assert "Fargate vCPUs: the deployment needs 14.5, and the quota in eu-west-1 is 6." in problem
    assert "--service-code fargate --quota-code L-3032A538 --desired-value 15`" in problem
    assert run(check_quotas, account({FARGATE: 15}), settings, synthesized(settings)) == []


@pytest.mark.parametrize(
    ("quota", "most", "said"),
    [
        (FARGATE, 1.5, "Fargate vCPUs: the deployment needs 4.5 beside the 2.5 that others use"),
        (EC2, 26, "On-demand EC2 vCPUs: the deployment needs 6 beside the 27"),
        (ADDRESSES, 4, "Elastic IP addresses: the deployment needs 1 beside the 5"),
        (VPCS, 4, "VPCs: the deployment needs 1 beside the 5"),
        (GATEWAYS, 4, "Internet gateways: the deployment needs 1 beside the 5"),
    ],
)
def test_what_others_use_counts(quota, most, said):
    assert run(check_quotas, account(used={quota: most}), stacks=synthesized()) == []
    (problem,) = run(check_quotas, account(used={quota: most + 1}), stacks=synthesized()).problems
    assert problem.startswith(said)


def test_a_deployed_platform_needs_room_only_for_the_member_that_a_deployment_adds():
    full = {ADDRESSES: 5, VPCS: 5, GATEWAYS: 5, EC2: 32}
    for fargate, problems in ((5.5, 0), (5.75, 1)):
        aws = account(used=full | {FARGATE: fargate})
        deploy(aws, synthesized())
        found = run(check_quotas, aws, stacks=synthesized())
        assert len(found) == len(found.problems) == problems


def test_a_stack_that_was_rolled_back_holds_nothing():
    aws = account(used={FARGATE: 4, VPCS: 5})
    deploy(aws, synthesized(), "ROLLBACK_COMPLETE", "DELETE_COMPLETE")
    assert len(run(check_quotas, aws, stacks=synthesized()).problems) == 2


def test_members_on_spot_have_a_quota_of_their_own():
    strategy = {"CapacityProviderStrategy": [{"CapacityProvider": "FARGATE_SPOT"}]}
    stacks = edited("AWS::ECS::Service", lambda service: service.update(strategy))
    assert run(check_quotas, account({FARGATE: 2.5, SPOT: 2}), stacks=stacks) == []
    assert "Fargate Spot vCPUs" in run(check_quotas, account({SPOT: 1}), stacks=stacks).problems[0]


def test_pods_count_at_the_size_that_fargate_gives_them():
    def enlarge(chart):
        if chart["Release"] == "coredns":
            chart["Values"] = chart["Values"].replace("250m", "600m").replace('Count":2', 'Count":3')

    stacks = edited("Custom::AWSCDK-EKS-HelmChart", enlarge)
    assert "needs 7," in run(check_quotas, account(), stacks=stacks).problems[0]


def test_usage_that_cannot_be_read_is_not_taken_for_none():
    for raised, problems, not_made in (({}, 0, 2), ({FARGATE: 4}, 1, 1)):
        aws = account(raised)
        aws.deny("cloudwatch.get_metric_statistics")
        found = run(check_quotas, aws, stacks=synthesized())
        assert (len(found.problems), len(found.not_made)) == (problems, not_made)


def test_contivs_nodes_outside_the_standard_families_are_not_passed():
    found = run(check_quotas, account(), {"contiv": {"instance_type": "x2iedn.xlarge"}}, synthesized())
    assert "x2iedn.xlarge is outside EC2's standard quota" in found.not_made[0]


def test_conditions_and_expressions_in_a_users_own_stack_are_passed_over():
    stacks = copy.deepcopy(synthesized())
    strategy = {"CapacityProviderStrategy": {"Fn::If": ["Spot", [], []]}}
    stacks[0].template["Resources"] |= {
        "Fn::ForEach::Topics": ["Name", ["a"], {}],
        "Service": {"Type": "AWS::ECS::Service", "Properties": strategy},
        "Vpc": {"Type": "AWS::EC2::VPC", "Condition": "Never"},
    }
    assert run(check_quotas, account(used={VPCS: 4}), stacks=stacks) == []


def test_a_quota_that_has_no_value_is_not_passed():
    aws = account()
    aws.answer("service-quotas.get_service_quota", {"Quota": {"ErrorReason": {}}})
    assert "gives no value for Fargate vCPUs" in run(check_quotas, aws, stacks=synthesized()).not_made[0]
