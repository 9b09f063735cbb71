"""Tests the proxy with real HAProxy and real etcd.

The tests share one cluster, so each must leave its three voters running.
"""

import contextlib
import json
import signal
import socket

import pytest

from tests.kubernetes.contiv.client import Client
from tests.kubernetes.contiv.proxy_bed import Authority, proxy_bed
from tests.support.waiting import freeze, listening, until

VOTERS = ["127.0.0.2", "127.0.0.3", "127.0.0.4"]


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    with proxy_bed(tmp_path_factory.mktemp("proxy"), VOTERS) as bed:
        yield bed


@pytest.fixture
def bed(shared):
    shared.announce(VOTERS)
    shared.reaches(*VOTERS)
    return shared


def delivers(bed, watch, key):
    """Writes to `key`, and returns whether the watch receives that write."""
    until(lambda: "node" in (Client(bed.port).put(key, value="now") or {}), "a write")
    return json.load(watch)["node"]["value"] == "now"


def test_it_listens_on_one_loopback_address_only(bed):
    assert listening("127.0.0.1", bed.port)
    assert not listening("127.0.0.99", bed.port)


def test_a_watch_outlives_member_changes_and_a_renewal(bed):
    watch = bed.client_of(VOTERS[0]).watch("quiet")
    bed.announce(VOTERS[:1])
    bed.reaches(VOTERS[0])
    renewals = bed.proxy_log().count("credentials changed")
    bed.publish(bed.authority.issue("proxy"))
    until(lambda: bed.proxy_log().count("credentials changed") > renewals, bed.proxy_log)
    bed.announce(VOTERS)
    bed.reaches(*VOTERS)
    assert delivers(bed, watch, "quiet")


@pytest.mark.parametrize("part", ["certificate", "authority"])
def test_new_connections_use_what_the_secret_holds_now(bed, part):
    ours, foreign = bed.authority.issue("proxy"), Authority().issue("proxy")
    bed.publish(foreign | {"ca": ours["ca"]} if part == "certificate" else ours | {"ca": foreign["ca"]})
    bed.reaches(None)
    bed.publish(ours)
    bed.reaches(*VOTERS)


def test_a_server_with_a_clients_certificate_gets_no_traffic(bed):
    impostor = "127.0.0.9"
    bed.start_member(impostor, [impostor], name="proxy")
    until(lambda: bed.state(impostor), "the impostor")
    bed.announce([VOTERS[0], impostor])
    bed.reaches(VOTERS[0])
    until(lambda: "certificate different from the configured one" in bed.proxy_log(), bed.proxy_log)
    assert bed.reached() == {VOTERS[0]}
    bed.members.pop(impostor).kill()


def test_an_election_ends_no_watch_on_the_other_members_but_frees_the_frozen_ones_clients(bed):
    leader = bed.leader()
    others = [address for address in VOTERS if address != leader]
    watches = {f"elected-{address}": bed.client_of(address).watch(f"elected-{address}") for address in others}
    stranded = bed.client_of(leader, timeout=None)
    freeze(bed.members[leader])
    try:
        assert stranded.member() is None
        bed.reaches(*others)
        assert all(delivers(bed, watch, key) for key, watch in watches.items())
    finally:
        bed.members[leader].send_signal(signal.SIGCONT)


def test_a_restarted_proxy_serves_without_its_sources(bed):
    bed.proxy.terminate()
    assert bed.proxy.wait() == 0
    assert bed.reached() == {None}
    (bed.folder / "members.json").unlink()
    bed.secrets.delete_secret(SecretId=bed.secret)
    bed.start_proxy()
    bed.reaches(*VOTERS)
    bed.secrets.restore_secret(SecretId=bed.secret)
    assert "PRIVATE KEY" not in bed.proxy_log()


def test_a_learner_gets_no_traffic_until_it_is_promoted(bed):
    learner = "127.0.0.5"
    url = f"https://{learner}:{bed.peer_port}"
    until(
        lambda: bed.etcdctl("member", "add", learner, "--learner", f"--peer-urls={url}"), "a learner's seat"
    )
    bed.start_member(learner, [*VOTERS, learner], state="existing")
    until(lambda: bed.state(learner), "the learner")
    bed.announce([VOTERS[0], learner])
    seen = set()
    until(lambda: seen.update(round := bed.reached()) or round == {VOTERS[0]}, bed.proxy_log)
    assert learner not in seen | bed.reached()

    members = Client(bed.port).call("GET", "members")["members"]
    (identifier,) = (member["id"] for member in members if member["name"] == learner)
    until(lambda: bed.etcdctl("member", "promote", identifier), "the promotion")
    bed.reaches(VOTERS[0], learner)


def test_a_new_member_gets_no_slot_in_which_another_may_still_be_checked(bed):
    def slots(state):
        """Returns the names of HAProxy's server slots that are in this state, by member address."""
        with socket.socket(socket.AF_UNIX) as connection, contextlib.chdir(bed.folder / "proxy"):
            connection.connect("haproxy.sock")
            connection.sendall(b"show servers state members\n")
            with connection.makefile() as reply:
                return {row[4]: row[3] for row in map(str.split, reply) if row[5:6] == [state]}

    up, down = "2", "0"
    before, new = slots(up), "127.0.0.9"
    assert before.keys() == set(VOTERS)
    bed.announce([new])
    assert until(lambda: slots(down).get(new), bed.proxy_log) not in before.values()


def test_v3_authentication_does_not_cut_off_v2_clients(bed):
    assert bed.etcdctl("user", "add", "root:root")
    assert bed.etcdctl("auth", "enable")
    # Remove the members and add them again, so that each must pass a new health check with authentication on.
    bed.announce([])
    bed.reaches(None)
    bed.announce(VOTERS)
    bed.reaches(*VOTERS)
    assert Client(bed.port).put("authenticated", value="yes")["node"]["value"] == "yes"
