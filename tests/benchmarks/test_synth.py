"""Measures the CPU time of a whole synth, in Python and Node together."""

import json
import os
import resource
import statistics
import subprocess
import sys

import pytest

from platform_app.app import FEATURE_FLAGS
from tests.support.tools import ROOT

ROUNDS = 5
MINIMAL = """
from aws_cdk import App, Stack, aws_ec2 as ec2, aws_eks_v2 as eks
app = App()
stack = Stack(app, "minimal")
eks.Cluster(stack, "Cluster", vpc=ec2.Vpc(stack, "Vpc"), version=eks.KubernetesVersion.of("1.36"))
app.synth()
"""
FIFTY_POOLS = {"eks": {"node_pools": {f"pool-{number}": {} for number in range(50)}}}


def cpu_seconds(arguments, context, folder):
    # Add the context that the CDK CLI sets.
    context = (
        FEATURE_FLAGS | context | {"aws:cdk:enable-path-metadata": True, "aws:cdk:version-reporting": True}
    )
    environment = os.environ | {"CDK_OUTDIR": str(folder), "CDK_CONTEXT_JSON": json.dumps(context)}
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    command = [sys.executable, *arguments]
    subprocess.run(command, env=environment, cwd=folder.parent, check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    assert list(folder.glob("*.template.json"))
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


@pytest.mark.bench
def test_synth(report, tmp_path):
    ours = [ROOT / "app.py"]
    apps = {"minimal": (["-c", MINIMAL], {}), "default": (ours, {}), "pools": (ours, FIFTY_POOLS)}
    # The first round, which unpacks CDK and copies assets, is not counted.
    rounds = [
        {name: cpu_seconds(*app, tmp_path / name) for name, app in apps.items()} for _ in range(ROUNDS + 1)
    ]
    minimal, default, pools = (statistics.median(each[name] for each in rounds[1:]) for name in apps)
    report("synth_ratio", default / minimal, 1.3, default_s=default, minimal_s=minimal)
    report("synth_pools_ratio", pools / default, 1.5, pools_s=pools)
