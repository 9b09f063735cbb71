"""Tests `cdk synth` as a user runs it, with the real CLI and without credentials."""

import json
import sys

import pytest

from tests.deploy.cli import APP, WITH_VALIDATOR, cdk
from tests.support.tools import ROOT

ENVIRONMENT = WITH_VALIDATOR | {"PYTHONPATH": str(ROOT)}
EXTENDED = """
from aws_cdk import CfnResource, aws_s3
from platform_app.app import main

def extend(platform):
    stack = platform.stack("mine", "Breaks two checks")
    aws_s3.Bucket(stack, "Bucket", enforce_ssl=True)
    CfnResource(stack, "Group", type="AWS::Logs::LogGroup", properties={"RetentionInDayz": 1})

main(extend)
"""


def test_wrong_settings_are_listed_with_no_traceback_and_nothing_is_built(tmp_path):
    (tmp_path / "mine.yaml").write_text("etcd:\n  membres: 5\n")
    context = ["-c", "settings=mine.yaml", "-c", "eks.enabled=false"]
    output = cdk("synth", "--app", APP, *context, folder=tmp_path, succeeds=False)
    assert "etcd.membres: no such setting" in output
    assert "contiv.enabled: " in output
    assert "Traceback" not in output
    assert not list(tmp_path.glob("cdk.out/*.template.json"))


@pytest.mark.drill
@pytest.mark.parametrize(
    ("app", "settings", "stacks"),
    [
        (
            "app.py",
            "production",
            {f"prod-{p}" for p in ("guard", "network", "etcd", "etcd-replica", "eks", "contiv")},
        ),
        ("examples/ecs_client.py", "etcd-only", {"dev-guard", "dev-network", "dev-etcd", "dev-service"}),
        ("examples/eks_app.py", "teams", {"teams-guard", "teams-network", "teams-eks", "teams-reports"}),
        (
            "examples/eks_client.py",
            None,
            {f"platform-{p}" for p in ("guard", "network", "etcd", "eks", "contiv", "pod")},
        ),
    ],
)
def test_the_examples_pass_cdks_own_validator_too(tmp_path, app, settings, stacks):
    context = ["-c", f"settings={ROOT}/examples/{settings}.yaml"] if settings else []
    command = f"{sys.executable} {ROOT / app}"
    cdk("synth", "--app", command, *context, folder=tmp_path, environment=ENVIRONMENT)
    artifacts = json.loads((tmp_path / "cdk.out/manifest.json").read_text())["artifacts"]
    assert {name for name, item in artifacts.items() if item["type"] == "aws:cloudformation:stack"} == stacks


@pytest.mark.drill
def test_cdk_nag_and_cdks_own_validator_each_fail_the_command(tmp_path):
    (tmp_path / "mine.py").write_text(EXTENDED)
    arguments = ["--app", f"{sys.executable} mine.py", "-c", f"settings={ROOT}/examples/etcd-only.yaml"]
    # `stage` is not a setting. An extended app may have its own context keys, so synth must accept this one
    # and go on to the checks.
    arguments += ["-c", "stage=dev"]
    output = cdk("synth", *arguments, folder=tmp_path, environment=ENVIRONMENT, succeeds=False)
    assert "AwsSolutions-S1" in output
    assert "RetentionInDayz" in output
    assert "Traceback" not in output
    reports = json.loads((tmp_path / "cdk.out/validation-report.json").read_text())["pluginReports"]
    assert sum(report["conclusion"] == "failure" for report in reports) == 2
