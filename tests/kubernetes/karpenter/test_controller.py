"""Drills of Karpenter's real controller, with the stack's charts, pools and IAM policy.

Set KARPENTER_BIN to the controller's executable, and HELM_CHARTS as real_charts.py describes. If either is
unset, these drills skip, even in CI. The drills share one cluster, so each begins by deploying the settings
that it needs.
"""

import copy
import json
import os
import re
from bisect import bisect_left

import pytest
import yaml
from pydantic import ValidationError

from eks_karpenter.settings.pools import NodePool
from tests.kubernetes.karpenter.bed import karpenter_bed, templates, workload
from tests.kubernetes.karpenter.ec2 import MAX_USER_DATA_BYTES, OWN_IMAGE
from tests.kubernetes.karpenter.kubelets import FARGATE
from tests.kubernetes.karpenter.replacements import ALL, CHANGES, MISMATCHED
from tests.kubernetes.karpenter.user_data import boot_settings, node_config
from tests.support.manual import PAGES, settings_files
from tests.support.synth import resources
from tests.support.tools import ROOT, need_root
from tests.support.waiting import until
from tests.templates.eks.reading import specs

pytestmark = pytest.mark.drill


@pytest.fixture(scope="module")
def cluster(chart_folder, tmp_path_factory):
    program = os.environ.get("KARPENTER_BIN") or pytest.skip("set KARPENTER_BIN to Karpenter's controller")
    need_root()
    with karpenter_bed(program, chart_folder, tmp_path_factory.mktemp("karpenter")) as bed:
        yield bed


@pytest.fixture
def bed(cluster):
    cluster.account.denied.clear()
    yield cluster
    cluster.clear()
    cluster.check()
    assert not cluster.account.denied


def with_pools(pools, **eks):
    return templates({"eks": {"node_pools": pools, **eks}})


def inflate(bed, replicas):
    """Scales the `inflate` Deployment, waits for its pods, and returns the instance of each pod."""
    bed.plane.kubectl("scale", "deployment/inflate", f"--replicas={replicas}")
    return inflated(bed, replicas)


def inflated(bed, replicas):
    bed.until(lambda: len(bed.hosts().get("inflate", [])) == replicas, f"{replicas} pods of inflate")
    return bed.hosts().get("inflate", [])


def is_true(item, condition):
    conditions = item.get("status", {}).get("conditions", [])
    return any((each["type"], each["status"]) == (condition, "True") for each in conditions)


def disks(instance):
    return {disk["DeviceName"]: disk["Ebs"] for disk in instance.template["BlockDeviceMappings"]}


def test_inflate_gets_a_node_with_the_right_user_data_disk_and_profile_and_loses_it_when_scaled_down(bed):
    bed.deploy(templates({}))
    hosts = inflate(bed, 5)
    node = hosts[0]
    assert node.spot
    assert f"/{bed.account.cluster['Version']}/amazon-linux-2023/x86_64/standard/" in node.image["Name"]
    assert {"Key": "aws-cdk:subnet-type", "Value": "Private"} in node.subnet["Tags"]

    boot = boot_settings(node)
    kube_dns = bed.plane.get("service", "kube-dns", "--namespace=kube-system")["spec"]["clusterIP"]
    assert (boot.cluster, boot.endpoint, boot.dns) == ("platform", bed.plane.url, kube_dns)
    assert node_config(node.user_data)["cluster"]["cidr"] == "172.20.0.0/16"
    assert boot.labels["karpenter.sh/nodepool"] == "default"

    assert disks(node) == {"/dev/xvda": {"Encrypted": True, "VolumeSize": 20, "VolumeType": "gp3"}}
    assert [node.profile] == list(bed.account.all("IAM::InstanceProfile"))
    metadata = node.template["MetadataOptions"]
    assert (metadata["HttpTokens"], metadata["HttpPutResponseHopLimit"]) == ("required", 1)

    inflate(bed, 0)
    bed.until_gone(hosts)


def test_a_spot_warning_moves_the_pods_and_ends_the_node(bed):
    bed.deploy(templates({}))
    warned, *_ = inflate(bed, 2)
    bed.cloud.warn_of_interruption(warned)
    bed.until_gone([warned])
    assert warned not in inflated(bed, 2)


def documented():
    """Yields a name and the `eks` settings for each example and manual block that has node pools."""
    texts = {path.stem: [path.read_text()] for path in sorted(ROOT.glob("examples/*.yaml"))}
    for page in PAGES:
        texts[f"{page.stem.lower()}-page"] = settings_files(page)
    for source, found in texts.items():
        for number, text in enumerate(text for text in found if "node_pools" in text):
            yield f"{source}-{number}", yaml.safe_load(text)["eks"]


def deployments_of_documented_pools():
    """Returns `eks` settings that together contain every documented pool.

    Pools are deployed together only if their examples have the same add-ons, because add-ons can change what
    a pool may ask for.
    """
    deployments = {}
    for source, eks in documented():
        addons = eks.get("addons", {})
        settings = deployments.setdefault(json.dumps(addons), {"addons": addons, "node_pools": {}})
        settings["node_pools"] |= {f"{source}-{name}": pool for name, pool in eks["node_pools"].items()}
    return deployments.values()


def assert_each_pool_launches(bed, stacks):
    bed.deploy(stacks)
    pools = {name: pool["template"]["spec"] for name, pool in specs(stacks["eks"], "NodePool").items()}
    hosts = bed.run(
        *(
            workload(name, name, tolerates=[each["key"] for each in pool["taints"]])
            for name, pool in pools.items()
        )
    )
    for name, pool in pools.items():
        node, node_class = hosts[name], specs(stacks["eks"], "EC2NodeClass")[pool["nodeClassRef"]["name"]]
        assert node_class.get("userData", "") in node.user_data
        assert {
            device: (f"{ebs['VolumeSize']}Gi", ebs["Encrypted"]) for device, ebs in disks(node).items()
        } == {
            disk["deviceName"]: (disk["ebs"]["volumeSize"], True)
            for disk in node_class["blockDeviceMappings"]
        }
    return hosts


def test_every_pool_in_the_examples_and_the_manual_launches(bed):
    hosts = {}
    for eks in deployments_of_documented_pools():
        hosts |= assert_each_pool_launches(bed, templates({"eks": eks}))
        bed.clear()
    assert hosts.keys() >= {"production-0-batch", "node-pools-page-0-gpu"}
    with_prefixes = [hosts[f"node-pools-page-3-{name}"] for name in ("default", "dense")]
    assert [boot_settings(node).max_pods for node in with_prefixes] == [110, 250]


def with_most_user_data(pool, start):
    """Returns the pool with the longest user data that synth accepts: `start`, padded with `#`."""

    def padded(size):
        return pool | {"class_spec": {"userData": start.ljust(size, "#")}}

    def is_refused(size):
        try:
            NodePool(**padded(size))
        except ValidationError:
            return True
        return False

    return padded(bisect_left(range(MAX_USER_DATA_BYTES), True, key=is_refused) - 1)


def test_pools_and_values_at_the_edge_of_what_synth_accepts_launch(bed):
    labels = {f"example.com/label-{number}": "a" * 63 for number in range(20)}
    pools = {
        "inferentia": {"instance_categories": ["inf"]},
        "long-script": with_most_user_data({}, "#!/bin/bash\n"),
        "many-labels": with_most_user_data({"labels": labels, "taints": [{"key": "team"}]}, "#!/bin/bash\n"),
    }
    values = {
        "logLevel": "error",
        "settings": {"enableZonalShift": True, "featureGates": {"spotToSpotConsolidation": True}},
        "controller": {"env": [{"name": "KUBE_CLIENT_QPS", "value": "300"}]},
    }
    hosts = assert_each_pool_launches(bed, with_pools(pools, karpenter_values=values))
    assert hosts["inferentia"].kind == "inf2.xlarge"
    assert len(hosts["long-script"].user_data) > MAX_USER_DATA_BYTES - 2000


def pool_name(change):
    return re.sub(r"[^a-z]", "-", change.lower())


def test_the_samples_are_the_changes_that_the_manual_lists():
    section = (ROOT / "docs/node-pools.md").read_text().split("## What replaces nodes")[1].split("\n## ")[0]
    rows = re.findall(r"^\| (.+) \| (.+) \|$", section, re.MULTILINE)[1:]
    listed = {
        re.sub(r"^(the rest of|(and )?most of) |`", "", item).replace("Req", "req"): replaces
        for items, replaces in rows
        for item in items.split(", ")
        if "of every pool" not in replaces  # Changes that affect every pool have their own drill.
    }
    assert listed == {name: change.replaces for name, change in CHANGES.items()}


def test_a_change_to_a_pool_replaces_the_nodes_that_the_manual_says_and_no_others(bed):
    changes = {pool_name(name): change for name, change in CHANGES.items()}
    mixed = {pool: change.label for pool, change in changes.items() if change.replaces == MISMATCHED}
    bed.deploy(with_pools({pool: change.given for pool, change in changes.items()}))
    on = {pool: {key: matching} for pool, (key, matching, _) in mixed.items()}
    hosts = bed.run(*(workload(pool, pool, on=on.get(pool), tolerates=["team"]) for pool in changes))
    # Launch the nodes that will stop matching their pools. The pods prefer these nodes but do not require
    # them, so they can move to the replacements.
    strays = bed.run(
        *(workload(f"{pool}-stray", pool, prefers={key: other}) for pool, (key, _, other) in mixed.items())
    )
    outdated = strays | {pool: hosts[pool] for pool, change in changes.items() if change.replaces == ALL}

    bed.deploy(with_pools({pool: change.given | change.to for pool, change in changes.items()}))
    bed.until_gone(outdated.values())
    bed.until(lambda: outdated.keys() <= bed.hosts().keys(), "the pods to run on new nodes")
    # Karpenter marks a node as Drifted before replacing it. By now it has had time to mark every drifted
    # node, so a node without the mark will not be replaced.
    claims = bed.claims()
    untouched = {
        pool for pool, node in hosts.items() if node.id in claims and not is_true(claims[node.id], "Drifted")
    }
    assert untouched == hosts.keys() - outdated.keys()


def test_new_tags_replace_every_node_and_a_new_version_every_node_whose_image_comes_from_an_alias(bed):
    pools = {
        "amazon-linux": {},
        "bottlerocket": {"ami_alias": "bottlerocket@v1.65.0"},
        "own-image": {"class_spec": {"amiFamily": "AL2023", "amiSelectorTerms": [{"id": OWN_IMAGE}]}},
    }
    tags = {"team": "platform"}

    def replaced(old, names):
        bed.until_gone([old[name] for name in names])
        bed.until(lambda: bed.hosts().keys() == pools.keys(), "the pods to run on new nodes")
        return {name: node for name, (node,) in bed.hosts().items()}

    bed.deploy(with_pools(pools, version="1.35"))
    # Restart the controller, which could otherwise take five minutes to notice the new Kubernetes version.
    bed.controller.restart()
    first = bed.run(*(workload(name, name) for name in pools))

    bed.deploy(templates({"eks": {"node_pools": pools, "version": "1.35"}, "tags": tags}))
    tagged = replaced(first, pools)
    assert all(tags.items() <= node.tags.items() for node in tagged.values())

    bed.deploy(templates({"eks": {"node_pools": pools, "version": "1.36"}, "tags": tags}))
    bed.controller.restart()
    upgraded = replaced(tagged, ["amazon-linux", "bottlerocket"])
    assert "1.36" in upgraded["amazon-linux"].image["Name"]
    assert "1.36" in upgraded["bottlerocket"].image["Name"]
    assert not is_true(bed.claims()[tagged["own-image"].id], "Drifted")


def test_a_policy_that_lacks_a_permission_would_be_noticed(bed):
    whole = with_pools({"denied": {}})
    lacking = copy.deepcopy(whole)
    for policy in resources(lacking["eks"], "AWS::IAM::ManagedPolicy").values():
        statements = policy["PolicyDocument"]["Statement"]
        statements[:] = [each for each in statements if "iam:PassRole" not in each["Action"]]
    bed.deploy(lacking)
    until(lambda: "AuthCheckFailed" in str(bed.plane.get("ec2nodeclass", "denied")), "the class to fail")
    bed.deploy(whole)
    assert {action for action, _ in bed.account.denied} == {"iam:PassRole"}
    bed.account.denied.clear()


def test_deletion_in_cloudformations_order_leaves_no_instance_launch_template_or_finalizer(bed):
    from_parameter = {"amiFamily": "AL2023", "amiSelectorTerms": [{"ssmParameter": "/images/nodes"}]}
    pools = {
        "spot": {},
        "static": {"pool_spec": {"replicas": 2}},
        "from-parameter": {"capacity_types": ["on-demand"], "class_spec": from_parameter},
    }
    assert_each_pool_launches(bed, with_pools(pools))
    inflate(bed, 3)
    assert bed.cloud.ec2.launch_templates

    bed.destroy()
    assert bed.cloud.instances() == {}
    assert bed.cloud.ec2.launch_templates == {}
    # The controller has been uninstalled, so any object that still had Karpenter's finalizer would remain
    # forever.
    assert [node["metadata"]["name"] for node in bed.items("/api/v1/nodes")] == [FARGATE]
    assert bed.plane.get("nodepools,nodeclaims,ec2nodeclasses")["items"] == []
