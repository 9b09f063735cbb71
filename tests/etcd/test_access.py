"""Tests that the agents maintain etcd's users and roles from `etcd.access`, and turn authentication on."""

import contextlib
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
from cryptography import x509

from etcd_agent.runtime.etcd.api import pb
from etcd_agent.runtime.vault.status import load_status
from tests.etcd.bed.clients import Client
from tests.etcd.clients import gateway
from tests.support.observing import connections_cut, enabled, ever_had_problems, problems
from tests.support.waiting import freeze

ACCESS = {
    "ops": {"admin": True},
    "orders": {"write": ["/orders/", "/é $(x)/"], "read": ["/config/"]},
    "web": {"write": ["/web/"], "http": True},
}
CLIENTS = list(ACCESS)


def rights(bed, client, key):
    """Returns what the client may do with the key: "" (nothing), "r" (read) or "rw" (read and write)."""
    with Client(bed.stack.secret(client), bed.tasks[0].address) as etcd:
        return "r" * allowed(lambda: etcd.items(key)) + "w" * allowed(lambda: etcd.put(key, b""))


def allowed(call):
    try:
        call()
    except grpc.RpcError as error:
        assert error.code() == grpc.StatusCode.PERMISSION_DENIED, error
        return False
    return True


def users(bed):
    return set(bed.etcdctl("user", "list").stdout.split())


def reports(bed, task):
    return any(each.role == "leader" and each.name == task.id for each in load_status(bed.vault).members)


def halfway(bed, **changes):
    """Deploys to a one-member cluster, but pauses while the old and the new task both vote.

    Makes the new task the leader, and returns it.
    """
    (old,) = bed.tasks
    with bed.scheduler.lock:
        bed.scheduler.launching = False
        bed.begin_deployment(**changes)
        new = bed.scheduler.launch()
    bed.until(lambda: new.healthy, "the new member")
    bed.etcdctl("move-leader", f"{bed.status(new).header.member_id:x}", task=old)
    bed.until(lambda: reports(bed, new), "the new leader's report")
    return new


def restarts(bed):
    return len([line for line in bed.lines("decision") if line["action"] == "cut_connections"])


class ResumingWatch(contextlib.AbstractContextManager):
    """A watch that reopens whenever its connection ends, as in etcd's Go client, until etcd refuses it."""

    def __init__(self, bed, client, key, task):
        self._address, self._secret, self._key = task.address, bed.stack.secret(client), key
        self._stream, self._done = None, False
        self.values, self.refusal = [], None
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()
        bed.until(lambda: self._stream, "the watch")

    def __exit__(self, *_):
        self._done = True
        self._stream.cancel()

    def _run(self):
        request = pb.WatchRequest(create_request=pb.WatchCreateRequest(key=self._key))
        while not (self._done or self.refusal):
            with contextlib.suppress(grpc.RpcError), Client(self._secret, self._address) as etcd:
                stream = etcd.watch.Watch(iter([request]), wait_for_ready=True)
                for reply in stream:
                    self._stream = stream
                    self.values += [pb.Event.FromString(event).kv.value for event in reply.events]
                    if reply.canceled:
                        self.refusal = reply.cancel_reason
                        break


def token(bed, client="web"):
    return bed.until(lambda: (secret := bed.stack.secret(client)) and gateway.log_in(bed, secret), "a token")


def test_each_client_has_its_declared_rights_from_the_first_start(new_bed):
    bed = new_bed(members=1, clients=CLIENTS, access=ACCESS).start(writing=False)
    assert enabled(bed)
    assert bed.snapshots()[0].auth % 2, "authentication was off in the first data"
    session, web = token(bed), bed.stack.secret("web")
    keys = ["/orders/1", "/é $(x)/1", "/config/1", "/orders0", "/web/1"]
    assert [rights(bed, "orders", key.encode()) for key in keys] == ["rw", "rw", "r", "", ""]
    assert rights(bed, "ops", b"/web/1") == "rw"
    assert bed.etcdctl("user", "list", secret=bed.stack.secret("orders"), check=False).returncode

    subject = x509.load_pem_x509_certificate(web["cert"].encode()).subject
    assert not subject.get_attributes_for_oid(x509.NameOID.COMMON_NAME)
    assert [gateway.put(bed, web, session, key) for key in (b"/web/1", b"/orders/1")] == [200, 403]
    assert gateway.put(bed, web, None, b"/web/1") in (400, 403)
    assert bed.stack.secret("orders").keys() == {"endpoint", "ca", "cert", "key"}
    assert web["password"] not in str(bed.lines())
    assert not bed.record.crl_number
    assert not ever_had_problems(bed)


@pytest.mark.drill
def test_a_watch_ends_when_its_prefix_is_taken_away_even_if_the_leader_dies_meanwhile(new_bed):
    bed = new_bed(clients=CLIENTS, access=ACCESS).start(writing=False)
    leader, survivor = bed.leader(), bed.followers()[0]

    def role():
        return bed.etcdctl("role", "get", "declared:orders", task=survivor).stdout

    with contextlib.ExitStack() as stack:
        # Grant a prefix by hand while the leader's agent is frozen. The agent then revokes that prefix in the
        # same way as one that a deployment removes.
        freeze(leader.process)
        bed.etcdctl("role", "grant-permission", "declared:orders", "read", "/web/", "--prefix")
        watch = stack.enter_context(ResumingWatch(bed, "orders", b"/web/1", survivor))
        bed.gateway.faults["s3"] = "denying"
        leader.process.send_signal(signal.SIGCONT)
        bed.until(lambda: "/web/" not in role(), "the prefix to go")
        bed.etcdctl("put", "/web/1", "leaked")
        bed.until(lambda: watch.values, "the watch to outlive its right")
        bed.kill(leader, replace=False)
        bed.until(lambda: leader.state == "STOPPED", "the leader's end")
        assert not bed.record.crl_number
        bed.gateway.faults.clear()
        bed.scheduler.launching = True
        assert "permission denied" in bed.until(lambda: watch.refusal, "the watch to end")


@pytest.mark.drill
def test_what_is_changed_by_hand_is_put_back_and_other_users_are_left_alone(new_bed):
    bed = new_bed(members=1, clients=CLIENTS, access=ACCESS).start(writing=False)
    token(bed)
    (agent,) = (task.process for task in bed.tasks)
    freeze(agent)  # Freeze the agent, so that it sees all the changes together and restarts etcd only once.
    for change in (
        "role add wide",
        "role grant-permission wide readwrite / --prefix",
        "user add auditor --no-password",
        "user grant-role auditor wide",
        "user grant-role orders wide",
        "role grant-permission declared:orders readwrite /config/ --prefix",
        "role grant-permission declared:orders read /web/ --prefix",
        "role revoke-permission declared:orders /orders/ --prefix",
        "user passwd web --interactive=false",
        "auth disable",
    ):
        bed.etcdctl(*change.split(), input="guess\n")
    agent.send_signal(signal.SIGCONT)
    bed.until(lambda: bed.record.crl_number and connections_cut(bed.record), "the restart")
    assert enabled(bed)
    assert [rights(bed, "orders", key) for key in (b"/orders/1", b"/config/1", b"/web/1")] == ["rw", "r", ""]
    token(bed)
    assert "wide" in bed.etcdctl("user", "get", "auditor").stdout


@pytest.mark.drill
def test_access_comes_on_as_its_deployment_ends_and_ends_the_watches_that_it_forbids(new_bed):
    bed = new_bed(members=1, clients=CLIENTS).start()
    bed.until(lambda: bed.stack.secret("web"), "the secrets")
    bed.etcdctl("user", "add", "orders:made-by-hand")
    bed.until(lambda: load_status(bed.vault), "a report")
    with bed.scheduler.lock:
        bed.scheduler.launching = False
        bed.begin_deployment(access=ACCESS)
        refused = bed.scheduler.launch()
    bed.until(lambda: refused.state == "STOPPED", "the task to refuse")
    assert "shut out web" in refused.lines("giving up")[0]["cause"]
    bed.deploy(enforce_access=False)
    bed.until(lambda: "password" in bed.stack.secret("web"), "a password")

    new = halfway(bed, enforce_access=True)
    assert not enabled(bed)

    def write():
        """Writes until etcd restarts, which a single member cannot hide. No write may be denied before."""
        with (
            Client(bed.stack.secret("orders"), new.address) as orders,
            pytest.raises(grpc.RpcError) as failure,
        ):
            while True:
                orders.put(b"/orders/1", b"")
        assert failure.value.code() == grpc.StatusCode.UNAVAILABLE
        assert bed.record.crl_number

    with (
        ThreadPoolExecutor(1) as pool,
        ResumingWatch(bed, "orders", b"/web/1", new) as forbidden,
        ResumingWatch(bed, "orders", b"/config/1", new) as permitted,
    ):
        writer = pool.submit(write)
        bed.settle()
        assert "permission denied" in bed.until(lambda: forbidden.refusal, "the watch to end")
        writer.result()
        bed.until(lambda: bed.etcdctl("put", "/config/1", "new") and permitted.values, "the other watch")
    token(bed)
    assert restarts(bed) == 1
    assert not ever_had_problems(bed)
    assert rights(bed, "orders", b"/web/1") == ""
    assert not gateway.log_in(
        bed, bed.stack.secret("web") | {"username": "orders", "password": "made-by-hand"}
    )
    bed.verify()


@pytest.mark.drill
def test_the_declaration_holds_in_the_data_that_a_restore_or_a_recovery_begins_with(new_bed):
    bed = new_bed(members=1, clients=CLIENTS, access=ACCESS, enforce_access=False).start(writing=False)
    with bed.client() as client:
        open_to_all = client.put(b"/web/secret", b"", lease=client.grant(600)).revision
    bed.shipped()
    assert rights(bed, "orders", b"/web/other") == "rw"
    bed.deploy(enforce_access=True)
    bed.until(lambda: bed.record.crl_number and connections_cut(bed.record), "authentication")
    cut = bed.record.crl_number
    earlier, web = token(bed), bed.stack.secret("web")

    bed.restore(open_to_all)
    bed.until(lambda: len(bed.record.history) == 2, "the restore")
    bed.settle()
    events = [line["event"] for line in bed.tasks[0].lines()]
    events = events[len(events) - events[::-1].index("disk saved") :]
    begun = events.index("generation begun")
    changes = {"user added", "authentication turned on"}
    assert changes <= set(events[:begun])
    assert rights(bed, "orders", b"/web/secret") == ""
    assert gateway.put(bed, web, earlier, b"/web/1") == 401
    assert gateway.put(bed, web, gateway.log_in(bed, web), b"/web/1") == 200

    bed.lose_all()
    narrower = ACCESS | {"orders": {"read": ["/orders/"]}}
    bed.begin_deployment(access=narrower)
    bed.scheduler.launching = True
    bed.until(lambda: len(bed.record.history) == 3, "the recovery")
    with Client(bed.stack.secret("orders"), bed.tasks[0].address) as orders:
        grpc.channel_ready_future(orders.channel).result(60)
        assert not allowed(lambda: orders.put(b"/orders/1", b""))
    with bed.client() as client:
        assert client.ttl(client.items(b"/web/secret")[0].lease) == 600

    bed.etcdctl("user", "add", "auditor", "--no-password")
    bed.deploy(access={}, enforce_access=False)
    bed.until(lambda: users(bed) == {"auditor", "root"}, "the declared users to go")
    assert not enabled(bed)
    assert not bed.record.deleted_users
    assert bed.record.crl_number == cut, "a restore, a recovery or growing rights restarted etcd"
    assert not ever_had_problems(bed)


@pytest.mark.drill
def test_no_restore_lets_in_a_client_that_was_shut_out_by_hand_and_status_names_it(new_bed):
    bed = new_bed(members=1, clients=["root", "app", "other"]).start(writing=False)

    def revision():
        with bed.client() as client:
            written = client.put(b"key", b"").revision
            bed.shipped()
            return written

    open_to_all = revision()
    revision()
    for user in ("root", "app", "other"):
        bed.etcdctl("user", "add", user, "--no-password")
        bed.etcdctl("user", "grant-role", user, "root")
    revision()
    bed.etcdctl("auth", "enable")
    bed.until(lambda: bed.snapshots()[-1].auth % 2, "a snapshot with authentication on")
    with_app = revision()
    revision()
    before = bed.snapshots()[-1].auth
    with ResumingWatch(bed, "app", b"key", bed.tasks[0]) as watch:
        bed.etcdctl("user", "delete", "app")
        bed.until(lambda: watch.refusal, "the watch to end")
    bed.until(lambda: bed.snapshots()[-1].auth > before, "a snapshot without the user")

    for point in (with_app, open_to_all):
        assert "users or roles have changed" in bed.command("restore", "--revision", point, "--yes")
        bed.settle()
        assert users(bed) == {"root", "other"}
        assert (rights(bed, "app", b"key"), rights(bed, "other", b"key")) == ("", "rw")
    bed.until(lambda: problems(bed), "the problem")
    assert "client app is locked out" in bed.command("status", status=1)

    bed.etcdctl("user", "add", "app", "--no-password")
    bed.etcdctl("user", "grant-role", "app", "root")
    bed.until(lambda: not bed.record.deleted_users, "the user to be let back")
    bed.until(lambda: problems(bed) == (), "the problem to go")
