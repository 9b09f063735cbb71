"""The program that both client examples deploy, against a real cluster."""

import contextlib
import os
import subprocess
import sys

import pytest

from tests.etcd.bed.cluster import Bed
from tests.support.aws import emulator
from tests.support.tools import ROOT

# Stands in for Cloud Map.
WITH_DNS = """
import runpy, socket, sys
socket.gethostbyname_ex = lambda host: (host, [], {"members.etcd.local": [sys.argv[1]]}[host])
runpy.run_path("examples/client/client.py")
"""


@pytest.mark.drill
def test_it_writes_knowing_only_its_secrets_arn(tmp_path):
    with emulator(tmp_path) as aws, contextlib.closing(Bed(aws, tmp_path, {"members": 1}, {})) as bed:
        bed.start(writing=False)
        (secret,) = aws.client("secretsmanager").list_secrets()["SecretList"]
        with subprocess.Popen(
            [sys.executable, "-c", WITH_DNS, bed.tasks[0].address],
            cwd=ROOT,
            env=os.environ | aws.environment() | {"ETCD_SECRET": secret["ARN"]},
            stdout=subprocess.PIPE,
            text=True,
        ) as program:
            try:
                assert program.stdout.readline().startswith("wrote revision")
            finally:
                program.kill()
        with bed.client() as client:
            assert list(client.read(b"/example/")) == [b"/example/heartbeat"]
