"""The leader keeps a current certificate in each client's secret, and lists it in the record first."""

import time
from collections.abc import Callable
from secrets import token_hex
from typing import Any

import boto3
from cryptography import x509
from pydantic import BaseModel

from etcd_agent.runtime.aws import FAIL_FAST
from etcd_agent.runtime.config import AgentConfig
from etcd_agent.runtime.errors import AgentError
from etcd_agent.runtime.log import log
from etcd_agent.runtime.tls import authority
from etcd_agent.runtime.vault.bucket import Vault
from etcd_agent.runtime.vault.record import Certificate, Record

# Secrets Manager charges by the call. This also bounds how long a secret that was emptied stays so.
REREAD_SECONDS = 300


class ClientSecret(BaseModel, hide_input_in_errors=True):
    endpoint: str
    ca: str
    cert: str
    key: str
    username: str | None = None
    password: str | None = None
    """Both are only for a client of etcd's JSON gateway, which refuses a certificate that has a name."""

    def certificate(self, client: str) -> Certificate:
        parsed = x509.load_pem_x509_certificate(self.cert.encode())
        expires_at = parsed.not_valid_after_utc.timestamp()
        return Certificate(client=client, serial=f"{parsed.serial_number:x}", expires_at=expires_at)


def read_secret(secrets: Any, arn: str) -> ClientSecret | None:
    try:
        secret = ClientSecret.model_validate_json(
            secrets.get_secret_value(SecretId=arn).get("SecretString", "")
        )
        authority.life_left(secret.cert.encode())
    except (secrets.exceptions.ResourceNotFoundException, ValueError):
        return None  # It is new and empty, or someone has overwritten it.
    return secret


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

    def life_left(self) -> float:
        return min((authority.life_left(each.cert.encode()) for each in self._known.values()), default=1)

    def passwords(self) -> dict[str, str]:
        return {name: secret.password for name, secret in self._known.items() if secret.password}

    def read_passwords(self, record: Record) -> dict[str, str]:
        """In place of a revoked one, a password that nobody knows."""
        passwords = {}
        for name in self._config.http_clients:
            if (secret := read_secret(self._secrets, self._config.clients[name])) and secret.password:
                revoked = secret.certificate(name).serial in record.revoked
                passwords[name] = token_hex() if revoked else secret.password
        return passwords

    def any_filled(self) -> bool:
        """Only a leader fills a secret, so a filled one shows that the cluster has run."""
        return any(read_secret(self._secrets, arn) for arn in self._config.clients.values())

    def forget(self) -> None:
        """Another leader may change them."""
        self._known, self._read_at = {}, {}

    def keep(self, name: str, record: Record) -> None:
        recent = time.time() - self._read_at.get(name, 0) < REREAD_SECONDS
        known = self._known.get(name)
        if recent and known and record.lists(known.certificate(name)) and self._current(name, known, record):
            return
        arn = self._config.clients[name]
        secret = read_secret(self._secrets, arn)
        if secret:
            self._known = self._known | {name: secret}
            certificate = secret.certificate(name)
            if not (certificate.expired or record.lists(certificate)):
                record = self._vault.update(lambda now: now.with_certificates([certificate]))
        if not (secret and self._current(name, secret, record)):
            secret = self._issue(name, secret, record)
            self._secrets.put_secret_value(
                SecretId=arn, SecretString=secret.model_dump_json(exclude_none=True)
            )
            log("client certificate issued", client=name)
        self._known = self._known | {name: secret}
        self._read_at[name] = time.time()

    def _current(self, name: str, secret: ClientSecret, record: Record) -> bool:
        return (
            authority.life_left(secret.cert.encode()) > authority.RENEW_AT_LIFE_LEFT
            and secret.certificate(name).serial not in record.revoked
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
        renewed = before.certificate(name) if before else None
        kept = before.password if before and renewed and renewed.serial not in record.revoked else None
        secret = ClientSecret(
            endpoint=self._config.endpoint,
            ca=authority.pem(issuer.certificate).decode(),
            cert=issuer.issue(name, key, self._config.client_certificate_seconds, named=not http).decode(),
            key=authority.key_pem(key).decode(),
            username=name if http else None,
            password=(kept or token_hex(24)) if http else None,
        )

        def listing(now: Record) -> Record:
            if now.crl_number != record.crl_number:
                raise AgentError("certificates were revoked meanwhile")
            return now.with_certificates([secret.certificate(name)])

        self._vault.update(listing)
        return secret
