"""Reads what a cluster on the test bed reports, and waits for it to change."""

import json
import time

import grpc
import pytest

from etcd_agent.runtime.etcd.api import pb
from etcd_agent.runtime.vault.status import load_status
from tests.benchmarks.gaps import writers
from tests.etcd.bed.clients import Client


def enabled(bed):
    """Returns whether etcd's authentication is on."""
    return json.loads(bed.etcdctl("auth", "status", "-w", "json").stdout).get("enabled", False)


def problems(bed):
    """Returns the clients' problems in the leader's report, or None if this generation has no report yet."""
    report = load_status(bed.vault)
    return report.client_problems if report and report.generation == bed.record.generation else None


def ever_had_problems(bed):
    return any(line.get("ClientProblems") for line in bed.lines())


def connections_cut(record):
    """Returns whether every running member has restarted etcd with the current revocation list."""
    return all(entry.stopped or entry.crl_number == record.crl_number for entry in record.members.values())


def status(bed):
    return json.loads(bed.command("status", "--json", status=None))


def watch_until_cut(pool, secret, task):
    """Opens a watch on the task. Returns a future of the `time.monotonic()` at which the watch is cut off."""
    client = Client(secret, task.address)
    stream = client.watch.Watch(
        iter([pb.WatchRequest(create_request=pb.WatchCreateRequest(key=b"k"))]), timeout=150
    )
    assert next(stream).created

    def wait():
        with client, pytest.raises(grpc.RpcError) as ended:
            list(stream)
        assert ended.value.code() != grpc.StatusCode.DEADLINE_EXCEEDED
        return time.monotonic()

    return pool.submit(wait)


def by_agents(bed):
    """Lets the scheduler start tasks, and returns the seconds until the cluster acknowledges a write."""
    with writers(bed.secret, lambda: [task.address for task in bed.tasks]) as writing:
        began = time.monotonic()
        bed.scheduler.launching = True
        return bed.until(lambda: writing.writes, "a write")[0].acknowledged - began
