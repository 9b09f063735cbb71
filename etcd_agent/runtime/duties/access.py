"""The leader keeps the clients' secrets and etcd's users, and revokes what a removed client holds.

A changed declaration takes effect only once every member has it. So old and new agents never undo each
other's work, and a deployment that is rolled back has changed nothing.
"""

import functools

from etcd_agent.runtime.attempts import attempt, standing_failures
from etcd_agent.runtime.etcd import users
from etcd_agent.runtime.log import log
from etcd_agent.runtime.member.health import Health
from etcd_agent.runtime.member.local import LocalMember
from etcd_agent.runtime.member.observer import Observer
from etcd_agent.runtime.tls.certificates import ROOT_NAME
from etcd_agent.runtime.tls.client_secrets import ClientSecrets
from etcd_agent.runtime.vault.bucket import Vault
from etcd_agent.runtime.vault.record import Record


class Access:
    """Each public method has a thread. The one of `keep_users` owns the state."""

    def __init__(
        self, local: LocalMember, vault: Vault, observer: Observer, health: Health, secrets: ClientSecrets
    ) -> None:
        self._local, self._vault, self._observer = local, vault, observer
        self._health, self._secrets, self._config = health, secrets, local.config
        self._kept: object = None
        self._users: dict[int, set[str]] = {}
        """As last seen, by generation."""

    def problems(self) -> tuple[str, ...]:
        """Why declared clients cannot do what they were given. Any thread may ask."""
        failures = standing_failures().items()
        return tuple(f"{task} fails: {error}" for task, error in failures if "the secret of" in task)

    def keep_secrets(self) -> None:
        if not (record := self._record_if_leading()):
            self._secrets.forget()
            return
        if removed := self._removed(record):
            record = self._vault.update(
                lambda now: now.with_revoked(still) if (still := self._removed(now)) else now
            )
            log("certificates revoked", clients=sorted(removed))
        for name in self._config.clients:
            attempt(f"keeping the secret of {name}", functools.partial(self._secrets.keep, name, record))

    def keep_users(self) -> None:
        if not (record := self._record_if_leading()):
            self._kept, self._users = None, {}
            return
        config, passwords = self._config, self._secrets.passwords()
        ready = record.agrees_on(config.declaration) and passwords.keys() >= {*config.http_clients}
        with self._local.connection() as etcd:
            version = etcd.auth_version()
            if (state := (record.generation, version, ready, passwords)) == self._kept:
                return
            gone = self._users.get(record.generation, set()) - users.names(etcd)
            if ready:
                users.declare(etcd, config, passwords)
                # Once it is on, a write fails if it was sent before a change. So that waits for a quiet pass.
                if etcd.auth_version() == version:
                    users.enable(etcd, config)
            users.keep_passwords(etcd, passwords)
            self._note_deleted(gone, users.names(etcd), record)
            self._kept = state

    def _record_if_leading(self) -> Record | None:
        record, disk = self._observer.last_record, self._local.disk
        current = record and disk and record.generation == disk.generation
        return record if self._health.leading and current else None

    def _removed(self, record: Record) -> set[str]:
        if not record.agrees_on(self._config.declaration):
            return set()
        holders = {each.client for each in record.certificates if not (each.revoked or each.expired)}
        return holders - self._config.clients.keys()

    def _note_deleted(self, gone: set[str], present: set[str], record: Record) -> None:
        """A client whose user was deleted by hand must stay out after a restore."""
        clients = self._config.clients.keys() - {ROOT_NAME}

        def deleted(now: Record) -> tuple[str, ...]:
            return tuple(sorted({*now.deleted_users, *gone} & clients - present))

        if gone & clients or deleted(record) != record.deleted_users:
            self._vault.update(lambda now: now.replace(deleted_users=deleted(now)))
        self._users = {record.generation: present}
