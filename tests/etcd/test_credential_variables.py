"""Tests the variables that `credentials` prints for a client with a password, using the real etcdctl."""

import json
import subprocess

import pytest

from tests.support import command
from tests.support.tools import tool


@pytest.mark.drill
def test_etcdctl_logs_in_with_them_and_shows_no_password(new_bed):
    bed = new_bed(members=1).start(writing=False)
    for step in ("user add root:hush-hush", "user grant-role root root", "auth enable"):
        bed.etcdctl(*step.split())

    def put(name, **login):
        secret = bed.secret() | {"endpoint": f"https://{bed.tasks[0].address}:2379"} | login
        secrets = bed.aws.client("secretsmanager")
        arn = secrets.create_secret(Name=bed.stack.name + name, SecretString=json.dumps(secret))["ARN"]
        variables = command.run(bed.aws, "credentials", "--secret", arn, bed.folder / name)
        result = subprocess.run(["sh", "-c", f"{variables}{tool('etcdctl')} put a b"], capture_output=True)
        return variables + (result.stdout + result.stderr).decode()

    assert "permission denied" in put("without")
    said = put("with", username="root", password="hush-hush")
    assert "\nOK\n" in said
    assert "hush-hush" not in said
