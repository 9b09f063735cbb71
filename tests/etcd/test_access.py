"""Declared access: the agents keep etcd's users and roles, and turn authentication on."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
from cryptography import x509

from etcd_agent.runtime.vault.status import load_status
from tests.etcd.bed.clients import Client
from tests.etcd.clients import gateway

ACCESS = {
    "ops": {"admin": True},
    "orders": {"write": ["/orders/", "/é $(x)/"], "read": ["/config/"]},
    "web": {"write": ["/web/"], "http": True},
}
CLIENTS = list(ACCESS)


def rights(bed, client, key):
    """What the client may do with the key: "", "r" or "rw"."""
    with Client(bed.stack.secret(client), bed.tasks[0].address) as etcd:
        return "r" * allowed(lambda: etcd.items(key)) + "w" * allowed(lambda: etcd.put(key, b""))


def allowed(call):
    try:
        call()
    except grpc.RpcError as error:
        assert error.code() == grpc.StatusCode.PERMISSION_DENIED, error
        return False
    return True


def enabled(bed):
    return json.loads(bed.etcdctl("auth", "status", "-w", "json").stdout).get("enabled", False)


def users(bed):
    return set(bed.etcdctl("user", "list").stdout.split())


def reports(bed, task):
    return any(each.role == "leader" and each.name == task.id for each in load_status(bed.vault).members)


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


@pytest.mark.drill
def test_what_is_changed_by_hand_is_put_back_and_other_users_are_left_alone(new_bed):
    bed = new_bed(members=1, clients=CLIENTS, access=ACCESS).start(writing=False)
    token(bed)
    for change in (
        "role add wide",
        "role grant-permission wide readwrite / --prefix",
        "user add auditor --no-password",
        "user grant-role auditor wide",
        "user grant-role orders wide",
        "role grant-permission declared:orders readwrite /config/ --prefix",
        "role grant-permission declared:orders read /web/ --prefix",
        "role revoke-permission declared:orders /orders/ --prefix",
    ):
        bed.etcdctl(*change.split())
    keys = (b"/orders/1", b"/config/1", b"/web/1")
    bed.until(lambda: "wide" not in bed.etcdctl("user", "get", "orders").stdout, "the role to go")
    bed.until(lambda: "/web/" not in bed.etcdctl("role", "get", "declared:orders").stdout, "the right to go")
    bed.until(
        lambda: "/orders/" in bed.etcdctl("role", "get", "declared:orders").stdout, "the right's return"
    )
    assert [rights(bed, "orders", key) for key in keys] == ["rw", "r", ""]

    bed.etcdctl("user", "passwd", "web", "--interactive=false", input="guess\n")
    token(bed)
    bed.etcdctl("auth", "disable")
    bed.until(lambda: enabled(bed), "authentication")
    assert "wide" in bed.etcdctl("user", "get", "auditor").stdout


@pytest.mark.drill
def test_access_comes_on_as_its_deployment_ends_and_fails_no_request(new_bed):
    bed = new_bed(members=1, clients=CLIENTS).start()
    bed.until(lambda: bed.stack.secret("web"), "the secrets")
    bed.etcdctl("user", "add", "orders:made-by-hand")
    (old,) = bed.tasks
    with bed.scheduler.lock:  # Holds the deployment halfway.
        bed.scheduler.launching = False
        bed.begin_deployment(access=ACCESS)
        new = bed.scheduler.launch()
    bed.until(lambda: new.healthy, "the new member")
    bed.etcdctl("move-leader", f"{bed.status(new).header.member_id:x}", task=old)
    bed.until(lambda: reports(bed, new), "the new leader's report")
    assert not enabled(bed)
    assert "password" not in bed.stack.secret("web")

    done = threading.Event()
    with Client(bed.stack.secret("orders"), new.address) as orders, ThreadPoolExecutor(1) as pool:

        def write():
            while not done.is_set():
                orders.put(b"/orders/1", b"")

        writer = pool.submit(write)
        try:
            bed.settle()
            bed.until(lambda: enabled(bed), "authentication")
            bed.until(lambda: "password" in bed.stack.secret("web"), "a password")
            token(bed)
        finally:
            done.set()
        writer.result()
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
    bed.until(lambda: enabled(bed), "authentication")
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
    bed.deploy(access={})
    bed.until(lambda: users(bed) == {"auditor", "root"}, "the declared users to go")
    assert not enabled(bed)
    assert not bed.record.deleted_users


@pytest.mark.drill
def test_a_client_whose_user_was_deleted_by_hand_stays_out_after_a_restore(new_bed):
    bed = new_bed(members=1, clients=["root", "app", "other"]).start(writing=False)
    for user in ("root", "app", "other"):
        bed.etcdctl("user", "add", user, "--no-password")
        bed.etcdctl("user", "grant-role", user, "root")
    bed.etcdctl("auth", "enable")
    bed.until(lambda: bed.snapshots()[-1].auth % 2, "a snapshot with authentication on")
    with bed.client() as client:
        revision = client.put(b"key", b"").revision
        bed.shipped()
        client.put(b"later", b"")
    before = bed.snapshots()[-1].auth
    bed.etcdctl("user", "delete", "app")
    bed.until(lambda: bed.snapshots()[-1].auth > before, "a snapshot without the user")

    assert "users or roles have changed" in bed.command("restore", "--revision", revision, "--yes")
    bed.settle()
    assert users(bed) == {"root", "other"}
    assert (rights(bed, "app", b"key"), rights(bed, "other", b"key")) == ("", "rw")

    bed.etcdctl("user", "add", "app", "--no-password")
    bed.until(lambda: not bed.record.deleted_users, "the user to be let back")
