"""Tests the check that refuses Helm values that would leave CoreDNS or Karpenter with nowhere to run."""

import copy
import json

import pytest

from eks_karpenter.checks.assembly import Assembly
from eks_karpenter.checks.rules import findings
from eks_karpenter.settings import EksSettings
from eks_karpenter.settings.charts import merge
from tests.support.system_pods import CASES, ON_EC2
from tests.templates.eks.reading import default_template, named, values

pytestmark = pytest.mark.xdist_group("eks-templates")


def problems(folder, release, theirs, *more):
    """Merges the values `theirs` into a release of the default template, and returns the check's messages.

    `more` holds extra resources for the cluster. The Fargate profile of CoreDNS's autoscaler is always added,
    because the real stack adds it when the autoscaler is enabled.
    """
    EksSettings.model_validate({f"{release}_values": theirs})
    template = copy.deepcopy(default_template())
    (chart,) = named(template, release)
    properties = template["Resources"][chart]["Properties"]
    properties["Values"] = json.dumps(merge(values(template, release), theirs))
    selector = {"Namespace": "kube-system", "Labels": [{"Key": "k8s-app", "Value": "kube-dns-autoscaler"}]}
    profile = {"Type": "AWS::EKS::FargateProfile", "Properties": {"Selectors": [selector]}}
    for number, resource in enumerate([profile, *more]):
        own = resource.get("Properties", {}) | {"ClusterName": properties["ClusterName"]}
        template["Resources"][f"More{number}"] = resource | {"Properties": own}
    (folder / "eks.json").write_text(json.dumps(template))
    stack = {"type": "aws:cloudformation:stack", "properties": {"templateFile": "eks.json"}}
    (folder / "manifest.json").write_text(json.dumps({"artifacts": {"eks": stack}}))
    return [finding.message for finding in findings(Assembly(folder)) if finding.rule == "NowhereToRun"]


@pytest.mark.parametrize(("release", "theirs", "words"), CASES)
def test_values_that_keep_a_pod_off_fargate_or_ask_for_its_host_are_refused(tmp_path, release, theirs, words):
    found = problems(tmp_path, release, theirs)
    assert [words in message and f"eks.{release}_values" in message for message in found] == [True] * bool(
        words
    )


def test_an_app_may_move_them_to_a_node_group_that_does_not_wait_for_them(tmp_path):
    group = {"Type": "AWS::EKS::Nodegroup"}
    assert not problems(tmp_path, "karpenter", ON_EC2, group)
    later = group | {"DependsOn": list(named(default_template(), "karpenter"))}
    assert problems(tmp_path, "karpenter", ON_EC2, later)


@pytest.mark.parametrize("junk", ["text", 1, [1], {"a": [None]}])
def test_values_of_the_wrong_type_are_left_to_helm(tmp_path, junk):
    keys = ["affinity", "autoscaler", "extraContainers", "initContainers", "podLabels", "resources"]
    assert problems(tmp_path, "coredns", dict.fromkeys(keys, junk)) == []
