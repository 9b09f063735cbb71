"""Tests what a client sees while members leave and join."""

import contextlib

import grpc
import pytest

from etcd_agent.runtime.names import CLIENT_PORT
from tests.etcd.bed.clients import Client
from tests.support.load import hammering


def test_writers_that_share_one_connection_lose_nothing_when_its_member_is_replaced(new_bed):
    bed = new_bed().start(writing=False)
    followers = {bed.status(task).header.member_id: task for task in bed.followers()}
    # Give the client both followers' addresses. gRPC stays with one of them for as long as it can, as it does
    # with the addresses of a DNS name.
    addresses = f":{CLIENT_PORT},".join(task.address for task in followers.values())
    with Client(bed.secret(), addresses, name="members.etcd.local") as client:
        leaving = followers[client.status().header.member_id]
        with hammering(lambda: client.put(b"key", b"value").member_id, threads=4) as results:
            bed.until(lambda: len(results) > 20, "writes")
            leaving.terminate()
            bed.settle()
    assert set(results) == set(followers)


@pytest.mark.drill
def test_a_task_that_leaves_outlasts_dns_and_leadership_moves_once_in_a_deployment(new_bed):
    bed = new_bed()
    bed.need_vpc()
    old = bed.start().tasks
    bed.until(lambda: bed.dns.addresses() == {task.address for task in old}, "DNS")
    term = bed.status(bed.leader()).raftTerm
    bed.begin_deployment()

    def all_ended():
        with bed.scheduler.lock:
            running = {task.address for task in bed.scheduler.tasks.values() if task.state == "RUNNING"}
            assert bed.dns.addresses() <= running
        return all(task.state == "STOPPED" for task in old)

    bed.until(all_ended, "the old tasks to end")
    bed.verify()
    assert bed.status(bed.leader()).raftTerm == term + 1
    assert any(task.said("DNS still lists") for task in old)


@pytest.mark.drill
def test_a_single_member_serves_until_every_client_can_resolve_its_successor_and_needs_no_recovery(new_bed):
    bed = new_bed(members=1)
    bed.need_vpc()
    (old,) = bed.start().tasks
    bed.until(bed.dns.addresses, "DNS")
    bed.begin_deployment()
    bed.until(lambda: any(line["action"] == "leave" for line in old.lines("decision")), "the drain")
    assert bed.dns.addresses() - {old.address}
    bed.verify()


@pytest.mark.drill
def test_survivors_that_dns_lists_take_no_client_until_they_vote_again(new_bed):
    bed = new_bed()
    bed.need_vpc()
    tasks = bed.start(writing=False).tasks
    bed.until(lambda: len(bed.dns.addresses()) == 3, "DNS")
    with contextlib.ExitStack() as stack:
        clients = [stack.enter_context(bed.client(task)) for task in tasks]
        polled = [stack.enter_context(hammering(client.status, threads=1)) for client in clients]
        bed.restore(bed.status(bed.leader()).header.revision)
        bed.until(lambda: len(bed.record.history) == 2, "the restore")
        bed.settle()
    statuses = [each for results in polled for each in results if not isinstance(each, grpc.RpcError)]
    assert len({status.header.cluster_id for status in statuses}) == 2
    assert not [status for status in statuses if status.isLearner]
    assert bed.tasks == tasks
    assert sum(task.said("so it can take clients") for task in tasks) >= 2
    assert not any(task.turned_unhealthy for task in tasks)
