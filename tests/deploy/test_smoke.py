"""A smoke test on a real AWS account. It has NEVER BEEN RUN, because the project has no account.

The test deploys examples/etcd-only.yaml, stops the only member, waits for the cluster to recover, and
destroys the stacks. It needs Docker and credentials for a bootstrapped account, and it costs money. You must
delete the resources that the stacks retain yourself.

    SMOKE_ACCOUNT=111122223333 pytest -m smoke -s
"""

import json
import os
import subprocess
import sys
import time
import uuid
from pathlib import Path

import boto3
import pytest

from tests.deploy.cli import APP, program
from tests.support.tools import ROOT
from tests.support.waiting import until


@pytest.mark.smoke
@pytest.mark.skipif("SMOKE_ACCOUNT" not in os.environ, reason="set SMOKE_ACCOUNT to the account to deploy to")
def test_etcd_forms_and_recovers_on_real_fargate(tmp_path):
    name = f"smoke-{uuid.uuid4().hex[:6]}"
    stack = f"{name}-etcd"
    settings = {
        "settings": ROOT / "examples/etcd-only.yaml",
        "name": name,
        "account": os.environ["SMOKE_ACCOUNT"],
        "etcd.spot": "false",
    }
    context = [f"--context={key}={value}" for key, value in settings.items()]

    def cdk(*arguments):
        subprocess.run([program(), *arguments, "--all", "--app", APP, *context], cwd=tmp_path, check=True)

    def healthy_generation():
        time.sleep(5)  # Poll slowly, to stay within AWS's rate limits.
        command = [Path(sys.executable).with_name("etcd-eks-platform"), "status", "--json", "--stack", stack]
        result = subprocess.run(command, capture_output=True, text=True)
        return json.loads(result.stdout)["generation"] if result.returncode == 0 else 0

    try:
        cdk("deploy", "--require-approval=never")
        first = until(healthy_generation, "a healthy cluster", timeout=600)

        made = boto3.client("cloudformation").describe_stack_resources(StackName=stack)["StackResources"]
        (cluster,) = [
            each["PhysicalResourceId"] for each in made if each["ResourceType"] == "AWS::ECS::Cluster"
        ]
        ecs = boto3.client("ecs")
        (task,) = ecs.list_tasks(cluster=cluster)["taskArns"]
        ecs.stop_task(cluster=cluster, task=task)
        ecs.get_waiter("tasks_stopped").wait(cluster=cluster, tasks=[task])
        assert until(lambda: healthy_generation() > first, "a recovery", timeout=900)
    finally:
        cdk("destroy", "--force")
