"""The leader keeps a current certificate in each client's secret, and lists it in the record first."""

import functools
import json
import time
from collections.abc import Callable, Mapping
from secrets import token_hex
from typing import NamedTuple

import boto3
from cryptography import x509

from etcd_agent.runtime.attempts import outcome
from etcd_agent.runtime.aws import FAIL_FAST
from etcd_agent.runtime.client_secret import ClientSecret, read_secret
from etcd_agent.runtime.config import AgentConfig
from etcd_agent.runtime.errors import AgentError
from etcd_agent.runtime.log import log
from etcd_agent.runtime.tls import authority
from etcd_agent.runtime.vault.bucket import Vault
from etcd_agent.runtime.vault.record import Certificate, Record

# Secrets Manager charges by the call. This also bounds how long a secret that was emptied stays so.
REREAD_SECONDS = 300


def certificate_of(secret: ClientSecret, client: str) -> Certificate:
    """Describes the secret's certificate as the record lists it."""
    parsed = x509.load_pem_x509_certificate(secret.cert.encode())
    expires_at = parsed.not_valid_after_utc.timestamp()
    return Certificate(client=client, serial=f"{parsed.serial_number:x}", expires_at=expires_at)


class Unpublished(NamedTuple):
    """A new secret that has yet to be stored, and the circumstances in which it was issued."""

    secret: ClientSecret
    replaces: ClientSecret | None
    crl_number: int


class ClientSecrets:
    def __init__(
        self,
        session: boto3.Session,
        vault: Vault,
        config: AgentConfig,
        issuer: Callable[[], authority.Authority],
    ) -> None:
        self._secrets = session.client("secretsmanager", config=FAIL_FAST)
        self._vault, self._config, self._issuer = vault, config, issuer
        # Written only by the thread that calls `keep` and `forget`, and replaced whole, so that any may read.
        self._known: dict[str, ClientSecret] = {}
        self._read_at: dict[str, float] = {}
        self._unpublished: dict[str, Unpublished] = {}
        # Stands in for a revoked password until the secret has a new one. Nobody learns it.
        self._unknown_password = token_hex()

    def life_left(self) -> float:
        return min((authority.life_left(each.cert.encode()) for each in self._known.values()), default=1)

    def passwords(self, record: Record) -> dict[str, str]:
        """The passwords that etcd's users must have, as far as the leader knows them."""
        replaced = {each.client for each in record.certificates if not each.revoked}
        return self._passwords(self._known, record, doubted=_ever_revoked(record) - replaced)

    def read_passwords(self, record: Record) -> dict[str, str]:
        """The same for data from a backup, which may hold any password that a client ever had."""
        found = {}
        for name in self._config.http_clients:
            secret = outcome(f"reading the password of {name}", functools.partial(self._read, name))
            if isinstance(secret, ClientSecret):
                found[name] = secret
        return self._passwords(found, record, doubted=_ever_revoked(record))

    def without_password(self) -> list[str]:
        """The `http` clients whose secrets date from before they were declared so."""
        secrets = {name: self._read(name) for name in self._config.http_clients}
        return [name for name, secret in secrets.items() if secret and not secret.password]

    def any_filled(self) -> bool:
        """Only a leader fills a secret, so a filled one shows that the cluster has run."""
        return any(read_secret(self._secrets, arn) for arn in self._config.clients.values())

    def forget(self) -> None:
        """Another leader may change them."""
        self._known, self._read_at = {}, {}

    def keep(self, name: str, record: Record) -> None:
        known = self._known.get(name)
        recent = time.time() - self._read_at.get(name, 0) < REREAD_SECONDS
        if (
            recent
            and known
            and record.lists(certificate_of(known, name))
            and self._current(name, known, record)
        ):
            return
        secret = self._read(name)
        self._remember(name, secret)
        if secret:
            certificate = certificate_of(secret, name)
            if not (certificate.expired or record.lists(certificate)):
                record = self._vault.update(lambda now: now.with_certificates([certificate]))
        if not (secret and self._current(name, secret, record)):
            self._remember(name, self._renew(name, secret, record))
        self._unpublished.pop(name, None)

    def flaw(self, name: str, record: Record) -> str | None:
        """What is wrong with a secret that `keep` has just failed on. Only that thread may ask."""
        secret, unread_for = self._known.get(name), time.time() - self._read_at.get(name, 0)
        if secret and certificate_of(secret, name).serial in record.revoked:
            return "holds a revoked certificate"
        if secret and authority.life_left(secret.cert.encode()) <= 0:
            return "holds an expired certificate"
        if unread_for < REREAD_SECONDS:
            return "is out of date" if secret else "is empty"
        # A deployment that removes a client takes the right to read its secret from the members first.
        being_removed = unread_for < 2 * REREAD_SECONDS or not record.agrees_on(self._config.declaration)
        return None if being_removed else "cannot be read"

    def _read(self, name: str) -> ClientSecret | None:
        return read_secret(self._secrets, self._config.clients[name])

    def _remember(self, name: str, secret: ClientSecret | None) -> None:
        others = {client: each for client, each in self._known.items() if client != name}
        self._known = others | {name: secret} if secret else others
        self._read_at[name] = time.time()

    def _passwords(
        self, secrets: Mapping[str, ClientSecret], record: Record, doubted: set[str]
    ) -> dict[str, str]:
        """A `doubted` client is locked out unless its secret is at hand and has not been revoked."""
        passwords = dict.fromkeys(doubted & {*self._config.http_clients}, self._unknown_password)
        for name, secret in secrets.items():
            if secret.password:
                revoked = certificate_of(secret, name).serial in record.revoked
                passwords[name] = self._unknown_password if revoked else secret.password
        return passwords

    def _renew(self, name: str, before: ClientSecret | None, record: Record) -> ClientSecret:
        """After a failure it tries the same certificate again, so that the record does not fill with them."""
        last = self._unpublished.get(name)
        unchanged = last is not None and (last.replaces, last.crl_number) == (before, record.crl_number)
        if last and unchanged and self._current(name, last.secret, record):
            secret = last.secret
        else:
            secret = self._issue(name, before, record)
            self._unpublished[name] = Unpublished(secret, before, record.crl_number)

        def listing(now: Record) -> Record:
            if now.crl_number != record.crl_number:
                raise AgentError("certificates were revoked meanwhile")
            return now.with_certificates([certificate_of(secret, name)])

        if not record.lists(certificate_of(secret, name)):
            self._vault.update(listing)
        self._secrets.put_secret_value(
            SecretId=self._config.clients[name],
            SecretString=json.dumps(secret.as_dict(), separators=(",", ":")),
        )
        log("client certificate issued", client=name)
        return secret

    def _current(self, name: str, secret: ClientSecret, record: Record) -> bool:
        return (
            authority.life_left(secret.cert.encode()) > authority.RENEW_AT_LIFE_LEFT
            and certificate_of(secret, name).serial not in record.revoked
            and bool(secret.password) == self._http(name, secret, record)
            and secret.endpoint == self._config.endpoint
            and secret.ca.encode() == authority.pem(self._issuer().certificate)
        )

    def _http(self, name: str, secret: ClientSecret | None, record: Record) -> bool:
        """A secret keeps its kind until the deployment has finished."""
        if secret and not record.agrees_on(self._config.declaration):
            return bool(secret.password)
        return name in self._config.http_clients

    def _issue(self, name: str, before: ClientSecret | None, record: Record) -> ClientSecret:
        issuer, key, http = self._issuer(), authority.new_key(), self._http(name, before, record)
        # Software reads a password only as it starts, so a renewal keeps it.
        renewed = certificate_of(before, name) if before else None
        kept = before.password if before and renewed and renewed.serial not in record.revoked else None
        return ClientSecret(
            endpoint=self._config.endpoint,
            ca=authority.pem(issuer.certificate).decode(),
            cert=issuer.issue(name, key, self._config.client_certificate_seconds, named=not http).decode(),
            key=authority.key_pem(key).decode(),
            username=name if http else None,
            password=(kept or token_hex(24)) if http else None,
        )


def _ever_revoked(record: Record) -> set[str]:
    return {each.client for each in record.certificates if each.revoked}
