"""Tests the program that both client examples deploy, against a real cluster."""

import subprocess
import sys

import pytest

from tests.etcd.clients.sidecar import sidecar
from tests.support.tools import ROOT


@pytest.mark.drill
def test_it_writes_knowing_only_the_sidecars_files(new_bed):
    bed = new_bed(members=1)
    bed.need_vpc()
    bed.start(writing=False).until(bed.dns.addresses, "DNS")
    folder = bed.folder / "volume"
    command = bed.network.command([sys.executable, ROOT / "examples/client/client.py", folder])
    with (
        sidecar(bed, "default", folder),
        subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as program,
    ):
        try:
            assert program.stdout.readline().startswith("wrote revision")
        finally:
            program.kill()
    with bed.client() as client:
        assert list(client.read(b"/example/")) == [b"/example/heartbeat"]
