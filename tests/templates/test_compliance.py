"""Tests that every cdk-nag pack passes with varied settings, and that no acknowledgement is unused."""

import itertools
import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from aws_cdk import CfnResource, Stack
from aws_cdk import aws_s3 as s3

from etcd_agent.nag import acknowledge
from platform_app.compliance import enforce
from platform_app.settings import ComplianceSettings
from tests.support.compliance import ALL_PACKS, REPLICAS, UNUSUAL, replicated, stale
from tests.support.synth import ETCD_ONLY, assemble, example, new_app, synthesize

BARE = {"etcd": {"clients": []}, "eks": {"node_pools": {}}}
SHAPES = [{}, UNUSUAL, BARE]
EKS_ALONE = {"eks": True, "contiv": False}
KUBERNETES = [{"eks": True, "contiv": True}, EKS_ALONE, {"eks": False, "contiv": False}]
ENVIRONMENTS = [
    {},
    {"region": "us-east-1"},
    {"account": "111122223333"},
    {"account": "111122223333", "region": "eu-west-1"},
    {"account": "111122223333", "region": "us-gov-west-1"},
    {"account": "111122223333", "region": "cn-north-1"},
    {"account": "111122223333", "region": "eu-west-1", "network": {"vpc_id": "vpc-0a1b2c3d"}},
]


def pairwise():
    """Yields rows of (shape, environment, Kubernetes stacks, whether etcd is on).

    Every pair of values from two different columns occurs together in at least one row.
    """
    for (row, environment), (column, shape) in itertools.product(enumerate(ENVIRONMENTS), enumerate(SHAPES)):
        kubernetes = KUBERNETES[(row + column) % len(KUBERNETES)]
        # The first environment inverts the rule for etcd, so that each choice of Kubernetes stacks occurs
        # with etcd both on and off. In every other environment, one row has all the stacks.
        etcd = kubernetes == EKS_ALONE if row == 0 else kubernetes != EKS_ALONE
        yield shape, environment, kubernetes, etcd


def combinations():
    """Yields the settings for each row of `pairwise`, then settings with a replica in each partition."""
    for shape, environment, kubernetes, etcd in pairwise():
        enabled = kubernetes | {"etcd": etcd}
        parts = {part: shape.get(part, {}) | {"enabled": on} for part, on in enabled.items()}
        yield shape | environment | parts
    for shape, region in zip(SHAPES, REPLICAS, strict=True):
        yield replicated(shape, region)


def checked_stack():
    app = new_app()
    enforce(app, ComplianceSettings())
    return app, Stack(app, "mine")


@pytest.mark.parametrize(
    "settings", [replicated(UNUSUAL), BARE, example("production")], ids=["unusual", "bare", "production"]
)
def test_all_packs_pass_with_no_stale_acknowledgement(settings):
    assert stale(synthesize(settings | ALL_PACKS)) == set()


@pytest.mark.drill
@pytest.mark.parametrize("settings", list(combinations()))
def test_every_combination_passes_all_packs_with_no_stale_acknowledgement(settings):
    assert stale(synthesize(settings | ALL_PACKS)) == set()


def test_the_combinations_hold_every_pair_of_values():
    rows, factors = list(pairwise()), [SHAPES, ENVIRONMENTS, KUBERNETES, [True, False]]
    for first, second in itertools.combinations(range(len(factors)), 2):
        pairs = [(row[first], row[second]) for row in rows]
        assert all(pair in pairs for pair in itertools.product(factors[first], factors[second]))


def test_a_stale_acknowledgement_is_noticed():
    app, stack = checked_stack()
    bucket = s3.Bucket(stack, "Bucket", enforce_ssl=True)
    acknowledge(bucket, "S1", "S10", reason="Only the first is a finding.")
    assert stale(assemble(app)) == {("mine/Bucket", "S10")}


def test_an_unacknowledged_finding_fails_synth():
    app, stack = checked_stack()
    s3.Bucket(stack, "Bucket", enforce_ssl=True)
    with pytest.raises(RuntimeError, match="AwsSolutions-S1"):
        assemble(app)


def test_only_the_chosen_packs_run():
    def packs(settings):
        report = json.loads((synthesize(settings).folder / "validation-report.json").read_text())
        return {
            plugin["pluginName"] for plugin in report["pluginReports"] if "suppressedViolations" in plugin
        }

    assert packs(ETCD_ONLY) == {"AwsSolutions"}
    assert packs(example("production")) == {"AwsSolutions", "NIST.800.53.R5", "HIPAA.Security", "PCI.DSS.321"}


def test_a_public_eks_endpoint_and_missing_control_plane_logs_fail_synth():
    app, stack = checked_stack()
    logging = {"ClusterLogging": {"EnabledTypes": [{"Type": "api"}, {"Type": "scheduler"}]}}
    properties = {"ResourcesVpcConfig": {"SubnetIds": []}, "Logging": logging}
    CfnResource(stack, "Cluster", type="AWS::EKS::Cluster", properties=properties)
    with pytest.raises(RuntimeError) as error:
        assemble(app)
    assert set(re.findall(r"AwsSolutions-(EKS[^']*)'", str(error.value))) == {
        "EKS1",
        "EKS2[LogExport::audit]",
        "EKS2[LogExport::authenticator]",
        "EKS2[LogExport::controllerManager]",
    }


@pytest.mark.drill
def test_cfn_lint_finds_no_error():
    assemblies = map(synthesize, [{}, example("production"), replicated(UNUSUAL) | ALL_PACKS])
    templates = [path for assembly in assemblies for path in assembly.folder.glob("*.template.json")]
    assert len(templates) == 17
    command = [Path(sys.executable).with_name("cfn-lint"), "--non-zero-exit-code", "error", "--", *templates]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
