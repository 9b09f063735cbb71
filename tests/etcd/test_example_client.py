"""The program that both client examples deploy, against a real cluster."""

import json
import os
import subprocess
import sys

import pytest

from tests.support.tools import ROOT


@pytest.mark.drill
def test_it_writes_knowing_only_its_secrets_arn(new_bed):
    bed = new_bed(members=1)
    bed.need_vpc()
    bed.start(writing=False).until(bed.dns.addresses, "DNS")
    secret = json.loads(bed.stack.environment["AGENT_CLIENTS"])["default"]
    with subprocess.Popen(
        bed.network.command([sys.executable, ROOT / "examples/client/client.py"]),
        env=os.environ | bed.aws.environment() | {"ETCD_SECRET": secret},
        stdout=subprocess.PIPE,
        text=True,
    ) as program:
        try:
            assert program.stdout.readline().startswith("wrote revision")
        finally:
            program.kill()
    with bed.client() as client:
        assert list(client.read(b"/example/")) == [b"/example/heartbeat"]
