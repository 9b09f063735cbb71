"""Tests EksPlatform in a user's own app: no feature flags, an imported VPC, and two clusters in a stack."""

import json
import subprocess
import sys
from pathlib import Path

import cdk_nag
import pytest
from aws_cdk import App, Environment, Stack, Validations
from aws_cdk import aws_ec2 as ec2

from eks_karpenter.checks import add_checks
from eks_karpenter.platform import EksPlatform
from eks_karpenter.settings.model import MAX_NAME_LENGTH, MAX_NODE_POOLS, EksSettings
from tests.kubernetes.deployer import objects
from tests.support.own_stack import SUBNETS, imported_vpc
from tests.support.synth import assemble, new_app, resources
from tests.templates.eks.reading import EVERY_OPTION, resolved

LONGEST = "n" * MAX_NAME_LENGTH


@pytest.fixture(scope="module")
def assembly(tmp_path_factory):
    app = App(outdir=str(tmp_path_factory.mktemp("cdk.out")), builtin_cloud_formation_validation=False)
    stack = Stack(app, "theirs", env=Environment(account="111122223333", region="ap-southeast-2"))
    vpc = imported_vpc(stack)
    EksPlatform(stack, "One", name=LONGEST, vpc=vpc, settings=EksSettings.model_validate(EVERY_OPTION))
    EksPlatform(
        stack, "Two", name="two", vpc=vpc, settings=EksSettings(node_pools={}), deletion_protection=True
    )
    add_checks(app)
    Validations.of(app).add_plugins(
        cdk_nag.AwsSolutionsChecks(),
        cdk_nag.NIST80053R5Checks(),
        cdk_nag.HIPAASecurityChecks(),
        cdk_nag.PCIDSS321Checks(),
    )
    return assemble(app)


def test_two_clusters_pass_every_pack_on_their_own_acknowledgements(assembly):
    report = json.loads((assembly.folder / "validation-report.json").read_text())
    packs = [plugin for plugin in report["pluginReports"] if plugin.get("suppressedViolations")]
    assert len(packs) == 4
    assert [plugin["violations"] for plugin in packs] == [[]] * 4


def test_cfn_lint_has_not_even_a_warning(assembly):
    command = [Path(sys.executable).with_name("cfn-lint"), assembly.folder / "theirs.template.json"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (0, "")


def test_two_clusters_share_no_physical_name(assembly):
    template = assembly.templates["theirs"]
    clusters = [cluster["Name"] for cluster in resources(template, "AWS::EKS::Cluster").values()]
    assert sorted(clusters) == [LONGEST, "two"]
    names = [
        value
        for resource in template["Resources"].values()
        for key, value in resource.get("Properties", {}).items()
        if key in ("LogGroupName", "RoleName", "QueueName", "ManagedPolicyName", "InstanceProfileName")
    ]
    assert len(set(names)) == len(names) == 4


def test_deletion_protection_is_written_whether_on_or_off(assembly):
    clusters = resources(assembly.templates["theirs"], "AWS::EKS::Cluster").values()
    assert {item["Name"]: item["DeletionProtection"] for item in clusters} == {LONGEST: False, "two": True}


def test_nodes_find_imported_subnets_without_tags(assembly):
    classes = [item for item in objects(assembly.templates["theirs"]) if item["kind"] == "EC2NodeClass"]
    assert [item["spec"]["subnetSelectorTerms"] for item in classes] == [[{"id": id} for id in SUBNETS]] * 2


def test_policies_fit_iam_at_the_longest_name(assembly):
    def longest_arn(name, attribute):
        return f"arn:aws-us-gov:eks:ap-southeast-2:111122223333:oidc-provider/{LONGEST}"

    template = assembly.templates["theirs"]
    documents = [
        json.dumps(policy["PolicyDocument"], separators=(",", ":"))
        .replace("arn:aws:", "arn:aws-us-gov:")
        .replace("us-east-1", "ap-southeast-2")
        for policy in resolved(template, "AWS::IAM::ManagedPolicy", longest_arn).values()
    ]
    assert any(f"kubernetes.io/cluster/{LONGEST}" in document for document in documents)
    assert max(map(len, documents)) <= 6144
    for role in resolved(template, "AWS::IAM::Role", longest_arn).values():
        assert len(json.dumps(role["AssumeRolePolicyDocument"])) <= 2048
    assert len(f"kubernetes.io/cluster/{LONGEST}") <= 128, "EC2's limit on a tag's key"


@pytest.mark.parametrize("name", [LONGEST + "n", "a b", "${Token[TOKEN.1]}"])
def test_a_name_that_eks_or_iam_would_refuse_is_refused(name):
    stack = Stack(new_app(), "theirs")
    with pytest.raises(ValueError, match="is not up to 100 letters"):
        EksPlatform(stack, "Eks", name=name, vpc=imported_vpc(stack), settings=EksSettings())


def test_the_most_pools_allowed_fit_a_cloudformation_stack():
    app = new_app()
    vpc = ec2.Vpc(Stack(app, "network"), "Vpc")
    pools = {f"pool-{number}": EVERY_OPTION["node_pools"]["gpu"] for number in range(MAX_NODE_POOLS)}
    settings = EksSettings.model_validate(EVERY_OPTION | {"node_pools": pools})
    EksPlatform(Stack(app, "eks"), "Eks", name=LONGEST, vpc=vpc, settings=settings)
    assembly = assemble(app)
    assert 2 * MAX_NODE_POOLS < len(assembly.templates["eks"]["Resources"]) <= 500
    assert (assembly.folder / "eks.template.json").stat().st_size <= 1_000_000
