"""Tests the whole `doctor` command with a fake `cdk`. The drills in tests/deploy use the real CDK CLI."""

import json
import os
import re
from pathlib import Path
from unittest import mock

import pytest
from botocore.exceptions import EndpointConnectionError, NoCredentialsError

from platform_app.cli.arguments import parser
from platform_app.cli.commands.doctor.checks import checks
from platform_app.cli.commands.doctor.command import doctor
from platform_app.cli.errors import CommandError
from platform_app.cli.main import main
from platform_app.settings import Settings
from tests.doctor.aws import Refusal
from tests.doctor.checking import new_account
from tests.doctor.docker import docker
from tests.support.synth import synthesize
from tests.support.tools import ROOT

pytestmark = pytest.mark.xdist_group("doctor")

ADMIN = "arn:aws:iam::111122223333:role/Admin"
# A fake CDK CLI. Like the real CLI, it writes cdk.context.json in its working folder.
CDK = """#!/bin/sh
printf '%s\\n' "$@" > {programs}/arguments
echo '{{"looked-up": 1}}' > cdk.context.json
test -z "$SYNTH_ERROR" || {{ echo "$SYNTH_ERROR" >&2; exit 1; }}
for last; do :; done
ln -s {assembly} "${{last#--output=}}"
"""


@pytest.fixture
def programs(tmp_path, monkeypatch):
    programs, project = tmp_path / "bin", tmp_path / "my project"
    programs.mkdir()
    project.mkdir()
    (programs / "cdk").write_text(CDK.format(programs=programs, assembly=synthesize().folder))
    (programs / "cdk").chmod(0o755)
    monkeypatch.chdir(project)
    Path("cdk.json").write_text('{"app": "mine"}')
    environment = {"PATH": f"{programs}:/usr/bin:/bin", "HOME": str(tmp_path), "CDK_DOCKER": docker(programs)}
    environment["AWS_EC2_METADATA_DISABLED"] = "true"
    with mock.patch.dict(os.environ, environment, clear=True):
        yield programs


@pytest.fixture
def run(programs, capsys):
    def run(aws, *arguments):
        """Runs `doctor`, and returns its exit status, each check's label by title, and its output."""
        synthesize()
        capsys.readouterr()
        status = doctor(aws.session, parser().parse_args(["doctor", *arguments]))
        printed = capsys.readouterr().out
        lines = re.findall(r"^(passed|caution|not made|PROBLEM) +([^:\n]+)", printed, re.MULTILINE)
        return status, {title: label for label, title in lines}, printed

    return run


def failing(error):
    def answer(**_):
        raise error

    return answer


def test_a_check_that_aws_denies_is_not_made_and_never_passed(run):
    aws = new_account()
    aws.deny("cloudformation.describe_stacks")
    status, labels, printed = run(aws)
    passed = {title for title, label in labels.items() if label == "passed"}
    assert passed == {"Credentials", "Synth", "Docker"}
    assert labels.pop("Settings") == "caution", "nothing is set"
    assert {labels[title] for title, _ in checks(Settings()) if title != "Docker"} == {"not made"}
    assert f"{len(labels) - len(passed)} checks could not be made, and may hide problems" in printed
    assert "cannot read" not in printed
    assert status == 0


def test_every_check_is_in_the_report():
    everything = {"protect": True, "network": {"vpc_id": "vpc-0a1b2c3d"}, "eks": {"admin_role_arns": [ADMIN]}}
    reported = {check.__name__ for _, check in checks(Settings.model_validate(everything))}
    source = "".join(path.read_text() for path in (ROOT / "platform_app/cli/commands/doctor").rglob("*.py"))
    assert reported == set(re.findall(r"^def (check_\w+)", source, re.MULTILINE))


def test_a_problem_is_printed_with_its_cure_and_fails_the_command(run):
    aws = new_account()
    aws.answer("ssm.get_parameter", Refusal("ParameterNotFound"))
    status, labels, printed = run(aws)
    assert (status, labels["Bootstrap"]) == (1, "PROBLEM")
    assert "Cure: Run `cdk bootstrap aws://111122223333/eu-west-1`." in printed


def test_a_service_that_does_not_answer_ends_only_its_own_check(run):
    aws = new_account()
    aws.answer("ssm.get_parameter", failing(EndpointConnectionError(endpoint_url="https://ssm")))
    _, labels, _ = run(aws)
    assert (labels["Bootstrap"], labels["Docker"]) == ("not made", "passed")


def test_an_answer_of_an_unforeseen_form_ends_only_its_own_check(run):
    aws = new_account()
    aws.answer("ssm.get_parameter", {})
    _, labels, _ = run(aws)
    assert (labels["Bootstrap"], labels["Docker"]) == ("not made", "passed")


@pytest.mark.parametrize("command", ["init", "doctor"])
def test_the_profile_is_the_one_that_cdk_json_names(programs, monkeypatch, capsys, command):
    Path("cdk.json").write_text('{"profile": "missing"}')
    monkeypatch.setattr("sys.argv", ["etcd-eks-platform", command])
    assert main() == 2
    assert "profile (missing) could not be found" in capsys.readouterr().err


@pytest.mark.parametrize("credentials", ["none", "of another account"])
def test_the_wrong_credentials_are_a_problem_and_no_account_is_read(run, credentials):
    aws = new_account()
    if credentials == "none":
        aws.answer("sts.get_caller_identity", failing(NoCredentialsError()))
    status, labels, _ = run(aws, "-c", "account=444455556666")
    assert (status, labels["Credentials"], labels["Docker"]) == (1, "PROBLEM", "passed")
    assert [call for call, *_ in aws.calls] == ["sts.get_caller_identity"]


def test_it_reads_the_settings_that_cdk_would_and_leaves_the_folder_as_it_was(run, programs):
    Path("settings.yaml").write_text("region: eu-north-1")
    assert (
        "Settings: settings.yaml\npassed    Credentials: account 111122223333, eu-north-1"
        in run(new_account())[2]
    )
    Path("prod.yaml").write_text("region: us-west-2")
    Path("cdk.json").write_text(json.dumps({"app": "mine", "context": {"settings": "prod.yaml"}}))
    assert "us-west-2" in run(new_account())[2]
    assert "ap-south-1" in run(new_account(), "-c", "region=ap-south-1", "-c", "stage=a=b; c")[2]
    assert "--context=stage=a=b; c" in (programs / "arguments").read_text().splitlines()
    assert sorted(path.name for path in Path().iterdir()) == ["cdk.json", "prod.yaml", "settings.yaml"]


def test_a_folder_in_which_cdk_has_no_app_does_not_pass(run):
    Path("cdk.json").unlink()
    with pytest.raises(CommandError, match="go to your project's folder"):
        run(new_account())
    assert run(new_account(), "--app", "python3 mine.py")[1]["Synth"] == "passed"


def test_an_app_that_does_not_read_the_settings_is_not_held_to_them(run):
    # The fake `cdk` ignores `name` and still returns the platform-* stacks, like an app that reads no
    # settings.
    _, labels, _ = run(new_account(), "-c", "name=other")
    assert labels["The checks of the settings"] == "not made"
    assert "Quotas" in labels and "Node images" not in labels


def test_wrong_settings_are_listed(run):
    status, labels, printed = run(new_account(), "-c", "etcd.membres=5")
    assert (status, labels) == (1, {"Settings": "PROBLEM"})
    assert "Did you mean members?" in printed


def test_a_synth_that_fails_is_a_problem_and_the_checks_that_need_it_are_not_made(run):
    os.environ["SYNTH_ERROR"] = "AwsSolutions-S1"
    status, labels, printed = run(new_account())
    assert (status, labels["Synth"], labels["Docker"]) == (1, "PROBLEM", "not made")
    assert "AwsSolutions-S1" in printed


@pytest.mark.parametrize("text", ['{"app": "mine",}', "[]", '{"context": []}'])
def test_a_broken_cdk_json_is_named(run, text):
    Path("cdk.json").write_text(text)
    with pytest.raises(CommandError, match=r"^cdk\.json "):
        run(new_account())
