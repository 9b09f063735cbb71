"""Tests network partitions and DNS. These drills need root."""

import os
import signal
import socket
import ssl
import subprocess

import pytest

from etcd_agent.runtime.names import PEER_PORT
from tests.support.synth import resources
from tests.support.tools import tool
from tests.support.waiting import listening

pytestmark = pytest.mark.drill


@pytest.fixture
def bed(shared_bed):
    shared_bed.need_vpc()
    return shared_bed


def reports(bed, task, count):
    """Waits until the task has logged `count` more metric reports, which come ten seconds apart."""

    def made():
        return sum("HasLeader" in line for line in task.lines("metrics"))

    enough = made() + count
    bed.until(lambda: made() >= enough, "reports")


def test_a_leader_cut_off_from_its_peers_makes_no_second_cluster(bed):
    leader, tasks = bed.leader(), bed.tasks
    bed.network.cut_off(leader.address)
    bed.until(lambda: leader.said("a quorum may still be alive"), "the leader to step down")
    reports(bed, leader, 3)
    bed.more_writes()
    assert bed.status(leader).leader == 0
    assert all(task.probe() for task in tasks)
    bed.network.heal(leader.address)
    bed.verify()
    assert bed.tasks == tasks
    assert bed.record.generation == 1


def test_a_new_task_that_reaches_no_peer_waits(bed):
    before = bed.record
    bed.scheduler.launching = False
    bed.network.cut_off(bed.scheduler.free_address())
    task = bed.scheduler.launch()
    bed.until(lambda: task.said("may still be running etcd"), "it to wait")
    reports(bed, task, 2)
    assert bed.record == before
    assert not task.probe()
    bed.network.heal(task.address)
    bed.until(task.probe, "it to join")
    task.terminate()
    bed.verify()


def test_a_learner_that_never_got_any_data_does_not_hold_up_a_recovery(new_bed):
    bed = new_bed(members=1)
    bed.need_vpc()
    (leader,) = bed.start().tasks
    bed.scheduler.launching = False
    # Block the learner's peer port, so that the leader cannot connect to send the learner its first snapshot.
    with bed.network.blocking(bed.scheduler.free_address(), PEER_PORT):
        learner = bed.scheduler.launch()
        bed.until(lambda: any(learner.volume.glob("members/*/data/member/wal/*.wal")), "its first start")
        os.kill(bed.until(learner.etcd_pid, "its etcd"), signal.SIGKILL)
        bed.until(lambda: learner.said("etcd is not running"), "its restart")
        shipped = bed.shipped()
        bed.kill(leader, replace=False)
        bed.until(lambda: learner.said("quorum is lost for good"), "it to retire", timeout=60)
    bed.verify(may_lose=lambda write: write.acknowledged > shipped, generations=2)


def test_clients_find_and_verify_the_members_by_the_synthesized_dns_names(bed):
    domain = bed.stack.template["Outputs"]["DiscoveryDomain"]["Value"]
    services = resources(bed.stack.template, "AWS::ServiceDiscovery::Service").values()
    names = {
        each["DnsConfig"]["DnsRecords"][0]["Type"] == "CNAME": f"{each['Name']}.{domain}" for each in services
    }
    members, alias = names[False], names[True]
    records = [f"--cname={alias},{members}"]
    for task in bed.tasks:  # Give each task the SRV and A records that Cloud Map would.
        records += [f"--srv-host={members},{task.id}.{members},2379"]
        records += [f"--host-record={host},{task.address}" for host in (members, f"{task.id}.{members}")]
    options = ["--no-daemon", "--conf-file=/dev/null", "--no-resolv", "--no-hosts", "--bind-interfaces"]
    zone = [f"--auth-server=dns.{domain},127.0.0.1", f"--auth-zone={domain}", "--listen-address=127.0.0.1"]
    with subprocess.Popen([tool("dnsmasq"), *options, *zone, *records]) as dns:
        try:
            bed.until(lambda: listening("127.0.0.1", 53), "DNS")
            for way in (
                [f"--endpoints={bed.secret()['endpoint']}"],
                [f"--discovery-srv={domain}"],
                [f"--discovery-srv={domain}", "--insecure-discovery=false"],
            ):
                put = [tool("etcdctl"), *bed.tls_flags(), *way, "put", "found", "yes"]
                subprocess.run(bed.network.command(put, resolver="127.0.0.1"), check=True)
            context = ssl.create_default_context(cafile=bed.folder / "ca")
            context.verify_flags |= ssl.VERIFY_X509_STRICT
            context.load_cert_chain(bed.folder / "cert", bed.folder / "key")
            for host in (members, f"{bed.tasks[0].id}.{members}"):
                connection = socket.create_connection((bed.tasks[0].address, 2379))
                context.wrap_socket(connection, server_hostname=host).close()
        finally:
            dns.terminate()
