"""Tests of what the leader does and reports when it cannot update the clients' secrets or etcd's users."""

import contextlib
import json
import time
from types import SimpleNamespace

import grpc
import pytest
from botocore.exceptions import ClientError

from etcd_agent.runtime.client_secret import ClientSecret
from etcd_agent.runtime.config import DAY, AgentConfig
from etcd_agent.runtime.duties import access
from etcd_agent.runtime.tls import authority, client_secrets
from etcd_agent.runtime.tls.client_secrets import certificate_of
from etcd_agent.runtime.vault.record import Entry, Generation, Record
from tests.support.waiting import until

CONFIG = AgentConfig(
    cluster="test",
    bucket="",
    ca_key="",
    members=1,
    quota_bytes=0,
    clients={"web": "arn"},
    http_clients=("web",),
    access={"web": {"write": ["/web/"]}},
)
ENTRY = Entry(
    name="m1", ref="", zone="", version="", entered_at=0, declaration=CONFIG.declaration, crl_number=0
)


class Refusal(grpc.RpcError):
    def __init__(self, code, details):
        self.code, self.details = lambda: code, lambda: details


class Leader:
    """Runs the real duty and ClientSecrets, and fakes the vault, Secrets Manager and the clock for them."""

    exceptions = SimpleNamespace(ResourceNotFoundException=KeyError)

    def __init__(self, monkeypatch):
        first = Generation(number=1, began_at=0, start=1, reason="")
        self.last_record = Record(generation=1, members={"a": ENTRY}, history=(first,))
        self.answers, self.leading = {"a": None}, True
        self.stored, self.denied, self.etcd_error, self.ahead = "", set(), None, 0
        clock = SimpleNamespace(time=lambda: time.time() + self.ahead, monotonic=lambda: self.ahead)
        for module in (access, client_secrets):
            monkeypatch.setattr(module, "time", clock)
        self.issuer = authority.Authority.create(authority.new_key(), "test")
        session = SimpleNamespace(client=lambda *_, **__: self)
        self.secrets = client_secrets.ClientSecrets(session, self, CONFIG, self._sign)
        local = SimpleNamespace(config=CONFIG, disk=SimpleNamespace(generation=1), connection=self._connect)
        self.access = access.AccessKeeper(local, self, self, self, self.secrets)

    def after(self, seconds):
        """Runs the duty now and again `seconds` later, and returns the problems that it reports."""
        for step in (0, seconds):
            self.ahead += step
            self.access.keep_secrets()
            if self.etcd_error:
                with contextlib.suppress(Refusal):
                    self.access.keep_users()
        return self.access.problems()

    def update(self, change):
        self.last_record = change(self.last_record)
        return self.last_record

    def get_secret_value(self, **_):
        self._check("GetSecretValue")
        return {"SecretString": self.stored}

    def put_secret_value(self, **request):
        self._check("PutSecretValue")
        self.stored = request["SecretString"]

    @property
    def secret(self):
        return ClientSecret(**json.loads(self.stored))

    def _sign(self):
        self._check("Sign")
        return self.issuer

    def _connect(self):
        raise self.etcd_error

    def _check(self, operation):
        if operation in self.denied:
            raise ClientError({"Error": {"Code": "AccessDeniedException"}}, operation)


@pytest.fixture
def leader(monkeypatch):
    return Leader(monkeypatch)


def test_a_secret_that_cannot_be_written_is_a_problem_and_takes_one_certificate(leader):
    leader.denied = {"PutSecretValue"}
    assert not leader.after(9)
    (problem,) = leader.after(1)
    assert "the secret of client web is empty" in problem
    assert "PutSecretValue" in problem
    assert leader.after(60) == (problem,)

    leader.denied = set()
    assert not leader.after(0)
    assert leader.last_record.certificates == (certificate_of(leader.secret, "web"),)


def test_a_certificate_that_is_revoked_before_it_could_be_stored_is_never_stored(leader):
    leader.denied = {"PutSecretValue"}
    leader.after(0)
    leader.update(lambda record: record.with_revoked({"web"}))
    leader.denied = set()
    leader.access.keep_secrets()
    assert certificate_of(leader.secret, "web").serial not in leader.last_record.revoked


@pytest.mark.parametrize("denied", ["Sign", "PutSecretValue", "GetSecretValue"])
def test_a_revoked_password_is_given_to_no_user_while_it_cannot_be_replaced(leader, denied):
    leader.after(0)
    leaked, secrets = leader.secret.password, leader.secrets
    assert (
        secrets.passwords(leader.last_record) == secrets.read_passwords(leader.last_record) == {"web": leaked}
    )
    leader.denied = {denied}
    leader.update(lambda record: record.with_revoked({"web"}))
    assert "holds a revoked certificate" in leader.after(10)[0]
    assert secrets.passwords(leader.last_record)["web"] != leaked
    assert secrets.read_passwords(leader.last_record)["web"] != leaked
    secrets.forget()  # A new leader also starts with no secrets cached.
    leader.after(0)
    assert secrets.passwords(leader.last_record)["web"] != leaked

    leader.denied = set()
    assert not leader.after(0)
    assert secrets.passwords(leader.last_record)["web"] == leader.secret.password != leaked


def test_an_expired_certificate_that_cannot_be_renewed_is_a_problem(leader):
    leader.after(0)
    expired = leader.issuer.issue("web", authority.new_key(), 1).decode()
    leader.stored = json.dumps(leader.secret.as_dict() | {"cert": expired})
    leader.denied, leader.ahead = {"Sign"}, DAY
    until(lambda: authority.life_left(expired.encode()) <= 0, "it to expire")
    assert "holds an expired certificate" in leader.after(10)[0]


def test_an_unreadable_secret_is_no_problem_while_a_deployment_may_be_removing_it(leader):
    leader.after(0)
    leader.denied = {"GetSecretValue"}
    leader.ahead += client_secrets.REREAD_SECONDS
    assert not leader.after(60)
    leader.ahead += client_secrets.REREAD_SECONDS
    assert "cannot be read" in leader.after(10)[0]
    leader.update(lambda record: record.with_member("b", ENTRY.replace(declaration="next")))
    assert not leader.after(10)


@pytest.mark.parametrize(
    ("error", "words"),
    [
        (Refusal(grpc.StatusCode.PERMISSION_DENIED, "etcdserver: permission denied"), "own user, root"),
        (Refusal(grpc.StatusCode.FAILED_PRECONDITION, "etcdserver: user name not found"), "own user, root"),
        (Refusal(grpc.StatusCode.DATA_LOSS, "etcdserver: corrupt cluster"), "not in force for web"),
    ],
)
def test_users_that_cannot_be_kept_are_a_problem_of_the_leader_alone(leader, error, words):
    leader.etcd_error = error
    assert not leader.after(9)
    assert words in leader.after(1)[0]
    leader.leading = False
    assert not leader.after(0)


def test_a_member_that_never_cuts_its_connections_is_a_problem(leader):
    leader.update(lambda record: record.with_revoked(set()))
    assert not leader.after(60)
    assert "m1" in leader.after(60)[0]
    leader.update(lambda record: record.with_changed("a", crl_number=record.crl_number))
    assert not leader.after(0)
