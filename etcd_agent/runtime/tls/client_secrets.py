"""The leader keeps a current certificate in each client's secret."""

import time
from collections.abc import Callable
from typing import Any

import boto3
from pydantic import BaseModel

from etcd_agent.runtime.aws import FAIL_FAST
from etcd_agent.runtime.config import AgentConfig
from etcd_agent.runtime.log import log
from etcd_agent.runtime.tls import authority

# Secrets Manager charges by the call. This also bounds how long a secret that was emptied stays so.
REREAD_SECONDS = 300


class ClientSecret(BaseModel, hide_input_in_errors=True):
    endpoint: str
    ca: str
    cert: str
    key: str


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
        self, session: boto3.Session, config: AgentConfig, issuer: Callable[[], authority.Authority]
    ) -> None:
        self._secrets = session.client("secretsmanager", config=FAIL_FAST)
        self._config, self._issuer = config, issuer
        # Written only by the thread that calls `keep`, and replaced whole, so that any may read it.
        self._certificates: dict[str, bytes] = {}
        self._read_at: dict[str, float] = {}

    def life_left(self) -> float:
        return min(map(authority.life_left, self._certificates.values()), default=1)

    def keep(self, name: str) -> None:
        known = time.time() - self._read_at.get(name, 0) < REREAD_SECONDS
        if known and authority.life_left(self._certificates[name]) > authority.RENEW_AT_LIFE_LEFT:
            return
        arn = self._config.clients[name]
        secret = read_secret(self._secrets, arn)
        if secret:
            self._certificates = self._certificates | {name: secret.cert.encode()}
        if not secret or not self._current(secret):
            secret = self._issue(name)
            self._secrets.put_secret_value(SecretId=arn, SecretString=secret.model_dump_json())
            log("client certificate issued", client=name)
        self._certificates = self._certificates | {name: secret.cert.encode()}
        self._read_at[name] = time.time()

    def _current(self, secret: ClientSecret) -> bool:
        return (
            authority.life_left(secret.cert.encode()) > authority.RENEW_AT_LIFE_LEFT
            and secret.endpoint == self._config.endpoint
            and secret.ca.encode() == authority.pem(self._issuer().certificate)
        )

    def _issue(self, name: str) -> ClientSecret:
        issuer, key = self._issuer(), authority.new_key()
        return ClientSecret(
            endpoint=self._config.endpoint,
            ca=authority.pem(issuer.certificate).decode(),
            cert=issuer.issue(name, key, self._config.client_certificate_seconds).decode(),
            key=authority.key_pem(key).decode(),
        )
