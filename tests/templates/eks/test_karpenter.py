"""Tests Karpenter's node pools, IAM policy, interruption queue and deletion order in the EKS template."""

import json
import re
from itertools import product

import pytest

from tests.kubernetes.deployer import MANIFEST
from tests.support.intrinsics import ACCOUNT, PSEUDO
from tests.support.synth import only, resources
from tests.templates.eks.pools import AWKWARD_TEXT, KEY, KEY_ID, pools_template
from tests.templates.eks.reading import (
    changed_template,
    default_template,
    karpenter_crds,
    named,
    outlive,
    resolved,
    specs,
    values,
)

pytestmark = pytest.mark.xdist_group("eks-templates")


def listed(value):
    return value if isinstance(value, list) else [value]


def grants(statements):
    """Expands IAM statements to a set of (effect, action, resource, condition), for comparison."""
    return {
        (item["Effect"], action, resource, json.dumps(item.get("Condition"), sort_keys=True))
        for item in statements
        for action, resource in product(listed(item["Action"]), listed(item["Resource"]))
    }


def controller_role(template):
    arn = values(template, "karpenter")["serviceAccount"]["annotations"]["eks.amazonaws.com/role-arn"]
    return arn.removesuffix(".Arn")


def controller_statements(template):
    role = resolved(template, "AWS::IAM::Role")[controller_role(template)]
    policies = resolved(template, "AWS::IAM::ManagedPolicy")
    return [
        item for arn in role["ManagedPolicyArns"] for item in policies[arn]["PolicyDocument"]["Statement"]
    ]


def requirements(pool):
    return {item["key"].split("/")[1]: item["values"] for item in pool["template"]["spec"]["requirements"]}


def test_the_default_pool_is_spot_up_to_1000_cpus_and_drops_nodes_empty_for_30_seconds():
    (pool,) = specs(default_template(), "NodePool").values()
    assert requirements(pool)["capacity-type"] == ["spot"]
    assert pool["limits"] == {"cpu": "1000"}
    assert (pool["disruption"]["consolidationPolicy"], pool["disruption"]["consolidateAfter"]) == (
        "WhenEmpty",
        "30s",
    )
    assert pool["template"]["spec"]["expireAfter"] == "Never"


def test_inflate_has_no_replicas_of_one_cpu():
    inflate = specs(default_template(), "Deployment")["inflate"]
    assert inflate["replicas"] == 0
    assert inflate["template"]["spec"]["containers"][0]["resources"] == {"requests": {"cpu": "1"}}


def test_every_pool_setting_reaches_the_pool_and_its_class():
    pool, node_class = (specs(changed_template(), kind)["gpu"] for kind in ("NodePool", "EC2NodeClass"))
    assert requirements(pool) == {
        "os": ["linux"],
        "arch": ["arm64"],
        "capacity-type": ["on-demand", "spot"],
        "instance-category": ["g"],
        "instance-generation": ["4"],
    }
    assert pool["limits"] == {"memory": "400Gi", "nvidia.com/gpu": "8"}
    assert pool["disruption"] == {
        "consolidationPolicy": "Balanced",
        "consolidateAfter": "1h30m",
        "budgets": [{"nodes": "2"}],
    }
    assert pool["template"]["metadata"]["labels"] == {"example.com/team": "vision", "flag": ""}
    node = pool["template"]["spec"]
    assert node["taints"] == [
        {"key": "nvidia.com/gpu", "effect": "NoSchedule"},
        {"key": "team", "value": "vision", "effect": "NoExecute"},
    ]
    assert (node["nodeClassRef"]["name"], node["expireAfter"]) == ("gpu", "720h")
    assert "terminationGracePeriod" not in node
    assert node_class["amiSelectorTerms"] == [{"alias": "bottlerocket@v1.65.0"}]
    sizes = {disk["deviceName"]: disk["ebs"]["volumeSize"] for disk in node_class["blockDeviceMappings"]}
    assert sizes == {"/dev/xvda": "4Gi", "/dev/xvdb": "200Gi"}


def test_nodes_have_encrypted_disks_imdsv2_the_stacks_tags_and_private_addresses():
    template = changed_template()
    (profile,) = named(template, "AWS::IAM::InstanceProfile")
    (subnets,) = {tuple(item["Subnets"]) for item in resolved(template, "AWS::EKS::FargateProfile").values()}
    classes = specs(template, "EC2NodeClass")
    assert classes.keys() == {"default", "gpu"}
    for node_class in classes.values():
        assert {disk["ebs"]["encrypted"] for disk in node_class["blockDeviceMappings"]} == {True}
        assert node_class["metadataOptions"]["httpTokens"] == "required"
        assert node_class["metadataOptions"]["httpPutResponseHopLimit"] == 1
        assert node_class["tags"] == {"team": "platform", "karpenter.sh/discovery": "platform"}
        assert node_class["subnetSelectorTerms"] == [{"id": subnet} for subnet in subnets]
        assert node_class["instanceProfile"] == profile


def test_the_five_events_and_nothing_else_can_reach_the_controllers_queue():
    template = default_template()
    (queue,) = named(template, "AWS::SQS::Queue")
    rules = resolved(template, "AWS::Events::Rule")
    patterns = [rule["EventPattern"] for rule in rules.values()]
    assert {event for item in patterns for event in product(item["source"], item["detail-type"])} == {
        ("aws.health", "AWS Health Event"),
        ("aws.ec2", "EC2 Spot Instance Interruption Warning"),
        ("aws.ec2", "EC2 Instance Rebalance Recommendation"),
        ("aws.ec2", "EC2 Instance State-change Notification"),
        ("aws.ec2", "EC2 Capacity Reservation Instance Interruption Warning"),
    }
    assert {target["Arn"] for rule in rules.values() for target in rule["Targets"]} == {f"{queue}.Arn"}
    (policy,) = resolved(template, "AWS::SQS::QueuePolicy").values()
    (allowed,) = (item for item in policy["PolicyDocument"]["Statement"] if item["Effect"] == "Allow")
    assert (allowed["Principal"], allowed["Action"]) == (
        {"Service": "events.amazonaws.com"},
        "sqs:SendMessage",
    )
    assert set(allowed["Condition"]["ArnEquals"]["aws:SourceArn"]) == {f"{rule}.Arn" for rule in rules}
    assert values(template, "karpenter")["settings"]["interruptionQueue"] == f"{queue}.QueueName"


def test_the_controller_has_karpenters_published_grants_except_to_change_instance_profiles():
    template = default_template()
    (cluster,), (queue,) = named(template, "AWS::EKS::Cluster"), named(template, "AWS::SQS::Queue")
    names = PSEUDO | {
        "ClusterName": only(template, "AWS::EKS::Cluster")["Name"],
        "KarpenterNodeRole.Arn": only(template, "AWS::IAM::InstanceProfile")["Roles"][0]["Ref"] + ".Arn",
        "KarpenterInterruptionQueue.Arn": f"{queue}.Arn",
    }
    text = (karpenter_crds().parent / "controller-policy.json").read_text()
    text = re.sub(r'arn:[^"]*:cluster/\$\{ClusterName}', f"{cluster}.Arn", text)
    documents = json.loads(re.sub(r"\$\{(.+?)}", lambda match: names[match[1]], text))
    published = grants(item for document in documents.values() for item in document["Statement"])

    ours = grants(controller_statements(template))
    assert ours <= published
    assert {action for _, action, _, _ in published - ours} == {
        f"iam:{verb}InstanceProfile" for verb in ("Create", "Tag", "AddRoleTo", "RemoveRoleFrom", "Delete")
    }


def test_only_karpenters_service_account_can_take_the_controllers_role():
    template = default_template()
    (provider,) = named(template, "AWS::IAM::OIDCProvider")
    roles = resolved(template, "AWS::IAM::Role")
    (trust,) = json.loads(roles[controller_role(template)]["AssumeRolePolicyDocument"])["Statement"]
    assert trust["Principal"] == {"Federated": f"{provider}:oidc-provider/issuer"}
    assert trust["Condition"] == {
        "StringEquals": {
            "issuer:aud": "sts.amazonaws.com",
            "issuer:sub": "system:serviceaccount:karpenter:karpenter",
        }
    }


def test_the_spot_role_is_made_on_request_and_left_to_the_account():
    assert not resources(default_template(), "AWS::IAM::ServiceLinkedRole")
    template = changed_template()
    (role,) = named(template, "AWS::IAM::ServiceLinkedRole")
    assert template["Resources"][role]["Properties"] == {"AWSServiceName": "spot.amazonaws.com"}
    assert template["Resources"][role]["DeletionPolicy"] == "Retain"
    assert role in outlive(template, *named(template, "karpenter"))


@pytest.mark.parametrize(
    ("first", "later"),
    [
        ("Deployment", "NodePool"),
        ("EC2NodeClass", "karpenter"),
        ("karpenter", "karpenter-crd"),
        ("karpenter", "coredns"),
        ("karpenter", "FlowSchema"),
        ("karpenter", "AWS::IAM::Role"),
        ("karpenter", "AWS::IAM::ManagedPolicy"),
        ("karpenter", "AWS::IAM::Policy"),
        ("karpenter", "AWS::IAM::OIDCProvider"),
        ("karpenter", "AWS::IAM::InstanceProfile"),
        ("karpenter", "AWS::EKS::AccessEntry"),
        ("karpenter", "AWS::SQS::QueuePolicy"),
        ("karpenter", "AWS::Events::Rule"),
        ("coredns", "ConfigMap"),
        ("coredns", "AWS::EKS::Addon"),
        ("coredns", "AWS::EKS::FargateProfile"),
    ],
)
def test_deletion_order(first, later):
    template = default_template()
    for name in named(template, first):
        assert named(template, later) <= outlive(template, name)


def test_each_pool_is_deleted_before_its_class():
    template = changed_template()
    classes = named(template, "EC2NodeClass")
    for pool in named(template, "NodePool"):
        (node_class,) = outlive(template, pool) & classes
        parts = {"Resources": {name: template["Resources"][name] for name in (pool, node_class)}}
        (spec,) = specs(parts, "NodePool").values()
        assert specs(parts, "EC2NodeClass").keys() == {spec["template"]["spec"]["nodeClassRef"]["name"]}


def test_no_deadline_overrides_a_pods_protection_unless_one_is_set():
    assert (
        "terminationGracePeriod" not in specs(default_template(), "NodePool")["default"]["template"]["spec"]
    )
    assert specs(pools_template(), "NodePool")["gpu"]["template"]["spec"]["terminationGracePeriod"] == "48h"


def test_nothing_is_retained():
    template = default_template()
    assert {resource.get("DeletionPolicy", "Delete") for resource in template["Resources"].values()} == {
        "Delete"
    }


def test_the_controller_gains_only_the_keys_and_parameters_that_pools_name():
    usual = controller_statements(default_template())
    keys, parameters = controller_statements(pools_template())[len(usual) :]
    assert set(keys["Resource"]) == {KEY, f"arn:aws:kms:us-east-1:{ACCOUNT}:key/{KEY_ID}"}
    assert {"kms:CreateGrant", "kms:GenerateDataKeyWithoutPlaintext"} <= set(keys["Action"])
    assert keys["Condition"] == {"StringEquals": {"kms:ViaService": "ec2.us-east-1.amazonaws.com"}}
    assert parameters["Action"] == ["ssm:GetParameter"]
    assert set(parameters["Resource"]) == {
        f"arn:aws:ssm:us-east-1:{ACCOUNT}:parameter/images/ubuntu",
        "arn:aws:ssm:us-east-1:444455556666:parameter/shared/image",
    }


def test_a_static_pool_turns_its_feature_gate_on():
    assert "featureGates" not in values(default_template(), "karpenter")["settings"]
    assert values(pools_template(), "karpenter")["settings"]["featureGates"] == {"staticCapacity": True}
    assert specs(pools_template(), "NodePool")["fixed.static"]["replicas"] == 2


def test_the_cluster_is_registered_for_zonal_shift_when_karpenter_follows_it():
    assert "ZonalShiftConfig" not in only(default_template(), "AWS::EKS::Cluster")
    assert only(pools_template(), "AWS::EKS::Cluster")["ZonalShiftConfig"] == {"Enabled": True}


def test_a_pool_is_deployed_without_the_instances_that_lack_addresses_for_its_max_pods():
    assert requirements(specs(pools_template(), "NodePool")["scratch"])["instance-cpu"] == ["1"]


def test_neither_cdk_nor_cloudformation_resolves_anything_in_a_users_text():
    template = pools_template()
    node_class = specs(template, "EC2NodeClass")["text"]
    assert node_class["userData"] == AWKWARD_TEXT
    assert node_class["tags"]["${Token[TOKEN.1]}"] == "{{resolve:ssm:/b}}"
    manifests = "".join(item["Manifest"] for item in resolved(template, MANIFEST).values())
    assert "{{resolve:" not in manifests
    assert "${" not in manifests, "CDK's validator would refuse ${AWS::Region}"
    assert manifests.isascii()


def test_a_cluster_without_a_gpu_pool_has_no_device_plugin():
    assert not specs(default_template(), "DaemonSet")
