"""The leader keeps a valid certificate in each client's secret in Secrets Manager.

A certificate is listed in the record before it is stored in a secret, so that it can always be revoked.
"""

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

# A valid secret is read again only after this long, because Secrets Manager charges for each call. A secret
# that somebody empties can therefore stay empty for this long.
REREAD_SECONDS = 300


def certificate_of(secret: ClientSecret, client: str) -> Certificate:
    """Returns the record's entry for the certificate in the secret."""
    parsed = x509.load_pem_x509_certificate(secret.cert.encode())
    expires_at = parsed.not_valid_after_utc.timestamp()
    return Certificate(client=client, serial=f"{parsed.serial_number:x}", expires_at=expires_at)


class Unpublished(NamedTuple):
    """A secret that is issued but not yet stored. The other fields show whether a retry may reuse it."""

    secret: ClientSecret
    replaces: ClientSecret | None
    crl_number: int


class ClientSecrets:
    """Reads, fills and renews the declared clients' secrets, and caches their contents."""

    def __init__(
        self,
        session: boto3.Session,
        vault: Vault,
        config: AgentConfig,
        issuer: Callable[[], authority.Authority],
    ) -> None:
        self._secrets = session.client("secretsmanager", config=FAIL_FAST)
        self._vault, self._config, self._issuer = vault, config, issuer
        # Only the thread that calls `keep` and `forget` writes these three fields. Any thread may read
        # `_known`, because that dictionary is replaced and never changed in place.
        self._known: dict[str, ClientSecret] = {}
        self._read_at: dict[str, float] = {}
        self._unpublished: dict[str, Unpublished] = {}
        # After a revocation, the client's etcd user gets this random password until the secret has a new one.
        # No client is ever told this password, so the user is locked out meanwhile.
        self._unknown_password = token_hex()

    def life_left(self) -> float:
        """Returns the smallest share of its lifetime that any client's cached certificate has left."""
        return min((authority.life_left(each.cert.encode()) for each in self._known.values()), default=1)

    def passwords(self, record: Record) -> dict[str, str]:
        """Returns the password that each `http` client's etcd user must have, going by the cached secrets."""
        unrevoked = {cert.client for cert in record.certificates if not cert.revoked}
        return self._passwords(self._known, record, doubted=_ever_revoked(record) - unrevoked)

    def read_passwords(self, record: Record) -> dict[str, str]:
        """Reads the secrets, and returns the passwords to set in data that was rebuilt from a backup.

        A backup may hold any password that a client ever had. A client that was ever revoked is therefore
        locked out if its secret cannot be read.
        """
        secrets = {}
        for name in self._config.http_clients:
            secret = outcome(f"reading the password of {name}", functools.partial(self._read, name))
            if isinstance(secret, ClientSecret):
                secrets[name] = secret
        return self._passwords(secrets, record, doubted=_ever_revoked(record))

    def without_password(self) -> list[str]:
        """Returns the `http` clients whose secrets lack a password, because they were filled for gRPC."""
        secrets = {name: self._read(name) for name in self._config.http_clients}
        return [name for name, secret in secrets.items() if secret and not secret.password]

    def any_filled(self) -> bool:
        """Returns whether any client's secret is filled, which proves that the cluster has had a leader."""
        return any(read_secret(self._secrets, arn) for arn in self._config.clients.values())

    def forget(self) -> None:
        """Drops the cached secrets, because another leader may change them while this member follows."""
        self._known, self._read_at = {}, {}

    def keep(self, name: str, record: Record) -> None:
        """Fills or renews the client's secret if needed, and makes sure the record lists its certificate."""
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
        """Returns what is wrong with a secret after `keep` has failed, or None if nothing needs reporting.

        Only the thread that calls `keep` may call this method.
        """
        secret, unread_for = self._known.get(name), time.time() - self._read_at.get(name, 0)
        if secret and certificate_of(secret, name).serial in record.revoked:
            return "holds a revoked certificate"
        if secret and authority.life_left(secret.cert.encode()) <= 0:
            return "holds an expired certificate"
        if unread_for < REREAD_SECONDS:
            return "is out of date" if secret else "is empty"
        # The secret could not be read. Allow time for a deployment that removes the client: it first takes
        # away the members' right to read the secret, and only then replaces the members.
        may_be_removed = unread_for < 2 * REREAD_SECONDS or not record.agrees_on(self._config.declaration)
        return None if may_be_removed else "cannot be read"

    def _read(self, name: str) -> ClientSecret | None:
        return read_secret(self._secrets, self._config.clients[name])

    def _remember(self, name: str, secret: ClientSecret | None) -> None:
        others = {client: each for client, each in self._known.items() if client != name}
        self._known = others | {name: secret} if secret else others
        self._read_at[name] = time.time()

    def _passwords(
        self, secrets: Mapping[str, ClientSecret], record: Record, doubted: set[str]
    ) -> dict[str, str]:
        """Returns passwords by client, with a password that nobody knows for each client to be locked out.

        A client is locked out if its secret is revoked, or if the client is `doubted` and `secrets` holds no
        password for it. A `doubted` client is one whose etcd user may still have a revoked password.
        """
        passwords = dict.fromkeys(doubted & {*self._config.http_clients}, self._unknown_password)
        for name, secret in secrets.items():
            if secret.password:
                revoked = certificate_of(secret, name).serial in record.revoked
                passwords[name] = self._unknown_password if revoked else secret.password
        return passwords

    def _renew(self, name: str, before: ClientSecret | None, record: Record) -> ClientSecret:
        """Issues a secret, lists its certificate in the record, and stores the secret in Secrets Manager.

        A retry after a failure reuses the certificate, so that the record does not fill with unused ones.
        """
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
        """Returns whether the secret is valid, matches the deployment and is not yet due for renewal."""
        return (
            authority.life_left(secret.cert.encode()) > authority.RENEW_AT_LIFE_LEFT
            and certificate_of(secret, name).serial not in record.revoked
            and bool(secret.password) == self._http(name, secret, record)
            and secret.endpoint == self._config.endpoint
            and secret.ca.encode() == authority.pem(self._issuer().certificate)
        )

    def _http(self, name: str, secret: ClientSecret | None, record: Record) -> bool:
        """Returns whether the client's secret should be of the `http` kind, which has a password.

        An existing secret keeps its kind until every member declares the same clients and rights.
        """
        if secret and not record.agrees_on(self._config.declaration):
            return bool(secret.password)
        return name in self._config.http_clients

    def _issue(self, name: str, before: ClientSecret | None, record: Record) -> ClientSecret:
        issuer = self._issuer()
        key = authority.new_key()
        http = self._http(name, before, record)
        # A renewal keeps the password unless it was revoked, because clients read a password only at start.
        kept = None
        if before and certificate_of(before, name).serial not in record.revoked:
            kept = before.password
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
