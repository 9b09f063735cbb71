"""Tests etcd's Go client, kube-apiserver and Patroni, which know only the secret and the DNS name."""

import signal
import subprocess
from datetime import UTC, datetime

import pytest
from cryptography import x509

from etcd_agent.runtime.etcd.api import pb
from tests.etcd.clients import events, go, kubernetes, patroni
from tests.etcd.clients.sidecar import sidecar
from tests.support.observing import enabled
from tests.support.tools import tool
from tests.support.waiting import freeze

pytestmark = pytest.mark.drill


@pytest.fixture
def bed(new_bed):
    """Returns a running cluster without the bed's background writers."""
    bed = new_bed()
    bed.need_vpc()
    return bed.start(writing=False)


def test_the_go_clients_checks_catch_each_broken_promise():
    subprocess.run([tool("go-client-tests")], check=True)


def test_a_deployment_fails_only_the_writes_in_flight_when_leadership_moves(bed):
    with go.GoClient(bed, "write") as client:
        client.writing()
        move = events.deploy(bed)
        client.writing()
        writes = client.since(0)
    failed = [entry for entry in writes if "error" in entry]
    assert not [entry for entry in failed if not move.caught(entry["sent"], entry["ended"])], move
    assert events.interruptions((entry["key"], "error" in entry) for entry in writes) <= 1, failed


def test_the_go_client_keeps_its_guarantees_through_every_event(bed):
    with go.GoClient(bed, "mix") as client:
        client.mixing()
        bed.deploy()
        client.mixing()
        events.crash_leader(bed)
        client.mixing()
        events.hang_member(bed, client.process.pid)
        client.mixing()
        loss = events.lose_all(bed)
        client.mixing()
        client.check(loss)


def test_kube_apiserver_hides_a_deployment_and_its_watch_misses_nothing(bed):
    with kubernetes.api_server(bed) as traffic:
        traffic.flowing()
        move = events.deploy(bed)
        traffic.flowing()
        failed = [write for write in traffic.writes if write.error]
        assert not [write for write in failed if not move.caught(write.sent, write.ended)], move
        assert events.interruptions((each.writer, bool(each.error)) for each in traffic.writes) <= 1, failed
        assert len(traffic.watches) == 1, "the deployment made the watcher list again"

        events.crash_leader(bed)
        traffic.flowing()
        events.hang_member(bed, traffic.pid)
        traffic.flowing()
        loss = events.lose_all(bed)
        traffic.flowing()

    written = {(write.revision, write.name) for write in traffic.writes if not write.error}
    for watch in traffic.watches:
        assert watch.events == sorted(set(watch.events))
        assert {each for each in written if watch.start < each[0] <= watch.position} <= set(watch.events)
    last = traffic.watches[-1]
    assert last.start >= loss.next, "the watcher was not told to list again"
    assert {
        name for revision, name in written if revision <= last.start and not loss.took(revision)
    } <= last.listed
    assert not {name for revision, name in written if loss.took(revision)} & last.listed


def test_patronis_primary_stays_primary_and_takes_writes_through_every_event(bed):
    with patroni.Node(bed, "first") as primary:
        bed.until(lambda: primary.answers("/primary"), "a primary")
        primary.query("create table beats ()")
        session = primary.keep_running("insert into beats default values")
        with patroni.Node(bed, "second") as replica:
            bed.until(lambda: replica.answers("/replica"), "a replica")

            def unharmed():
                primary.says_again("the leader with the lock")
                replica.says_again("following a leader (first)")
                assert not primary.count("Demoting")
                assert not replica.count("promoted")
                assert session.poll() is None, "a write failed"
                rows = int(primary.query("select count(*) from beats"))
                bed.until(lambda: int(replica.query("select count(*) from beats")) > rows, "a new row")

            unharmed()
            bed.deploy()
            unharmed()
            events.crash_leader(bed)
            unharmed()
            events.hang_member(bed, primary.process.pid)
            unharmed()
            events.lose_all(bed, lambda: primary.says_again("because failsafe mode is enabled"))
            unharmed()


def test_no_restore_hands_patronis_leader_key_or_an_election_to_a_past_holder(new_bed):
    bed = new_bed(members=1)
    bed.need_vpc()
    bed.start(writing=False)
    with patroni.Node(bed, "first") as stale, go.GoClient(bed, "campaign") as deposed:
        assert deposed.proclaims()
        bed.until(lambda: stale.answers("/primary"), "a primary")
        with patroni.Node(bed, "second") as primary, go.GoClient(bed, "campaign") as elected:
            bed.until(lambda: primary.answers("/replica"), "a replica")
            stale.says_again("the leader with the lock")
            bed.etcdctl("put", "/service/setting", "then")
            bed.shipped()
            then = datetime.now(UTC).isoformat()

            # Freeze the first candidate while its lease is revoked, so that it still believes that it leads.
            freeze(deposed.process)
            with bed.client() as client:
                client.leases.LeaseRevoke(pb.LeaseRevokeRequest(ID=int(deposed.since(0)[0]["value"])))
            assert elected.proclaims()
            stale.switch_over("second")
            stale.says_again("following a leader (second)")
            primary.query("alter role copier nologin")
            primary.query("select pg_terminate_backend(pid) from pg_stat_replication")
            primary.query("create table rows as select generate_series(1, 100000)")
            promotions = stale.count("promoted")

            for scope in (["--prefix", "/service/"], []):
                bed.etcdctl("put", "/service/setting", "now")
                # Accept any exit status. If Patroni writes its status key meanwhile, a restore of the prefix
                # skips that key and exits with 1.
                assert "To undo" in bed.command("restore", "--yes", "--time", then, *scope, status=None)
                restored = bed.etcdctl("get", "--print-value-only", "/service/setting").stdout
                assert restored == "then\n"
                assert elected.proclaims()
                primary.says_again("the leader with the lock")
                stale.says_again("following a leader (second)")

            deposed.process.send_signal(signal.SIGCONT)
            assert not deposed.proclaims()
            assert (stale.count("promoted"), primary.count("Demoting")) == (promotions, 0)
            assert int(primary.query("select count(*) from rows")) == 100_000
            assert stale.query("select to_regclass('rows')") == "\n"


def test_a_running_patroni_moves_over_to_authentication_and_outlives_its_certificate(new_bed):
    # A certificate is renewed with two thirds of its life left. A life of 75 seconds therefore gives the
    # sidecar, which polls every 30 seconds, time to fetch the new certificate.
    bed = new_bed(clients=["ops", "patroni"], environment={"AGENT_CLIENT_CERTIFICATE_SECONDS": "75"})
    bed.need_vpc()
    bed.start(writing=False)
    access, files = (
        {"ops": {"admin": True}, "patroni": {"write": ["/service/"], "http": True}},
        bed.folder / "files",
    )
    with sidecar(bed, "patroni", files), patroni.Node(bed, "first", files) as primary:
        bed.until(lambda: primary.answers("/primary"), "a primary")
        primary.query("create table beats ()")
        session = primary.keep_running("insert into beats default values")

        def unharmed():
            # Wait for two of Patroni's cycles, because the first may have begun before the event.
            for _ in range(2):
                primary.says_again("the leader with the lock")
            assert not primary.count("Demoting")
            assert session.poll() is None, "a write failed"

        bed.deploy(access=access, enforce_access=False)
        bed.until((files / "password").exists, "the sidecar to bring the password")
        expiry = x509.load_pem_x509_certificate((files / "client.pem").read_bytes()).not_valid_after_utc
        primary.reload()
        unharmed()
        bed.deploy(enforce_access=True)
        bed.until(lambda: enabled(bed), "authentication")
        unharmed()

        bed.until(lambda: datetime.now(UTC) > expiry, "its certificate to expire")
        bed.deploy()
        unharmed()
        events.lose_all(bed)
        unharmed()
