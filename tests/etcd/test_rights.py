"""Tests which changes of `etcd.access` must end open watches, and how locked-out clients are detected."""

import pytest

from etcd_agent.runtime.config import AgentConfig
from etcd_agent.runtime.etcd import rights, users
from etcd_agent.runtime.etcd.client import Etcd
from etcd_agent.runtime.names import CLIENT_PORT
from tests.etcd.bed.bare import Bare

ADMIN = {"admin": True}


def declaring(clients=(), **access):
    clients = dict.fromkeys([*clients, *access], "")
    return AgentConfig(
        cluster="", bucket="", ca_key="", members=1, quota_bytes=0, clients=clients, access=access
    )


@pytest.fixture
def bare(tmp_path):
    with Bare(tmp_path) as bare:
        yield bare.start_all()


@pytest.fixture
def etcd(bare):
    (address,) = bare.addresses
    with Etcd(bare.files[address], address, CLIENT_PORT) as etcd:
        yield etcd


def test_rights_shrink_only_when_a_client_loses_a_key_that_it_could_read(bare, etcd):
    app = {"write": ["/app/own/"], "read": ["/config/"]}
    declared = declaring(ops=ADMIN, app=app)
    assert rights.would_shrink(etcd, declared)
    assert not rights.would_shrink(etcd, declaring(ops=ADMIN, app=ADMIN))
    users.declare(etcd, declared, {})
    users.enable(etcd, declared)

    for access, shrinks in [
        ({}, False),
        ({"ops": ADMIN, "app": app}, False),
        ({"ops": ADMIN, "app": app, "new": app}, False),
        ({"ops": ADMIN, "app": ADMIN}, False),
        ({"ops": ADMIN, "app": {"write": ["/app/", "/config"]}}, False),
        ({"ops": ADMIN, "app": {"read": ["/app/own/", "/config/"]}}, False),
        ({"ops": ADMIN, "app": {"write": ["/app/own/"]}}, True),
        ({"ops": ADMIN, "app": app | {"read": ["/config/a"]}}, True),
        ({"ops": app, "app": app}, True),
        ({"ops": ADMIN}, True),
        ({"app": app}, True),
    ]:
        assert rights.would_shrink(etcd, declaring(**access)) == shrinks, access

    bare.etcdctl("role", "add", "extra")
    bare.etcdctl("user", "grant-role", "app", "extra")
    for keys, shrinks in [
        (["/config/a"], False),
        (["/config/a", "/d"], True),
        (["/config/", "--from-key"], True),
    ]:
        bare.etcdctl("role", "grant-permission", "extra", "read", *keys)
        assert rights.would_shrink(etcd, declared) == shrinks, keys
        bare.etcdctl("role", "revoke-permission", "extra", *keys)


def test_each_client_that_users_made_by_hand_lock_out_is_named_with_the_cause(bare, etcd):
    config = declaring(["root", "fine", "absent", "idle", "stale", "keyless"])
    passwords = {"fine": "right", "stale": "right", "keyless": "right"}
    for step in (
        "role add empty",
        "role add reader",
        "role grant-permission reader read /a",
        *(f"user add {name} --no-password" for name in ("root", "idle", "keyless")),
        *(f"user add {login}" for login in ("fine:right", "stale:wrong")),
        *(f"user grant-role {name} reader" for name in passwords),
        "user grant-role idle empty",
        "user grant-role root root",
    ):
        bare.etcdctl(*step.split())
    assert not list(rights.lockouts(etcd, config, passwords))

    bare.etcdctl("auth", "enable")
    found = {problem.split()[1]: problem for problem in rights.lockouts(etcd, config, passwords)}
    assert found.keys() == {"absent", "idle", "stale", "keyless"}
    assert "no user" in found["absent"]
    assert "no role" in found["idle"]
    assert "lacks the password" in found["stale"]
