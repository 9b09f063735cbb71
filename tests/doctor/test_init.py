import json
import re
from pathlib import Path

import pytest
from botocore.exceptions import NoCredentialsError

from platform_app.cli.arguments import parser
from platform_app.cli.commands.init.command import init
from platform_app.cli.errors import CommandError
from platform_app.settings.loading import default_file, load
from platform_app.settings.problems import SettingsError
from tests.doctor.aws import ACCOUNT, Aws
from tests.doctor.iam import SPOT, role_arn, with_roles
from tests.support.synth import example

SSO_ROLE = "aws-reserved/sso.amazonaws.com/eu-west-1/AWSReservedSSO_Admin_0123456789abcdef"
ZONE_IDS = {"a": 6, "b": 3, "c": 1, "d": 2, "e": 4}


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("AWS_REGION", raising=False)


def account(*roles, caller="assumed-role/AWSReservedSSO_Admin_0123456789abcdef/someone"):
    aws = with_roles(Aws("us-east-1"), SSO_ROLE, *roles)
    zones = [
        {
            "ZoneName": f"us-east-1{letter}",
            "ZoneId": f"use1-az{number}",
            "State": "available",
            "ZoneType": "availability-zone",
        }
        for letter, number in ZONE_IDS.items()
    ]
    image = "amazon-eks-node-al2023-x86_64-standard-1.36-v20261218"
    aws.answer("sts.get_caller_identity", {"Arn": f"arn:aws:sts::{ACCOUNT}:{caller}"})
    aws.answer("ec2.describe_availability_zones", {"AvailabilityZones": zones})
    aws.answer("ssm.get_parameter", {"Parameter": {"Value": image}})
    return aws


def written(aws, *flags):
    """Runs `init`, and returns the settings that the app loads from the new file."""
    assert init(aws.session, parser().parse_args(["init", *flags])) == 0
    return load(default_file({}))


def test_it_writes_the_account_pinned_versions_accepted_zones_and_the_callers_whole_role():
    settings = written(account())
    assert (settings.account, settings.region) == (ACCOUNT, "us-east-1")
    assert settings.network.zones == ("us-east-1a", "us-east-1c", "us-east-1d")
    assert settings.etcd.version == example("production")["etcd"]["version"]
    assert "version" in settings.eks.model_fields_set
    assert settings.eks.node_pools["default"].ami_alias == "al2023@v20261218"
    assert settings.eks.admin_role_arns == [role_arn(SSO_ROLE)]
    assert settings.eks.create_spot_role
    assert not settings.contiv.enabled
    assert json.loads(Path("cdk.json").read_text()) == {"app": "etcd-eks-platform app"}


def test_an_account_that_has_the_spot_role_gets_no_second_one():
    assert not written(account(SPOT)).eks.create_spot_role


@pytest.mark.parametrize(
    ("flags", "parts", "zones"),
    [
        ("--no-eks", (True, False, False), "abc"),
        ("--no-eks --architecture arm64", (True, False, False), "acd"),
        ("--no-etcd --contiv", (False, True, True), "acd"),
    ],
)
def test_flags_choose_the_parts_and_the_zones_follow(flags, parts, zones):
    settings = written(account(), "--name", "no", *flags.split())
    assert (settings.etcd.enabled, settings.eks.enabled, settings.contiv.enabled) == parts
    assert "".join(zone[-1] for zone in settings.network.zones) == zones
    assert settings.name == "no"


def test_the_region_is_the_one_that_cdk_would_deploy_to(monkeypatch):
    monkeypatch.setenv("AWS_REGION", "eu-north-1")
    assert written(account()).region == "eu-north-1"


def test_without_credentials_it_writes_what_it_can_and_says_what_is_left(capsys):
    def no_credentials():
        raise NoCredentialsError

    aws = account()
    aws.answer("sts.get_caller_identity", no_credentials)
    settings = written(aws)
    assert (settings.account, settings.region, settings.network.zones) == (None, "us-east-1", ())
    assert not settings.eks.admin_role_arns and not settings.eks.create_spot_role
    assert "Set `account`, `network.zones` and `eks.admin_role_arns`" in capsys.readouterr().out
    # The example values must be invalid, so that uncommenting a line without filling it in cannot deploy
    # somebody else's role or address.
    path = Path("settings.yaml")
    path.write_text(re.sub(r"^( *)# (\w+: )", r"\1\2", path.read_text(), flags=re.MULTILINE))
    with pytest.raises(SettingsError) as refusal:
        load(default_file({}))
    assert {re.match(r"[\w.]+", each)[0] for each in refusal.value.problems} == {
        "account",
        "network.zones",
        "etcd.alarm_emails",
        "eks.admin_role_arns",
        "eks.public_cidrs",
    }


def test_a_role_whose_path_cannot_be_read_is_not_guessed(capsys):
    aws = account()
    aws.deny("iam.get_role")
    settings = written(aws)
    assert not settings.eks.admin_role_arns and not settings.eks.create_spot_role
    assert settings.network.zones
    assert "Set `eks.admin_role_arns`. AWS answered GetRole with AccessDenied" in capsys.readouterr().out


def test_an_iam_user_is_told_to_name_a_role(capsys):
    assert not written(account(caller="user/someone")).eks.admin_role_arns
    assert "not those of an IAM role" in capsys.readouterr().out


def test_it_overwrites_no_file(capsys):
    Path("cdk.json").write_text(theirs := '{"app": "mine", "context": {"settings": "prod.yaml"}}')
    written(account())
    assert "makes the app read prod.yaml instead" in capsys.readouterr().out
    Path("settings.yaml").write_text("name: mine")
    with pytest.raises(CommandError, match="exists already"):
        written(account())
    assert (Path("settings.yaml").read_text(), Path("cdk.json").read_text()) == ("name: mine", theirs)


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (["--name", "Prod\nprotect: true"], "--name: "),
        (["--region", "europe"], "--region: "),
        (["--no-eks", "--contiv"], "runs on EKS"),
        (["--no-eks", "--no-etcd"], "nothing to deploy"),
    ],
)
def test_bad_flags_write_nothing(flags, said):
    with pytest.raises(CommandError, match=said):
        written(account(), *flags)
    assert not list(Path().iterdir())
