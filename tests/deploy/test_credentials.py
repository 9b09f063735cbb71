"""Tests `credentials --secret` and the clients' sidecar against ministack, with IAM enforced."""

import contextlib
import json
import stat
import subprocess
import sys
import uuid

import pytest
from aws_cdk import Stack
from aws_cdk import aws_ec2 as ec2
from aws_cdk import aws_iam as iam

from etcd_agent.runtime.tls.authority import Authority, new_key, pem
from tests.etcd.clients.sidecar import Sidecar, environment_of_role, imported
from tests.support import command
from tests.support.aws import emulator
from tests.support.synth import assemble, new_app, only
from tests.support.waiting import until

CERTIFICATE = pem(Authority.create(new_key(), "test").certificate).decode()
SECRET = {"endpoint": "https://members.etcd.local:2379", "ca": "the CA", "cert": CERTIFICATE, "key": "first"}
FILES = {
    "endpoint": SECRET["endpoint"],
    "ca.pem": "the CA",
    "client.pem": CERTIFICATE,
    "client-key.pem": "first",
}
# Runs the command with short polling and retry intervals, so that the test need not wait.
HURRIED = """
import sys, etcd_agent.credentials.watch as watch, platform_app.cli.main as cli
watch.POLL_SECONDS = watch.RETRY_SECONDS = 0.1
sys.exit(cli.main())
"""


@pytest.fixture(scope="module")
def aws(tmp_path_factory):
    with emulator(tmp_path_factory.mktemp("aws"), AUTH="true") as aws:
        yield aws


def new_secret(aws):
    return aws.client("secretsmanager").create_secret(Name=uuid.uuid4().hex)["ARN"]


@pytest.fixture
def arn(aws):
    return new_secret(aws)


@pytest.fixture
def put(aws, arn):
    return lambda value: aws.client("secretsmanager").put_secret_value(
        SecretId=arn, SecretString=json.dumps(value)
    )


@pytest.fixture
def connected(aws, arn):
    """Returns the environment variables of a role that has only the permissions that `connect()` grants."""
    stack = Stack(new_app(), "theirs")
    role = iam.Role(stack, "Role", assumed_by=iam.AccountRootPrincipal())
    peer = ec2.SecurityGroup.from_security_group_id(stack, "Peer", "sg-2")
    imported(stack, arn).connect("default", peer=peer, grantee=role)
    return environment_of_role(aws, only(assemble(stack.node.root).templates["theirs"], "AWS::IAM::Policy"))


def contents(folder):
    return {path.name: path.read_text() for path in folder.glob("[!.]*")}


def modes(paths):
    return {stat.S_IMODE(path.stat().st_mode) for path in paths}


def test_what_connect_grants_is_enough_for_the_files(aws, arn, put, connected, tmp_path):
    def run(*arguments, status=0):
        return command.run(aws, "credentials", *arguments, tmp_path, status=status, **connected)

    assert "has not filled" in run("--secret", arn, status=2)
    put(SECRET)
    assert run("--secret", arn).splitlines() == [
        "export ETCDCTL_ENDPOINTS=https://members.etcd.local:2379",
        f"export ETCDCTL_CACERT={tmp_path}/ca.pem",
        f"export ETCDCTL_CERT={tmp_path}/client.pem",
        f"export ETCDCTL_KEY={tmp_path}/client-key.pem",
    ]
    assert contents(tmp_path) == FILES
    assert modes(tmp_path.glob("[!.]*")) == {0o600}
    assert not any(path.is_symlink() for path in tmp_path.iterdir())
    assert "AccessDenied" in run("--secret", new_secret(aws), status=2)
    assert "AccessDenied" in run("--region=us-east-1", status=2)


def test_mistakes_name_their_cure(aws, arn, put, tmp_path):
    def run(*arguments, status=2, **environment):
        return command.run(aws, "credentials", *arguments, status=status, folder=tmp_path, **environment)

    put(SECRET)
    assert "is not a secret's ARN" in run("--secret=orders")
    assert "go with --stack" in run("--secret", arn, "--client=orders")
    assert "not allowed with" in run("--secret", arn, "--stack=other")
    assert "unset ETCDCTL_USER" in run("--secret", arn, status=0, ETCDCTL_USER="patroni")


def test_watching_outlasts_refusals_and_bad_secrets_and_ends_on_sigterm(aws, arn, put, connected, tmp_path):
    folder, log, printed = tmp_path / "files", tmp_path / "log", tmp_path / "printed"
    secrets = aws.client("secretsmanager")

    def says_again(words):
        before = log.read_text().count(words)
        until(lambda: log.read_text().count(words) > before, log.read_text)

    with contextlib.ExitStack() as stack:
        process = stack.enter_context(
            subprocess.Popen(
                [sys.executable, "-c", HURRIED, "credentials", "--watch", "--secret", arn, folder],
                env=connected,
                stdout=stack.enter_context(printed.open("w")),
                stderr=stack.enter_context(log.open("w")),
            )
        )
        stack.callback(process.kill)
        says_again("has not filled")
        put(SECRET)
        until(lambda: "ETCDCTL_KEY" in printed.read_text(), log.read_text)

        for junk in ([], SECRET | {"cert": "junk"}, SECRET | {"key": None}):
            put(junk)
            says_again("has not filled")
            # Wait for a second message, because the first may have been caused by the previous bad value.
            says_again("has not filled")
        secrets.delete_secret(SecretId=arn)
        says_again("InvalidRequestException")
        assert contents(folder) == FILES

        secrets.restore_secret(SecretId=arn)
        put(SECRET | {"key": "second"})
        until(lambda: log.read_text().count("wrote the files") == 2, log.read_text)
        assert contents(folder) == FILES | {"client-key.pem": "second"}
        process.terminate()
        assert process.wait(10) == 0
    assert printed.read_text().count("ETCDCTL_KEY") == 1
    assert "Traceback" not in log.read_text()


def test_the_sidecar_is_healthy_once_any_user_can_read_the_files(aws, arn, put, tmp_path):
    folder = tmp_path / "volume"
    with Sidecar(aws, arn, folder) as sidecar:
        until(lambda: "has not filled" in sidecar.log.read_text(), sidecar.log.read_text)
        assert not sidecar.healthy()
        put(SECRET | {"username": "patroni", "password": "hush"})
        until(sidecar.healthy, sidecar.log.read_text)
        assert contents(folder) == FILES | {"username": "patroni", "password": "hush"}
        assert modes(folder.glob("[!.]*")) == {0o644}
        assert modes(path.resolve().parent for path in folder.glob("[!.]*")) == {0o755}
        sidecar.process.terminate()
        assert sidecar.process.wait(10) == 0
    assert "hush" not in sidecar.log.read_text()


def test_a_password_reaches_the_shell_without_being_printed(aws, arn, put, tmp_path):
    password = "it's $(a) `pass` word"
    put(SECRET | {"username": "patroni", "password": password})
    variables = command.run(aws, "credentials", "--secret", arn, tmp_path / 'it\'s "$(here)"')
    assert "`pass`" not in variables
    script = f"{variables}printenv ETCDCTL_USER ETCDCTL_PASSWORD"
    assert subprocess.check_output(["sh", "-c", script], text=True).splitlines() == ["patroni", password]
