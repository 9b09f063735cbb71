"""Tests that a member's log reaches CloudWatch Logs in ministack, which enforces the stack's IAM policy."""

import json
import os
import subprocess
import sys
import time
import uuid
from types import SimpleNamespace

import pytest
from botocore.client import BaseClient
from botocore.exceptions import EndpointConnectionError

from etcd_agent.runtime import log, log_sender
from tests.kubernetes.contiv.cloud import Cloud
from tests.kubernetes.deployer import objects
from tests.support.aws import emulator
from tests.support.synth import synthesize
from tests.support.tools import ROOT
from tests.support.waiting import until


@pytest.fixture(scope="module")
def cloud(tmp_path_factory):
    with emulator(tmp_path_factory.mktemp("aws"), AUTH="true") as aws:
        yield Cloud(aws, synthesize().templates["contiv"])


@pytest.fixture
def node():
    return uuid.uuid4().hex


def environment(cloud, node, account="contiv-etcd"):
    """Returns the agent's environment on `node`, with the credentials of the service account `account`."""
    found = {(each["kind"], each["metadata"]["name"]): each for each in objects(cloud.template, cloud.lookup)}
    agent, _ = found["DaemonSet", "contiv-etcd"]["spec"]["template"]["spec"]["containers"]
    variables = {each["name"]: each.get("value", node) for each in agent["env"]}
    aws = cloud.aws.environment() | cloud.environment(found["ServiceAccount", account])
    return variables | aws | {"AWS_CONFIG_FILE": os.devnull}


@pytest.mark.parametrize(("account", "may_write"), [("contiv-etcd", True), ("contiv-etcd-proxy", False)])
def test_an_agent_that_gives_up_at_once_still_sends_why_if_it_may(cloud, node, account, may_write):
    """The agent gives up at once because this test gives it no Kubernetes API server."""
    agent = subprocess.run(
        [sys.executable, "-m", "etcd_agent.runtime"],
        env=environment(cloud, node, account),
        cwd=ROOT,
        capture_output=True,
        timeout=120,
    )
    printed = [json.loads(line) for line in agent.stdout.splitlines()]
    assert (agent.returncode, printed[0]["event"]) == (1, "giving up")
    assert cloud.logged(node) == (printed if may_write else [])
    assert may_write or "AccessDenied" in printed[1]["error"]


@pytest.fixture
def link(cloud, node, monkeypatch):
    """Runs a log sender in this process, and yields a switch that fails its uploads while `down` is true.

    `down` is true at first. Each batch is also checked against CloudWatch's limits, because the emulator does
    not enforce them.
    """
    link, real = SimpleNamespace(down=True, failures=0), BaseClient._make_api_call

    def call(client, operation, request):
        if operation == "PutLogEvents":
            if link.down:
                link.failures += 1
                raise EndpointConnectionError(endpoint_url="logs")
            times = [each["timestamp"] for each in request["logEvents"]]
            assert times == sorted(times) and times[-1] - times[0] <= 24 * 3600 * 1000
            assert sum(len(each["message"].encode()) + 26 for each in request["logEvents"]) <= 1_048_576
        return real(client, operation, request)

    for name, value in environment(cloud, node).items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(BaseClient, "_make_api_call", call)
    monkeypatch.setattr(log, "copies", [])
    monkeypatch.setattr(log_sender, "SEND_SECONDS", 0.05)
    monkeypatch.setattr(log_sender, "BUFFER_LINES", 300)
    sender = log_sender.LogSender(os.environ["AGENT_LOG_GROUP"], node)
    yield link
    sender.close()


def numbers(cloud, node):
    return [line["number"] for line in cloud.logged(node) if "number" in line]


def test_after_an_outage_the_newest_lines_arrive_once_each_and_the_buffer_has_not_grown(cloud, node, link):
    log.log("line", number=0)
    until(lambda: link.failures > 1, "a retry")
    for number in range(1, 1000):
        log.log("line", number=number, text="x" * 9000)
    link.down = False
    until(lambda: 999 in numbers(cloud, node), "the last line")
    sent = numbers(cloud, node)
    assert sent == sorted(set(sent))
    assert sent[0] == 0 and sent[-300:] == list(range(700, 1000))
    assert len(sent) <= 300 + log_sender.BATCH_LINES


def test_a_huge_line_or_a_clock_that_jumps_blocks_nothing(cloud, node, link, monkeypatch):
    now = time.time()
    for number, seconds_ago in enumerate([2 * 24 * 3600, 10, 20]):
        with monkeypatch.context() as patch:
            clock = SimpleNamespace(time=lambda ago=seconds_ago: now - ago, monotonic=time.monotonic)
            patch.setattr(log, "time", clock)
            log.log("line", number=number)
    link.down = False
    until(lambda: {1, 2} <= set(numbers(cloud, node)), "the lines")
    log.log("line", text="ü" * 2**20)
    log.log("the end")
    names = {"logGroupName": os.environ["AGENT_LOG_GROUP"], "logStreamName": node}
    until(lambda: "the end" in str(cloud.aws.client("logs").get_log_events(**names)), "the last line")
