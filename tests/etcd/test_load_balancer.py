"""Tests clients that know only the load balancer's address. HAProxy stands in for the load balancer."""

import socket
import ssl
import time

import grpc
import pytest

from etcd_agent.runtime.names import CLIENT_PORT
from tests.etcd.bed.clients import Client
from tests.etcd.bed.stack import BALANCER_NAME, ENDPOINT_SERVICE_ID
from tests.support.intrinsics import REGION
from tests.support.load import hammering

pytestmark = pytest.mark.drill


def through_balancer(bed):
    return Client(bed.secret(), bed.balancer.address, name=BALANCER_NAME)


def handshake(bed, name):
    bed.tls_flags()
    context = ssl.create_default_context(cafile=bed.folder / "ca")
    context.load_cert_chain(bed.folder / "cert", bed.folder / "key")
    with socket.create_connection((bed.balancer.address, CLIENT_PORT), timeout=20) as connection:
        context.wrap_socket(connection, server_hostname=name).close()


def written(bed):
    """Writes once over a new connection, and returns the keys under `before`.

    Returns None if a request fails, as it does when the load balancer picks a dead task.
    """
    with through_balancer(bed) as client:
        try:
            client.put(b"again", b"", timeout=2)
            return client.read(b"before")
        except grpc.RpcError:
            return None


def test_a_client_that_never_retries_does_not_notice_a_deployment(new_bed):
    bed = new_bed(load_balancer=True, allowed_accounts=["444455556666"]).start(writing=False)
    for endpoint in ("vpce-0abc-d1e2f3g4", f"vpce-0abc-d1e2f3g4-{REGION}a"):
        handshake(bed, f"{endpoint}.{ENDPOINT_SERVICE_ID}.{REGION}.vpce.amazonaws.com")
    handshake(bed, "127.0.0.1")  # A client that connects through a tunnel uses this name.
    with pytest.raises(ssl.SSLCertVerificationError, match="mismatch"):
        handshake(bed, f"vpce-0abc-d1e2f3g4.vpce-svc-another.{REGION}.vpce.amazonaws.com")

    old, term = bed.tasks, bed.status(bed.leader()).raftTerm
    failures = {}

    def write():
        sent = time.monotonic()
        try:
            return client.put(b"key", b"value").member_id
        except grpc.RpcError as error:
            failures[sent] = error.details()

    with through_balancer(bed) as client, hammering(write, threads=2) as results:
        bed.until(lambda: len(results) > 20, "writes")
        bed.deploy()
        count = len(results)
        bed.until(lambda: len(results) > count + 20, "more writes")

    assert [task.status for task in old] == [0, 0, 0]
    assert results[-1] in {bed.status(task).header.member_id for task in bed.tasks}
    # Only etcd itself may fail requests, and only during the one change of leader. No connection may break.
    assert bed.status(bed.leader()).raftTerm == term + 1
    assert max(failures, default=0) - min(failures, default=0) < 2, failures
    assert all(each.startswith(("etcdserver: ", "raft proposal")) for each in failures.values()), failures
    assert not any(task.turned_unhealthy for task in bed.scheduler.tasks.values())


def test_the_check_spares_a_survivor_without_quorum_and_the_address_outlives_every_task(new_bed):
    bed = new_bed(load_balancer=True).start()
    with through_balancer(bed) as client:
        client.put(b"before", b"the losses")
    survivor, *others = bed.tasks
    shipped = bed.shipped()
    bed.kill(*others)
    bed.until(lambda: len(bed.record.history) == 2, "the recovery")
    bed.writers.forget(bed.verify(may_lose=lambda write: write.acknowledged > shipped, generations=2))
    assert survivor in bed.tasks
    assert bed.until(lambda: written(bed), "a write") == {b"before": b"the losses"}

    shipped = bed.shipped()
    bed.lose_all()
    bed.settle()
    assert bed.until(lambda: written(bed), "a write") == {b"before": b"the losses"}
    bed.verify(may_lose=lambda write: write.acknowledged > shipped, generations=3)


def test_the_bed_replaces_a_healthy_container_that_fails_the_target_groups_check(new_bed):
    bed = new_bed(load_balancer=True, members=1).start(writing=False)
    (first,) = bed.tasks
    deaf = bed.scheduler.launch(AGENT_HEALTH_PORT="0")
    bed.until(lambda: not deaf.wanted, "ECS to stop it")
    assert (deaf.health, deaf.target, first.wanted) == ("HEALTHY", "unhealthy", True)
    assert deaf.stop_deadline is None, "it got SIGTERM before the deregistration delay had passed"
