"""Tests how `pool_spec` and `class_spec` merge with a pool's other settings, and which are refused.

No stack is synthesized.
"""

import pytest
import yaml
from pydantic import ValidationError

from eks_karpenter.settings import EksSettings, NodePool
from eks_karpenter.settings.pools import specs
from etcd_agent.common.tokens import plain_text
from tests.support.manual import settings_files
from tests.support.tools import ROOT
from tests.templates.eks.pools import BREAK_THE_CRDS, KEY, POOLS, disk, requiring, types

PLACEMENT = {"subnetSelectorTerms": [{"id": "subnet-1"}], "securityGroupSelectorTerms": [{"id": "sg-1"}]}
OWN_IMAGE = {"amiSelectorTerms": [{"id": "ami-1"}]}


def pool_spec(**settings):
    return specs.node_pool(NodePool(**settings), "a")


def class_spec(**settings):
    return specs.node_class(NodePool(**settings), PLACEMENT)


def required(**settings):
    items = pool_spec(**settings)["template"]["spec"]["requirements"]
    return [(item["key"].split("/")[1], item["operator"]) for item in items]


def disks(**settings):
    return {item["deviceName"]: item["ebs"] for item in class_spec(**settings)["blockDeviceMappings"]}


def test_a_mapping_merges_a_list_replaces_and_null_removes():
    theirs = {"limits": {"cpu": None, "memory": "1Ti"}, "disruption": {"budgets": [{"nodes": "3"}]}}
    spec = pool_spec(pool_spec=theirs)
    assert spec["limits"] == {"memory": "1Ti"}
    assert spec["disruption"] == pool_spec()["disruption"] | {"budgets": [{"nodes": "3"}]}
    assert spec["template"] == pool_spec()["template"]


def test_requirements_replace_ours_of_the_same_key_and_keep_the_rest():
    theirs = requiring(("instance-generation", "Gt", "5"), ("instance-generation", "Lt", "8"))
    assert required(pool_spec=theirs) == [*required(), ("instance-generation", "Lt")]


@pytest.mark.parametrize(
    ("theirs", "dropped"),
    [
        (types("t2.large"), True),
        (requiring(("instance-family", "In", "inf2")), True),
        (requiring(("instance-gpu-name", "In", "l4")), True),
        (requiring(("instance-accelerator-count", "Gt", "0")), True),
        (requiring(("instance-size", "In", "micro", "small")), True),
        (requiring(("instance-size", "In", "small", "large")), False),
        (requiring(("instance-family", "NotIn", "m5")), False),
        (requiring(("instance-family", "Exists")), False),
        (requiring(("instance-gpu-count", "DoesNotExist")), False),
    ],
)
def test_asking_for_hardware_drops_the_default_categories_and_generation(theirs, dropped):
    ours = {"instance-category", "instance-generation"}
    assert {key for key, _ in required(pool_spec=theirs)} & ours == (set() if dropped else ours)


def test_a_short_key_that_was_given_still_narrows_named_instances():
    assert ("instance-generation", "Gt") in required(
        pool_spec=types("m5.large", "m7i.large"), min_instance_generation=6
    )


def test_the_architectures_follow_the_spec():
    assert NodePool().node_architectures == ["amd64"]
    assert NodePool(pool_spec=requiring(("kubernetes.io/arch", "NotIn", "amd64"))).node_architectures == [
        "arm64"
    ]
    assert NodePool(pool_spec=requiring(("kubernetes.io/arch", "Exists"))).node_architectures == [
        "amd64",
        "arm64",
    ]


def test_disks_merge_by_device_name_and_are_all_encrypted():
    ours = {"volumeType": "gp3", "encrypted": True}
    assert disks(disk_gib=50, class_spec=disk(kmsKeyID=KEY)) == {
        "/dev/xvda": ours | {"volumeSize": "50Gi", "kmsKeyID": KEY}
    }
    assert disks(class_spec=disk("/dev/xvdf", snapshotID="snap-1")) == {
        "/dev/xvda": ours | {"volumeSize": "20Gi"},
        "/dev/xvdf": ours | {"snapshotID": "snap-1"},
    }


@pytest.mark.parametrize(
    ("theirs", "sizes"),
    [
        (OWN_IMAGE | {"amiFamily": "AL2023"}, {"/dev/xvda": "20Gi"}),
        (OWN_IMAGE | {"amiFamily": "Bottlerocket"}, {"/dev/xvda": "4Gi", "/dev/xvdb": "20Gi"}),
        (
            {"amiFamily": "Custom", "amiSelectorTerms": [{"alias": "bottlerocket@latest"}]},
            {"/dev/xvda": "4Gi", "/dev/xvdb": "20Gi"},
        ),
        (OWN_IMAGE | {"amiFamily": "Custom"} | disk("/dev/sda1", volumeSize="30Gi"), {"/dev/sda1": "30Gi"}),
    ],
)
def test_the_disks_follow_the_image(theirs, sizes):
    assert {name: ebs["volumeSize"] for name, ebs in disks(class_spec=theirs).items()} == sizes


def test_subnets_replace_ours_but_nodes_keep_the_clusters_security_group():
    spec = class_spec(**POOLS["own-image"])
    assert spec["subnetSelectorTerms"] == [{"tags": {"tier": "batch"}}]
    assert spec["securityGroupSelectorTerms"] == [{"id": "sg-1"}, {"name": "database-clients"}]


@pytest.mark.parametrize(
    ("settings", "needed"),
    [
        ({}, False),
        ({"instance_categories": ["m", "p"]}, True),
        ({"instance_categories": ["g"], "nvidia_device_plugin": False}, False),
        ({"instance_categories": ["g"], "ami_alias": "bottlerocket@latest"}, False),
        ({"instance_categories": ["g"], "class_spec": OWN_IMAGE | {"amiFamily": "Bottlerocket"}}, False),
        ({"pool_spec": types("m5.large", "gr6.4xlarge")}, True),
        ({"pool_spec": types("t3.large")}, False),
        ({"pool_spec": requiring(("instance-gpu-manufacturer", "In", "nvidia"))}, True),
        ({"pool_spec": requiring(("instance-gpu-manufacturer", "In", "amd"))}, False),
        ({"pool_spec": requiring(("instance-category", "NotIn", "t"))}, True),
    ],
)
def test_the_device_plugin_is_for_pools_that_can_have_an_nvidia_gpu_and_lack_one(settings, needed):
    assert NodePool(**settings).needs_device_plugin == needed


def refusal(settings):
    with plain_text(), pytest.raises(ValidationError) as caught:
        NodePool.model_validate(settings)
    (error,) = caught.value.errors()
    return error["loc"], error["msg"]


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ({"wieght": 1}, "no field wieght; did you mean weight?"),
        ({"spec": None}, "no field spec"),
        ({"disruption": {"budgets": [{"node": "1"}]}}, "no field disruption.budgets[0].node;"),
        ({"disruption": {"budgets": [{"nodes": 0}]}}, "budgets[0].nodes must be text: put it in quotes"),
        ({"disruption": {"budgets": [{"schedule": "@daily"}]}}, "both a schedule and a duration"),
        ({"disruption": {"budgets": [None]}}, "budgets[0] must be a mapping"),
        ({"disruption": {"consolidateAfter": None}}, "consolidateAfter needs a value"),
        ({"weight": 0}, "weight must be from 1 to 100"),
        ({"replicas": True}, "replicas must be a whole number"),
        ({"template": None}, "template needs a value"),
        ({"template": {"spec": {"requirements": {"a": "b"}}}}, "requirements must be a list"),
        ({"template": {"spec": {"requirements": [{"key": "a"}]}}}, "requirements[0].operator needs a value"),
        ({"template": {"metadata": {"labels": {"kubernetes.io/arch": "arm64"}}}}, "move the label"),
        ({"template": {"metadata": {"labels": {"karpenter.sh/nodepool": "b"}}}}, "lets no pool use"),
        (requiring(nodeClassRef={"name": "other"}), "remove template.spec.nodeClassRef"),
        (requiring(("instance-cpu", "Over", "4")), "must be one of Gte, Lte, In"),
        (requiring(("instance-cpu", "Gt", "many")), "one whole number"),
        (requiring(("instance-famly", "In", "m5")), "did you mean karpenter.k8s.aws/instance-family?"),
        (requiring(("example.com/team", "In", "a b")), "values[0] must be a value of up to 63"),
        ({"template": {"metadata": {"labels": {"a b": "c"}}}}, "the label a b must be a Kubernetes key"),
        (
            {"template": {"metadata": {"labels": {"karpenter.sh/capacity-type": "on-demand"}}}},
            "move the label",
        ),
        (requiring(("beta.kubernetes.io/arch", "In", "arm64")), "with kubernetes.io/arch"),
        (types(), "at least 1 values"),
    ],
)
def test_a_wrong_pool_spec_is_refused_with_its_cure(spec, words):
    key, message = refusal({"pool_spec": spec})
    assert key == ("pool_spec",)
    assert words in message


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ({"userdata": "x"}, "did you mean userData?"),
        ({"kubelet": {"maxPod": 1}}, "did you mean maxPods?"),
        ({"kubelet": {"maxPods": float("nan")}}, "maxPods must be a whole number"),
        ({"kubelet": {"evictionSoftGracePeriod": {"pid.available": "1 min"}}}, "a duration such as 30s"),
        ({"securityGroupSelectorTerms": [{"name": "a", "tags": {"b": "c"}}]}, "nothing beside name"),
        (disk(size="1Ti"), "no field blockDeviceMappings[0].ebs.size"),
        ({"role": "Nodes"}, "remove role: only the stack's node role"),
        ({"instanceProfile": None}, "remove instanceProfile"),
        ({"securityGroupSelectorTerms": None}, "needs a value"),
        ({"subnetSelectorTerms": []}, "give subnetSelectorTerms a term"),
        ({"subnetSelectorTerms": [{"tags": {"a": "${Token[TOKEN.1]}"}}]}, "write subnetSelectorTerms out"),
        ({"metadataOptions": {"httpTokens": "optional"}}, "IMDSv2"),
        ({"metadataOptions": {"httpEndpoint": "disabled"}}, "reads its user data"),
        ({"tags": {"kubernetes.io/cluster/a": "owned"}}, "reserves it"),
        ({"amiSelectorTerms": [{"alias": "windows2022@latest"}]}, "EC2_WINDOWS"),
        ({"amiSelectorTerms": [{"alias": "al2@latest"}]}, "al2023 or bottlerocket"),
        (
            {"amiSelectorTerms": [{"alias": "al2023@latest"}, {"id": "ami-1"}]},
            "all that amiSelectorTerms holds",
        ),
        ({"amiSelectorTerms": [{"ssmParameter": "/images/*"}], "amiFamily": "AL2023"}, "name or ARN"),
        (OWN_IMAGE, "set amiFamily"),
        ({"blockDeviceMappings": [{"rootVolume": True}]}, "a deviceName of its own"),
        (disk(encrypted=False), "leave /dev/xvda encrypted"),
        (disk(encrypted=None), "leave /dev/xvda encrypted"),
        (disk(kmsKeyID="alias/disks"), "a key's ARN or id"),
    ],
)
def test_a_wrong_class_spec_is_refused_with_its_cure(spec, words):
    key, message = refusal({"class_spec": spec})
    assert key == ("class_spec",)
    assert words in message


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        (
            {"architectures": ["amd64"], "pool_spec": requiring(("kubernetes.io/arch", "Exists"))},
            "architectures is also",
        ),
        ({"limits": {"cpu": 8}, "pool_spec": {"limits": {"cpu": 9}}}, "limits is also"),
        ({"labels": {"a": "b"}, "pool_spec": {"template": {"metadata": None}}}, "labels is also"),
        ({"taints": [{"key": "a"}], "pool_spec": requiring(taints=[])}, "taints is also"),
        ({"disruption": {"budget": 1}, **POOLS["office-hours"]}, "disruption.budget is also"),
        ({"disk_gib": 50, "class_spec": disk(volumeSize="60Gi")}, "disk_gib is also"),
        ({"ami_alias": "al2023@latest", **POOLS["own-image"]}, "ami_alias is also"),
        ({"disk_gib": 50, **POOLS["own-image"]}, "remove disk_gib"),
        ({"pool_spec": types("m7g.large", "c6gn.large")}, "m7g.large needs architectures to allow arm64"),
        ({"instance_categories": ["im", "is"]}, "im needs architectures to allow arm64"),
        (
            {"instance_categories": ["inf"], "architectures": ["arm64"]},
            "inf needs architectures to allow amd64",
        ),
        (
            {"instance_categories": ["inf"], "min_instance_generation": 3},
            "min_instance_generation to allow 2",
        ),
        ({"instance_categories": ["hpc"]}, "hpc needs capacity_types to allow on-demand"),
        ({"pool_spec": types("hpc7a.96xlarge")}, "needs capacity_types to allow on-demand"),
        ({"instance_categories": ["a"], "architectures": ["arm64"]}, "AL2023 does not run on a1"),
        (
            {"pool_spec": requiring(("instance-cpu-manufacturer", "In", "aws"))},
            "architectures to allow arm64",
        ),
        ({"instance_categories": ["m"], "pool_spec": types("t3.large")}, "instance_categories to allow t"),
        ({"pool_spec": requiring(("kubernetes.io/os", "In", "windows"))}, "EC2_WINDOWS"),
        ({"pool_spec": requiring(("kubernetes.io/arch", "In", "x86_64"))}, "amd64 or arm64"),
        (
            {"pool_spec": requiring(("karpenter.sh/capacity-type", "In", "sp0t"))},
            "spot, on-demand or reserved",
        ),
        ({"class_spec": POOLS["training"]["class_spec"]}, "add reserved to capacity_types"),
        (
            {
                "taints": [{"key": "a"}],
                "pool_spec": requiring(startupTaints=[{"key": "a", "effect": "NoSchedule"}]),
            },
            "the same key and effect",
        ),
        ({"capacity_types": ["reserved"]}, "name the reservations"),
        ({"pool_spec": {"replicas": 0, "weight": 1}}, "takes no weight"),
        ({"limits": {"cpu": 8}, "pool_spec": {"replicas": 1}}, "no limit but"),
        ({"class_spec": {"amiFamily": "Bottlerocket"}}, "is not that of al2023@"),
        ({"class_spec": OWN_IMAGE | {"amiFamily": "Custom"}}, "root device"),
        ({"class_spec": disk("/dev/xvdf", iops=4000)}, "a volumeSize or a snapshotID"),
    ],
)
def test_settings_that_contradict_each_other_are_refused(settings, words):
    assert words in refusal(settings)[1]


@pytest.mark.parametrize(("key", "spec", "words"), BREAK_THE_CRDS)
def test_a_spec_that_the_crds_would_refuse_is_refused_with_its_cure(key, spec, words):
    assert words in refusal({key: spec})[1]


def test_user_data_leaves_room_for_what_karpenter_adds():
    def fits(size, class_spec=(), **settings):
        try:
            return bool(NodePool(class_spec={"userData": "é" * (size // 2), **dict(class_spec)}, **settings))
        except ValidationError as error:
            assert "shorten class_spec.userData by" in str(error)
            return False

    assert fits(13_000)
    assert not fits(15_000)
    assert not fits(13_000, labels={f"example.com/label-{number}": "a" * 63 for number in range(20)})
    assert fits(16_384, POOLS["own-image"]["class_spec"])
    assert not fits(16_386, POOLS["own-image"]["class_spec"])


@pytest.mark.parametrize(
    ("alias", "text", "words"),
    [
        ("bottlerocket@v1.65.0", "#!/bin/bash\necho hello", "as TOML"),
        ("al2023@v20261001", "#cloud-config\npackages: [htop]", "MIME multi-part"),
        ("al2023@v20261001", "#!/bin/bash\necho note: hello", "MIME multi-part"),
    ],
)
def test_user_data_that_karpenter_would_misread_is_refused(alias, text, words):
    with pytest.raises(ValidationError, match=words):
        NodePool(ami_alias=alias, class_spec={"userData": text})


def test_every_example_in_the_manual_is_accepted():
    blocks = settings_files(ROOT / "docs/node-pools.md")
    pools = [EksSettings.model_validate(yaml.safe_load(block)["eks"]).node_pools for block in blocks]
    assert pools[0]["gpu"].needs_device_plugin
