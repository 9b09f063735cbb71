"""Pins the logical ids of the resources that must never be replaced.

CloudFormation replaces a resource whose logical id changes. Never edit these ids to make a test pass.
"""

import pytest

from tests.support.stateful import RETAINED
from tests.support.synth import ETCD_ONLY, example, resources, synthesize

# These resources are deleted with their stacks, but replacing any of them would cause an outage.
DELETED = {
    "network": {
        "Vpc8378EB38",
        "VpcprivateSubnet1SubnetCEAD3716",
        "VpcprivateSubnet2Subnet2DE7549C",
        "VpcprivateSubnet3SubnetA5AC68D9",
        "VpcpublicSubnet1Subnet2BB74ED7",
        "VpcpublicSubnet2SubnetE34B022A",
        "VpcpublicSubnet3SubnetDFEF064A",
        "VpcintraSubnet1SubnetACB5BE0B",
        "VpcintraSubnet2SubnetCC42BDDA",
        "VpcintraSubnet3Subnet503A6F77",
    },
    "etcd": {
        "EtcdCluster5489BDEE",
        "EtcdCluster91F80241",
        "EtcdServiceAAF10FAF",
        "EtcdDiscoveryNamespace37B532E3",
        "EtcdDiscoveryMembersC0E0A8E8",
    },
    "eks": {"EksControlPlaneCluster2C884208", "EksControlPlaneKey929860E6"},
    "contiv": {"ContivNodesGroupC8CDD3EA"},
}


@pytest.fixture(params=["default", "production"])
def templates(request):
    return synthesize({} if request.param == "default" else example("production")).templates


def test_exactly_the_data_its_keys_and_its_bucket_policies_outlive_their_stacks(templates):
    for part, template in templates.items():
        for policy in ("DeletionPolicy", "UpdateReplacePolicy"):
            kept = {name for name, each in template["Resources"].items() if "Retain" in each.get(policy, "")}
            buckets = RETAINED.get(part, set()) & resources(template, "AWS::S3::Bucket").keys()
            protecting = {
                name
                for name, each in resources(template, "AWS::S3::BucketPolicy").items()
                if each["Bucket"]["Ref"] in buckets
            }
            assert len(protecting) == len(buckets)
            assert kept == RETAINED.get(part, set()) | protecting, (part, policy)


def test_a_failed_first_deployment_keeps_only_the_log(templates):
    kept = [
        name
        for template in templates.values()
        for name, resource in template["Resources"].items()
        if resource.get("DeletionPolicy") == "Retain"
    ]
    assert kept == ["EtcdLogsE78D4D01"]


def test_what_must_not_be_replaced_keeps_its_logical_id(templates):
    for part, names in DELETED.items():
        assert names <= set(templates[part]["Resources"])


def test_the_address_and_the_service_that_other_accounts_use_keep_their_logical_ids():
    etcd = {"load_balancer": True, "allowed_accounts": ["444455556666"]}
    resources = synthesize(ETCD_ONLY | {"etcd": etcd}).templates["etcd"]["Resources"]
    assert {"EtcdBalancingBalancerAE978ADA", "EtcdBalancingEndpointServiceF63E6BF0"} <= set(resources)


def test_a_clients_secret_keeps_its_logical_id():
    assert "EtcdBackingClientdefaultAE16AF53" in synthesize().templates["etcd"]["Resources"]
