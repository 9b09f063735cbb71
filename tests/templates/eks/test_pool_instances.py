"""Tests which instance types a pool can launch, and how many pods each gets. No stack is synthesized."""

import functools
import re

import botocore.session
import pytest
from pydantic import ValidationError

from eks_karpenter.settings import EksSettings, NodePool
from eks_karpenter.settings.nested import at
from eks_karpenter.settings.pools import instances, specs
from eks_karpenter.settings.pools.requirements import allows
from tests.templates.eks.pools import POOLS, kubelet, requiring, types

PREFIXES = {"vpc-cni": {"configuration": {"env": {"ENABLE_PREFIX_DELEGATION": "true"}}}}
# Each type's vCPUs, hypervisor, network interfaces and addresses per interface, from EC2's documentation.
LIMITS = {
    "c7a.medium": (1, "nitro", 2, 4),
    "c4.large": (2, "xen", 3, 10),
    "m4.large": (2, "xen", 2, 10),
    "m5.large": (2, "nitro", 3, 10),
    "m5.2xlarge": (8, "nitro", 4, 15),
    "m5.4xlarge": (16, "nitro", 8, 30),
    "m5.metal": (96, "", 15, 50),
    "t3.micro": (2, "nitro", 2, 2),
    "t3.medium": (2, "nitro", 3, 6),
    "t3a.small": (2, "nitro", 2, 4),
    "g4ad.xlarge": (4, "nitro", 2, 4),
    "g4dn.4xlarge": (16, "nitro", 3, 10),
}


@functools.cache
def ec2_families():
    """Returns the category and the generation of each instance family that botocore knows."""
    names = botocore.session.get_session().get_service_model("ec2").shape_for("InstanceType").enum
    parts = (re.match(r"([a-z]+)(?:-\d+tb)?(\d+)[^.]*", name) for name in names)
    return {match[0]: (match[1], match[2]) for match in parts if match}


def labels(**values):
    return {f"karpenter.k8s.aws/instance-{key}": str(value) for key, value in values.items()}


def families(**settings):
    """Returns the instance families that a pool with these settings may launch."""
    requirements = specs.requirements(NodePool(**settings))
    return {
        family
        for family, (category, generation) in ec2_families().items()
        if allows(requirements, labels(family=family, category=category, generation=generation))
    }


def test_the_default_generation_rules_out_no_category():
    capable = {
        "architectures": ["amd64", "arm64"],
        "capacity_types": ["on-demand"],
        "ami_alias": "bottlerocket@latest",
    }
    for category in instances.CATEGORIES:
        assert families(instance_categories=[category], **capable), category


def test_the_newest_generations_are_those_that_the_aws_sdk_knows():
    newest = {
        name: max(int(generation) for category, generation in ec2_families().values() if category == name)
        for name in instances.CATEGORIES
    }
    assert {name: number for name, number in newest.items() if number < 3} == instances.NEWEST_GENERATION


@pytest.mark.parametrize(
    "settings",
    [
        {"instance_categories": ["c", "m", "r", "inf", "z"]},
        {"pool_spec": requiring(("instance-category", "In", "c", "m", "r", "inf", "z"))},
    ],
)
def test_a_low_numbered_category_joins_a_pool_without_the_old_families_of_the_others(settings):
    assert families(**settings) == families() | {"inf1", "inf2", "z1d"}


def test_a_pool_of_reservations_alone_can_launch_whatever_was_reserved():
    assert "p5" in families(capacity_types=["reserved"], class_spec=POOLS["training"]["class_spec"])


def deployed(pool, addons):
    return EksSettings(node_pools={"a": pool}, addons=addons).deployed_pools["a"]


def max_pods(pool):
    return at(pool.class_spec, "kubelet", "maxPods")


def addresses(pool, addons):
    """Returns how many pods can get an IP address on each type in LIMITS that the pool may launch."""
    found = {}
    for name, (cpus, hypervisor, interfaces, each) in LIMITS.items():
        family, size = name.split(".")
        node = labels(
            family=family, category=name[0], generation=name[1], size=size, cpu=cpus, hypervisor=hypervisor
        )
        if allows(specs.requirements(pool), node | {"node.kubernetes.io/instance-type": name}):
            found[name] = interfaces * (each - 1) * (16 if addons and hypervisor != "xen" else 1) + 2
    return found


@pytest.mark.parametrize("value", ["true", True])
def test_prefix_delegation_gives_the_default_pool_110_pods_on_nodes_that_have_addresses_for_them(value):
    pool = deployed({}, {"vpc-cni": {"configuration": {"env": {"ENABLE_PREFIX_DELEGATION": value}}}})
    assert max_pods(pool) == 110
    assert addresses(pool, PREFIXES).keys() == {"m5.large", "m5.2xlarge", "m5.4xlarge", "m5.metal"}


@pytest.mark.parametrize(
    ("pool", "addons"),
    [
        ({}, {}),
        ({}, {"vpc-cni": {"configuration": {"env": {"ENABLE_PREFIX_DELEGATION": "false"}}}}),
        ({"class_spec": kubelet(maxPods=None)}, PREFIXES),
        ({"pool_spec": types("m5.4xlarge", "m5.metal")}, PREFIXES),
        ({"pool_spec": requiring(("instance-cpu", "Gte", "16"))}, PREFIXES),
        ({"pool_spec": types("c4.large", "t3.micro")}, PREFIXES),
        ({"pool_spec": requiring(("instance-size", "In", "micro"))}, PREFIXES),
        (POOLS["own-image"], PREFIXES),
    ],
)
def test_a_pool_that_prefixes_would_give_no_more_pods_stays_as_it_is(pool, addons):
    assert deployed(pool, addons) == NodePool(**pool)


@pytest.mark.parametrize("addons", [{}, PREFIXES], ids=["addresses", "prefixes"])
@pytest.mark.parametrize("most", [8, 20, 29, 58, 98, 110, 234])
def test_max_pods_leaves_exactly_the_types_that_have_addresses_for_all_pods(most, addons):
    pool = {"pool_spec": types(*LIMITS)}
    room = addresses(NodePool(**pool), addons)
    left = addresses(deployed(pool | {"class_spec": kubelet(maxPods=most)}, addons), addons)
    assert left.keys() == {
        name for name in room if room[name] >= most and not (addons and LIMITS[name][1] == "xen")
    }


@pytest.mark.parametrize(
    ("pool", "most"),
    [
        ({"pool_spec": types("m5.24xlarge")}, 250),
        ({"pool_spec": requiring(("instance-family", "In", "p4d"))}, 110),
        ({"instance_categories": ["p"]}, 50),
    ],
)
def test_a_pool_of_only_large_instances_needs_no_prefixes_for_many_pods(pool, most):
    assert max_pods(deployed(pool | {"class_spec": kubelet(maxPods=most)}, {})) == most


def test_a_null_max_pods_keeps_the_node_class_that_a_pool_has_without_prefixes():
    placement = {"securityGroupSelectorTerms": []}
    kept = deployed({"class_spec": kubelet(maxPods=None)}, PREFIXES)
    assert specs.node_class(kept, placement) == specs.node_class(deployed({}, {}), placement)


@pytest.mark.parametrize(
    ("pool_spec", "words"),
    [
        (types("m5"), "give the instance type m5 its size"),
        (types("M5.large"), "write M5.large in lower case"),
        (requiring(("instance-gpu-name", "In", "A10G")), "write A10G in lower case"),
    ],
)
def test_a_value_that_no_instance_has_is_refused(pool_spec, words):
    with pytest.raises(ValidationError, match=words):
        NodePool(pool_spec=pool_spec)


def test_xen_instances_keep_a_max_pods_that_needs_no_prefixes():
    pool = deployed({"pool_spec": types("c4.large"), "class_spec": kubelet(maxPods=29)}, PREFIXES)
    assert addresses(pool, PREFIXES) == {"c4.large": 29}


@pytest.mark.parametrize(
    ("most", "pool_spec", "addons", "words"),
    [
        (110, {}, {}, "110 pods: turn on prefix delegation"),
        (110, types("m5.large"), {}, "110 pods: turn on prefix delegation"),
        (110, requiring(("instance-cpu", "In", "2", "4")), {}, "110 pods: turn on prefix delegation"),
        (250, requiring(("instance-cpu", "Gt", "8")), {}, "250 pods: turn on prefix delegation"),
        (110, types("t3.micro", "c4.large"), PREFIXES, "110 pods: lower or remove maxPods"),
        (250, types("g5.16xlarge"), {}, "250 pods: turn on prefix delegation"),
    ],
)
def test_max_pods_is_refused_if_pods_would_get_no_address(most, pool_spec, addons, words):
    with pytest.raises(ValidationError, match=rf"node_pools\.a\.class_spec\.kubelet\.maxPods: .*{words}"):
        EksSettings(
            node_pools={"a": {"pool_spec": pool_spec, "class_spec": kubelet(maxPods=most)}}, addons=addons
        )
