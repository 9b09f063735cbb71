"""The leader's duty to maintain the clients' secrets and etcd's users, and to revoke removed clients.

The declaration is the deployed list of clients and their rights. The leader changes rights and revokes
clients only once every member runs with the same declaration. Old and new agents therefore never undo each
other's work, and a deployment that is rolled back before then has changed nobody's rights.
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

# A failure is reported only after this long, because an election or a throttled call can fail a pass or two.
PATIENCE_SECONDS = 10
# Every member should restart etcd within a minute of a revocation. A member is reported after twice that.
RESTART_SECONDS = 120
SECRET_CURE = "check that the secret exists, and that the members may read it, write it and use both KMS keys"
ROOT_LOCKED_OUT = (
    "the clients' rights cannot be maintained, because etcd refuses the agents' own user, root: "
    "restore data in which root has the root role"
)


class LastingFailures:
    """Lists in `problems` the failures that have lasted for at least `seconds`.

    One thread calls `note`, and any thread may read `problems`.
    """

    def __init__(self, seconds: float = PATIENCE_SECONDS) -> None:
        self._seconds = seconds
        self._since: dict[str, float] = {}
        self.problems: tuple[str, ...] = ()

    def note(self, failures: dict[str, str]) -> None:
        """Records one pass's failures, as messages by subject. Any subject left out has recovered."""
        now = time.monotonic()
        self._since = {subject: self._since.get(subject, now) for subject in failures}
        self.problems = tuple(
            text for subject, text in failures.items() if now - self._since[subject] >= self._seconds
        )


class AccessKeeper:
    """Keeps the clients' secrets and etcd's users in line with the declaration while this member leads.

    `keep_secrets` and `keep_users` each run in their own thread, and write separate fields.
    """

    def __init__(
        self, local: LocalMember, vault: Vault, observer: Observer, health: Health, secrets: ClientSecrets
    ) -> None:
        self._local, self._vault, self._observer = local, vault, observer
        self._health, self._secrets, self._config = health, secrets, local.config
        self._secret_failures, self._user_failures = LastingFailures(), LastingFailures()
        self._late_restarts = LastingFailures(RESTART_SECONDS)
        self._lockouts: tuple[str, ...] = ()
        self._reconciled_inputs: object = None
        """The inputs for which etcd's users were last reconciled. None if that work did not finish."""
        self._users: dict[int, set[str]] = {}
        """The user names that etcd last listed, keyed by the generation in which it listed them."""

    def problems(self) -> tuple[str, ...]:
        """Returns the reasons why declared clients cannot use their rights. Any thread may call this."""
        lasting = (self._secret_failures, self._user_failures, self._late_restarts)
        return (*(problem for failures in lasting for problem in failures.problems), *self._lockouts)

    def keep_secrets(self) -> None:
        """Revokes the certificates of removed clients, then fills or renews each declared client's secret."""
        if not (record := self._record_if_leading()):
            self._secrets.forget()
            self._secret_failures.note({})
            self._late_restarts.note({})
            return
        self._late_restarts.note(self._yet_to_restart(record))
        if removed := self._removed_clients(record):
            record = self._vault.update(
                lambda now: now.with_revoked(clients) if (clients := self._removed_clients(now)) else now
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
            self._reconciled_inputs, self._users, self._lockouts = None, {}, ()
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
        """Reconciles etcd's users, roles and passwords.

        Returns a problem to report if a missing password holds back the declaration, and otherwise None.
        """
        config, passwords = self._config, self._secrets.passwords(record)
        agreed = record.agrees_on(config.declaration)
        auth_version = etcd.auth_version()
        # Authentication stays off until every `http` client has a password, because a client without a
        # password would be locked out.
        awaited = sorted({*config.http_clients} - passwords.keys())
        waits = agreed and bool(config.access and awaited) and not users.enabled(etcd)
        inputs = (record.generation, auth_version, agreed, passwords)
        if inputs != self._reconciled_inputs:
            self._reconciled_inputs = None
            gone = self._users.get(record.generation, set()) - users.names(etcd)
            shrank = False
            if agreed and not waits:
                shrank = self._declare(etcd, record, passwords, auth_version)
            users.keep_passwords(etcd, passwords)
            self._cut_connections(etcd, record, shrank=shrank)
            self._note_deleted(etcd, gone, record)
            managed_by_hand = agreed and not config.access
            self._lockouts = tuple(rights.lockouts(etcd, config, passwords)) if managed_by_hand else ()
            self._reconciled_inputs = inputs
        if waits:
            return self._unapplied(f"{', '.join(awaited)} has no password yet", "fix that client's secret")
        return None

    def _declare(self, etcd: Etcd, record: Record, passwords: dict[str, str], auth_version: int) -> bool:
        """Applies the declared users and roles. Returns whether a client lost the right to watch some keys.

        Any change of users or rights, here or by hand, makes etcd refuse the `http` clients' login tokens.
        """
        if shrinks := rights.would_shrink(etcd, self._config):
            cut_mark.add(etcd, record)
        users.declare(etcd, self._config, passwords)
        # Enable authentication only on a pass that changed no user. With authentication on, etcd fails any
        # write that was sent before the last change of users.
        if etcd.auth_version() == auth_version:
            users.enable(etcd, self._config)
        return shrinks

    def _cut_connections(self, etcd: Etcd, record: Record, *, shrank: bool) -> None:
        """Asks every member to restart etcd, if this pass or an interrupted pass took rights away.

        etcd checks a watch's rights only when the watch opens, so the clients must be disconnected. The
        members restart when the record's `crl_number` rises. `mark` is the number that it has yet to reach.
        """
        mark = cut_mark.pending(etcd, record)
        if not ((shrank or mark) and users.enabled(etcd)):
            return

        def cut(now: Record) -> Record:
            # If this pass took rights away, raise `crl_number` even if a revocation has just brought it to
            # `mark`. Members may have restarted for that revocation before the rights were gone.
            if shrank or now.crl_number < mark:
                return now.replace(crl_number=max(mark, now.with_revoked(set()).crl_number))
            return now

        self._vault.update(cut)
        if shrank:
            log("rights taken away")

    def _explain(self, error: Exception, record: Record) -> str | None:
        """Returns the problem to report for an error in `keep_users`, or None if clients are unaffected."""
        if isinstance(error, grpc.RpcError) and users.refuses_root(error):
            return ROOT_LOCKED_OUT
        unreconciled = self._reconciled_inputs is None
        if self._config.access and unreconciled and record.agrees_on(self._config.declaration):
            return self._unapplied(describe(error), "see the failures in the leader's log")
        return None

    def _unapplied(self, cause: str, cure: str) -> str:
        return f"`etcd.access` is not in force for {', '.join(self._config.access)} ({cause}): {cure}"

    def _yet_to_restart(self, record: Record) -> dict[str, str]:
        """Returns a message for each answering member that has not restarted since the last revocation."""
        return {
            f"{entry.name} {entry.crl_number}": (
                f"member {entry.name} may still serve a client that was revoked or lost rights: stop its task"
            )
            for address, entry in record.members.items()
            if address in self._observer.answers and (entry.crl_number or 0) < record.crl_number
        }

    def _record_if_leading(self) -> Record | None:
        record, disk = self._observer.last_record, self._local.disk
        same_generation = record and record.history and disk and record.generation == disk.generation
        return record if self._health.leading and same_generation else None

    def _removed_clients(self, record: Record) -> set[str]:
        """Returns the clients that hold a valid certificate although no member declares them any more."""
        if not record.agrees_on(self._config.declaration):
            return set()
        holders = {cert.client for cert in record.certificates if not (cert.revoked or cert.expired)}
        return holders - self._config.clients.keys()

    def _note_deleted(self, etcd: Etcd, gone: set[str], record: Record) -> None:
        """Lists in the record the clients whose etcd users were deleted by hand.

        The list keeps a restore from bringing those users back. With authentication on, a new deletion also
        makes the members restart etcd, which ends the client's watches.
        """
        clients = self._config.clients.keys() - {ROOT_NAME}
        present = users.names(etcd)
        without_user = clients - present
        shut_out = bool(gone & without_user) and users.enabled(etcd)

        def deleted(now: Record) -> tuple[str, ...]:
            return tuple(sorted({*now.deleted_users, *gone} & without_user))

        def noted(now: Record) -> Record:
            return (now.with_revoked(set()) if shut_out else now).replace(deleted_users=deleted(now))

        if gone & clients or deleted(record) != record.deleted_users:
            self._vault.update(noted)
        self._users = {record.generation: present}
