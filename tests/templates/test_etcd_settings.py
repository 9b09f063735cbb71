"""Tests the validation of the `etcd` settings for access, networks, images and tuning."""

import pytest

from platform_app.settings.loading import load
from tests.support.settings import problems

ADMIN = {"admin": True}


def one(rights, name="a"):
    return {"clients": [name], "access": {name: rights}}


@pytest.mark.parametrize(
    ("etcd", "problem"),
    [
        ({"access": {"a": ADMIN}}, "access: a must be in `clients` too, now [default]"),
        (one(ADMIN) | {"clients": ["a", "b"]}, "access: leaves out b: give every client its rights"),
        (one({}), "access.a: give either `admin: true`, or prefixes"),
        (one({"http": True}), "access.a: give either"),
        (one(ADMIN | {"read": ["/a"]}), "access.a: give either"),
        (one({"read": [""]}), "access.a.read[0]: must be a key prefix of 1 to 256"),
        (one({"read": ["/a/*"]}), "access.a.read[0]: must be a prefix with no * at its end"),
        (one({"read": ["/{{resolve:ssm:a}}"]}), "access.a.read[0]: must be plain text"),
        (one({"write": ["/a", "/a"]}), "access.a.write: lists /a more than once"),
        (one({"read": ["/a"], "wirte": ["/a"]}), "access.a.wirte: no such setting. Did you mean write?"),
        (one({"read": ["/a"]}, "root"), "access: root is etcd's administrator"),
        (one(ADMIN | {"http": True}, "root"), "access: root is etcd's administrator"),
        (one({"read": [f"{number:0256}" for number in range(100)]}), "access: is larger than 24 KiB"),
        ({"allowed_cidrs": ["0.0.0.0/0"]}, "allowed_cidrs: "),
        ({"metrics_cidrs": ["0.0.0.0/0"]}, "metrics_cidrs: "),
        ({"dns_servers": ["0.0.0.0/0"]}, "dns_servers: 0.0.0.0/0 is everyone"),
        ({"dns_servers": ["dns.example.com"]}, "dns_servers[0]: must be an IPv4 range"),
        ({"allowed_cidrs": ["10.0.0.1/16"]}, "allowed_cidrs[0]: must be an IPv4 range that starts at"),
        ({"allowed_cidrs": [f"10.{number}.0.0/16" for number in range(21)]}, "allowed_cidrs: "),
        ({"allowed_accounts": ["444455556666"]}, "allowed_accounts: PrivateLink needs the load balancer"),
        ({"load_balancer": True, "allowed_accounts": ["4444"]}, "allowed_accounts[0]: must be the account's"),
        ({"max_request_kib": 10241}, "max_request_kib: "),
        (
            {"max_request_kib": 10240},
            "max_request_kib: etcd keeps its latest writes in memory, and has no room for writes this large: "
            "lower it, or raise `memory_mib` to at least 3072",
        ),
        ({"image_mirror": "https://example.com"}, "image_mirror: must be a registry's host"),
        ({"image_mirror": "example.com/"}, "image_mirror: must be a registry's host"),
        ({"image_mirror": "example.com/python:3"}, "image_mirror: must be a registry's host"),
        ({"image_mirror": "mirror/images"}, "image_mirror: must be a registry's host"),
        ({"image_revision": ["a"]}, "image_revision: must be text"),
        ({"max_txn_ops": 127}, "max_txn_ops: "),
        ({"history_minutes": 0}, "history_minutes: "),
        ({"heartbeat_ms": 251}, "heartbeat_ms: "),
        ({"heartbeat_ms": 201}, "election_timeout_ms: must be at least 1005, which is five times"),
    ],
)
def test_a_mistake_is_reported_once_by_key(etcd, problem):
    (found,) = problems({"etcd": etcd})
    assert found.startswith(f"etcd.{problem}")


def test_several_clients_need_access_or_a_decision_against_it():
    (found,) = problems({"etcd.clients": "a,b"})
    assert "give each its keys in `access`, or set `enforce_access: false`" in found
    assert load({"etcd.clients": "a,b", "etcd.enforce_access": "false"}).etcd.clients == ("a", "b")


@pytest.mark.parametrize(
    ("open_to", "first"), [("3.5.35", "3.5.36"), ("3.6.13", "3.6.14"), ("3.7.0", "3.7.1")]
)
def test_access_is_refused_on_a_release_with_a_known_way_around_it(open_to, first):
    (found,) = problems({"etcd": one(ADMIN) | {"version": open_to}})
    assert found.endswith(f"set `version` to {first} or later")
    load({"etcd": one(ADMIN) | {"version": first}})
    load({"etcd": one(ADMIN) | {"version": open_to, "enforce_access": False}})
    load({"etcd.version": open_to})


def beside_the_archive(rights):
    """Returns settings in which client `a` has `rights`, and client `b` writes to similar prefixes."""
    access = {"a": rights, "b": {"write": ["/orders-archive/", "/orders/eu/", "jobs:eu:"]}}
    return {"etcd": {"clients": list(access), "access": access}}


@pytest.mark.parametrize(
    "rights",
    [{"read": ["/orders"]}, {"write": ["/ord"]}, {"write": ["/orders"], "read": ["/orders-archive/"]}],
)
def test_a_prefix_that_ends_inside_another_clients_name_is_refused(rights):
    (found,) = problems(beside_the_archive(rights))
    assert "also covers b's /orders-archive/: end it with a separator" in found


@pytest.mark.parametrize(
    "prefixes",
    [["/"], ["/orders/"], ["/orders-"], ["/orders-archive"], ["jobs"], ["/orders", "/orders-archive/"]],
)
def test_keys_can_be_shared_on_purpose(prefixes):
    assert load(beside_the_archive({"read": prefixes})).etcd.access["a"].read == tuple(prefixes)


def test_the_settings_can_be_given_on_the_command_line():
    etcd = load(
        {
            "etcd.access.default.write": "/a/,/b/",
            "etcd.allowed_cidrs": "10.8.0.0/16, 10.9.0.0/16",
            "etcd.load_balancer": "true",
            "etcd.allowed_accounts": "012345678901",
            "etcd.heartbeat_ms": "200",
        }
    ).etcd
    assert etcd.access["default"].write == ("/a/", "/b/")
    assert list(map(str, etcd.allowed_cidrs)) == ["10.8.0.0/16", "10.9.0.0/16"]
    assert (etcd.allowed_accounts, etcd.heartbeat_ms) == (("012345678901",), 200)


@pytest.mark.parametrize(
    "mirror", ["example.com", "registry:5000", "localhost/a", "1.dkr.ecr.eu-west-1.amazonaws.com/a_b/c-d.e"]
)
def test_a_mirror_is_a_host_with_an_optional_port_and_path(mirror):
    assert load({"etcd.image_mirror": mirror}).etcd.image_mirror == mirror


@pytest.mark.parametrize(
    "written", ["7", "007", "1.10", "2027-01-31", "2027-01-31 09:15:00", "yes", "CVE $(id) é"]
)
def test_a_revision_is_text_as_it_is_written(written, tmp_path):
    (file := tmp_path / "settings.yaml").write_text(f"etcd:\n  image_revision: {written}\n", encoding="utf-8")
    assert load({"settings": file}).etcd.image_revision == written
    assert load({"etcd.image_revision": written}).etcd.image_revision == written


@pytest.mark.parametrize("number", [7, 1.5])
def test_a_revision_can_be_a_number_in_cdk_json(number):
    assert load({"etcd": {"image_revision": number}}).etcd.image_revision == str(number)
