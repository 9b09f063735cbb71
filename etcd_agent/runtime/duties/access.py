"""The leader keeps the clients' secrets and etcd's users, and revokes what a removed client holds.

A changed declaration takes effect only once every member has it. So old and new agents never undo each
other's work, and a deployment that is rolled back has changed nothing.
"""

import functools
import time

import grpc

from etcd_agent.runtime.attempts import outcome
from etcd_agent.runtime.errors import describe
from etcd_agent.runtime.etcd import cut_mark, rights, users
from etcd_agent.runtime.etcd.client import Etcd
from etcd_agent.runtime.log import log
from etcd_agent.runtime.member.health import Health
from etcd_agent.runtime.member.local import LocalMember
from etcd_agent.runtime.member.observer import Observer
from etcd_agent.runtime.tls.certificates import ROOT_NAME
from etcd_agent.runtime.tls.client_secrets import ClientSecrets
from etcd_agent.runtime.vault.bucket import Vault
from etcd_agent.runtime.vault.record import Record

# An election or a throttled call fails a pass or two, which is no problem yet.
PATIENCE_SECONDS = 10
# Every member should have restarted etcd within a minute of being asked to.
RESTART_SECONDS = 120
SECRET_CURE = "check that the secret exists, and that the members may read it, write it and use both KMS keys"
ROOT_LOCKED_OUT = (
    "no client's rights can be kept, because etcd refuses the agents' own user, root: "
    "restore data in which root has the root role"
)


class Lasting:
    """The failures that have lasted. One thread notes them, and any thread may read `problems`."""

    def __init__(self, seconds: float = PATIENCE_SECONDS) -> None:
        self._seconds = seconds
        self._since: dict[str, float] = {}
        self.problems: tuple[str, ...] = ()

    def note(self, failures: dict[str, str]) -> None:
        """Takes everything that failed in one pass, by subject."""
        now = time.monotonic()
        self._since = {subject: self._since.get(subject, now) for subject in failures}
        self.problems = tuple(
            text for subject, text in failures.items() if now - self._since[subject] >= self._seconds
        )


class Access:
    """`keep_secrets` and `keep_users` each have a thread, which owns the state that it writes."""

    def __init__(
        self, local: LocalMember, vault: Vault, observer: Observer, health: Health, secrets: ClientSecrets
    ) -> None:
        self._local, self._vault, self._observer = local, vault, observer
        self._health, self._secrets, self._config = health, secrets, local.config
        self._secret_failures, self._user_failures = Lasting(), Lasting()
        self._late_restarts = Lasting(RESTART_SECONDS)
        self._lockouts: tuple[str, ...] = ()
        self._kept: object = None
        """What the last pass over the users began with, if it finished."""
        self._users: dict[int, set[str]] = {}
        """As last seen, by generation."""

    def problems(self) -> tuple[str, ...]:
        """Why declared clients cannot do what they were given. Any thread may ask."""
        lasting = (self._secret_failures, self._user_failures, self._late_restarts)
        return (*(problem for each in lasting for problem in each.problems), *self._lockouts)

    def keep_secrets(self) -> None:
        if not (record := self._record_if_leading()):
            self._secrets.forget()
            self._secret_failures.note({})
            self._late_restarts.note({})
            return
        self._late_restarts.note(self._yet_to_restart(record))
        if removed := self._removed(record):
            record = self._vault.update(
                lambda now: now.with_revoked(still) if (still := self._removed(now)) else now
            )
            log("certificates revoked", clients=sorted(removed))
        failures = {}
        for name in self._config.clients:
            keep = functools.partial(self._secrets.keep, name, record)
            error = outcome(f"keeping the secret of {name}", keep)
            if error and (flaw := self._secrets.flaw(name, record)):
                failures[name] = f"the secret of client {name} {flaw} ({describe(error)}): {SECRET_CURE}"
        self._secret_failures.note(failures)

    def keep_users(self) -> None:
        if not (record := self._record_if_leading()):
            self._kept, self._users, self._lockouts = None, {}, ()
            self._user_failures.note({})
            return
        try:
            with self._local.connection() as etcd:
                problem = self._keep_users(etcd, record)
        except Exception as error:
            problem = self._explain(error, record)
            self._user_failures.note({"users": problem} if problem else {})
            raise
        self._user_failures.note({"users": problem} if problem else {})

    def _keep_users(self, etcd: Etcd, record: Record) -> str | None:
        """Returns why the declaration has to wait, if the members agree on it."""
        config, passwords = self._config, self._secrets.passwords(record)
        agreed, version = record.agrees_on(config.declaration), etcd.auth_version()
        # Turning authentication on waits for every password, or it would lock those clients out.
        awaited = sorted({*config.http_clients} - passwords.keys())
        waits = agreed and bool(config.access and awaited) and not users.enabled(etcd)
        if (state := (record.generation, version, agreed, passwords)) != self._kept:
            self._kept = None
            gone = self._users.get(record.generation, set()) - users.names(etcd)
            shrank = agreed and not waits and self._declare(etcd, record, passwords, version)
            users.keep_passwords(etcd, passwords)
            self._cut_connections(etcd, record, shrank=shrank)
            self._note_deleted(etcd, gone, record)
            by_hand = agreed and not config.access
            self._lockouts = tuple(rights.lockouts(etcd, config, passwords)) if by_hand else ()
            self._kept = state
        if waits:
            return self._unapplied(f"{', '.join(awaited)} has no password yet", "cure that secret's problem")
        return None

    def _declare(self, etcd: Etcd, record: Record, passwords: dict[str, str], version: int) -> bool:
        """Returns whether a client may hold a watch that the declaration does not allow."""
        if shrinks := rights.would_shrink(etcd, self._config):
            cut_mark.add(etcd, record)
        users.declare(etcd, self._config, passwords)
        # Enable authentication only on a pass that changed no user. Once it is on, etcd fails a write
        # that was sent before such a change.
        if etcd.auth_version() == version:
            users.enable(etcd, self._config)
        return shrinks

    def _cut_connections(self, etcd: Etcd, record: Record, *, shrank: bool) -> None:
        """Has every member restart etcd, if this pass or an interrupted one took rights away."""
        mark = cut_mark.pending(etcd, record)
        if not ((shrank or mark) and users.enabled(etcd)):
            return

        def cut(now: Record) -> Record:
            # A revocation during this pass may have reached the mark, but too early to count.
            if shrank or now.crl_number < mark:
                return now.replace(crl_number=max(mark, now.with_revoked(set()).crl_number))
            return now

        self._vault.update(cut)
        if shrank:
            log("rights taken away")

    def _explain(self, error: Exception, record: Record) -> str | None:
        """What a failed pass over the users means for the clients."""
        if isinstance(error, grpc.RpcError) and users.refuses_root(error):
            return ROOT_LOCKED_OUT
        if self._config.access and self._kept is None and record.agrees_on(self._config.declaration):
            return self._unapplied(describe(error), "see the failures in the leader's log")
        return None

    def _unapplied(self, cause: str, cure: str) -> str:
        return f"`etcd.access` is not in force for {', '.join(self._config.access)} ({cause}): {cure}"

    def _yet_to_restart(self, record: Record) -> dict[str, str]:
        return {
            f"{entry.name} {entry.crl_number}": (
                f"member {entry.name} may still serve a client that was revoked or lost rights: stop its task"
            )
            for address, entry in record.members.items()
            if address in self._observer.answers and (entry.crl_number or 0) < record.crl_number
        }

    def _record_if_leading(self) -> Record | None:
        record, disk = self._observer.last_record, self._local.disk
        current = record and record.history and disk and record.generation == disk.generation
        return record if self._health.leading and current else None

    def _removed(self, record: Record) -> set[str]:
        if not record.agrees_on(self._config.declaration):
            return set()
        holders = {each.client for each in record.certificates if not (each.revoked or each.expired)}
        return holders - self._config.clients.keys()

    def _note_deleted(self, etcd: Etcd, gone: set[str], record: Record) -> None:
        """A client whose user was deleted by hand loses its watches, and stays out after a restore."""
        clients, present = self._config.clients.keys() - {ROOT_NAME}, users.names(etcd)
        shut_out = bool(gone & clients - present) and users.enabled(etcd)

        def deleted(now: Record) -> tuple[str, ...]:
            return tuple(sorted({*now.deleted_users, *gone} & clients - present))

        def noted(now: Record) -> Record:
            return (now.with_revoked(set()) if shut_out else now).replace(deleted_users=deleted(now))

        if gone & clients or deleted(record) != record.deleted_users:
            self._vault.update(noted)
        self._users = {record.generation: present}
