"""Drills Contiv's watches while members stop, with the real proxy, real etcd and etcd's v2 Go client."""

import contextlib
import signal
import uuid

import pytest

from tests.kubernetes.contiv.client import HISTORY, Client
from tests.kubernetes.contiv.go_client import WATCHES, GoClient
from tests.kubernetes.contiv.proxy_bed import proxy_bed
from tests.support.waiting import freeze, until

pytestmark = pytest.mark.drill

VOTERS = ["127.0.0.2", "127.0.0.3", "127.0.0.4"]
# The number of watches that the proxy itself keeps open, to follow all changes.
OWN = 1


@pytest.fixture(scope="module")
def bed(tmp_path_factory):
    with proxy_bed(tmp_path_factory.mktemp("watches"), VOTERS) as bed:
        yield bed


class Contiv(contextlib.ExitStack):
    """A stand-in for Contiv that opens one watch of each kind on a new key.

    The proxy first routes all these watches to `member`. It may move them to any voter later.
    """

    def __init__(self, bed, member):
        super().__init__()
        self.bed, self.key = bed, uuid.uuid4().hex
        self.watches = [f"{kind}:/{self.key}" for kind in WATCHES]
        self.write("earlier")
        bed.route()
        until(lambda: bed.watchers(*VOTERS) == 0, "the end of earlier watches")
        bed.route(member)
        self.client = self.enter_context(GoClient(bed.folder / self.key, bed.port, *self.watches))
        until(lambda: bed.watchers(member) == len(WATCHES) + OWN, "the watches")
        bed.route(*VOTERS)

    def write(self, value, member=None):
        """Writes the key straight to a member, by default the leader, bypassing the proxy."""
        assert self.bed.ask(member or self.bed.leader(), f"keys/{self.key}?value={value}", "PUT")

    def saw(self, *values):
        """Waits for the last of `values`, and asserts that every watch received exactly these values."""
        for watch in self.watches:
            assert self.client.events(watch, values[-1]) == list(values)


def restart(bed, *members, how):
    """Stops the members with the signal `how`, waits until the proxy notices, and starts them again."""
    for member in members:
        bed.members[member].send_signal(how)
    for member in members:
        bed.members[member].wait()
    bed.reaches(*set(VOTERS) - set(members) or [None])
    for member in members:
        bed.start_member(member, VOTERS)
    bed.reaches(*VOTERS)


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL], ids=["stop", "crash"])
def test_through_a_rolling_restart_every_watch_gets_every_event_once(bed, how):
    folder = f"busy-{how}"
    writer, busy = f"write:/{folder}", f"service:/{folder}"
    Client(bed.port).put(folder, dir="true")
    with (
        Contiv(bed, VOTERS[0]) as quiet,
        GoClient(bed.folder / "watcher", bed.port, busy) as watcher,
    ):
        until(lambda: bed.watchers(*VOTERS) == len(WATCHES) + OWN + 1, "the busy watch")
        Client(bed.port).churn(HISTORY)
        with GoClient(bed.folder / "writer", bed.port, writer) as writes:
            for member in VOTERS:
                writes.progress(writer)
                restart(bed, member, how=how)
            writes.progress(writer)
        quiet.write("after")
        quiet.saw("after")

        Client(bed.port).call("POST", f"keys/{folder}", value="last")
        stored = [node["value"] for node in Client(bed.port).get(folder, sorted="true")["node"]["nodes"]]
        assert watcher.events(busy, "last") == stored
    assert len(set(stored)) == len(stored), "a write was applied twice"
    assert set(writes.values(writer)) <= set(stored)
    print(f"{len(stored)} writes, and {len(writes.errors(writer))} failures")


def test_what_changes_while_a_member_hangs_arrives_from_another(bed):
    leader = bed.leader()
    hung = next(member for member in VOTERS if member != leader)
    with Contiv(bed, hung) as contiv:
        freeze(bed.members[hung])
        try:
            contiv.write("one", leader)
            contiv.write("two", leader)
            contiv.saw("one", "two")
        finally:
            bed.members[hung].send_signal(signal.SIGCONT)


def test_watches_outwait_a_stop_of_every_member(bed):
    with Contiv(bed, VOTERS[0]) as contiv:
        contiv.write("before")
        contiv.saw("before")
        restart(bed, *VOTERS, how=signal.SIGKILL)
        contiv.write("after")
        contiv.saw("before", "after")


def test_watches_that_missed_more_than_etcd_keeps_fail(bed):
    with Contiv(bed, VOTERS[0]) as contiv:
        bed.route()
        contiv.write("missed")
        with bed.direct(bed.leader()) as client:
            client.churn(HISTORY)
        bed.route(*VOTERS)
        contiv.client.gave_up()
        assert contiv.client.errors(contiv.watches[0])[0].startswith("401")


def test_a_restart_of_the_proxy_fails_every_watch(bed):
    with Contiv(bed, VOTERS[0]) as contiv:
        bed.proxy.terminate()
        assert bed.proxy.wait() == 0
        bed.start_proxy()
        bed.reaches(*VOTERS)
        contiv.client.gave_up()


def test_a_write_that_reached_a_member_is_never_sent_to_another(bed):
    leader = bed.leader()
    victim = next(member for member in VOTERS if member != leader)
    client = bed.client_of(victim)
    freeze(bed.members[victim])
    client.connection.request("PUT", "/v2/keys/in-flight?value=once")
    # Make another request through the proxy. HAProxy has one thread, so by the time it answers this request,
    # it has forwarded the write.
    bed.client_of(leader, timeout=1)
    restart(bed, victim, how=signal.SIGKILL)
    with pytest.raises(ConnectionError):
        client.connection.getresponse()
    assert Client(bed.port).get("in-flight")["message"] == "Key not found"


def test_a_connection_that_is_idle_while_its_member_restarts_goes_on(bed):
    client = bed.client_of(VOTERS[0])
    restart(bed, VOTERS[0], how=signal.SIGKILL)
    assert client.put("idle", value="served")["node"]["value"] == "served"
