"""Carries out decisions. Any of these can be cut short: the next observation shows what is left to do."""

import errno
import time

from etcd_agent.runtime.attempts import attempt
from etcd_agent.runtime.backup import snapshot, v2
from etcd_agent.runtime.control import membership
from etcd_agent.runtime.control.bootstrap import Bootstrapper
from etcd_agent.runtime.control.decision import Action, Decision
from etcd_agent.runtime.duties.backups import Backups
from etcd_agent.runtime.errors import AgentError, Corrupt
from etcd_agent.runtime.etcd.storage.database import Database
from etcd_agent.runtime.etcd.storage.v2_hidden import HiddenKeys
from etcd_agent.runtime.files import replace
from etcd_agent.runtime.log import log
from etcd_agent.runtime.member.local import DiskState, LocalMember
from etcd_agent.runtime.member.observation import Observation
from etcd_agent.runtime.tls.client_secrets import ClientSecrets
from etcd_agent.runtime.vault.bucket import RECORD_KEY, Missing, Vault, VersionedRecord
from etcd_agent.runtime.vault.catalog import Snapshot, V2Dump, now_ms
from etcd_agent.runtime.vault.record import Point

READ_ERROR_LIMIT = 10


class Actions:
    def __init__(self, local: LocalMember, vault: Vault, backups: Backups, secrets: ClientSecrets) -> None:
        self._local, self._vault, self._backups = local, vault, backups
        self._bootstrapper = Bootstrapper(local, vault, secrets)
        self._read_errors = 0

    def perform(self, decision: Decision, seen: Observation, versioned: VersionedRecord | None) -> None:
        """Whatever relies on the record first writes over that very version, which fails if it is stale."""
        local = self._local
        if record := seen.record:
            attempt("revoking certificates", lambda: local.revoke(record))
        match decision.action:
            case Action.BOOTSTRAP if versioned:
                self._bootstrapper.begin_generation(versioned)
            case Action.JOIN if versioned:
                self._join(seen, versioned)
            case Action.EVICT if versioned:
                self._vault.write(versioned, versioned.record.without_member(decision.target))
                membership.remove(local, seen, decision.target)
            case Action.REMOVE:
                membership.remove(local, seen, decision.target)
            case Action.RELEASE if versioned:
                self._vault.write(versioned, versioned.record.with_stopped(seen.me))
            case Action.PROMOTE:
                membership.promote(local, seen)
            case Action.OPEN_PORT:
                local.client_port_closed = False
                local.start()
            case Action.RESTART:
                self._restart()
            case Action.CUT_CONNECTIONS if local.process:
                local.process.terminate()
                time.sleep(membership.DRAIN_SECONDS)
                self._restart()
            case Action.UPDATE_ENTRY if versioned and not local.outdated_at:
                now = {"declaration": seen.declaration, "crl_number": seen.crl_number}
                self._vault.write(versioned, versioned.record.with_changed(seen.me, **now))
            case Action.HAND_OVER:
                membership.hand_over(local, seen, decision.target)
            case Action.LEAVE:
                membership.leave(local, seen)
            case Action.DISCARD:
                local.discard()
            case Action.RETIRE:
                self._retire(seen)
            case Action.SAVE:
                self._save()
            case Action.EXIT:
                self._backups.release()
                local.stop()
                # Optional: it saves the peers from waiting for the roster.
                if (
                    local.disk is None
                    and seen.record
                    and seen.me in seen.record.members.keys() - seen.answering
                ):
                    self._vault.update(lambda record: record.with_stopped(seen.me))

    def _restart(self) -> None:
        self._local.crashes += 1
        self._local.free_reserve()
        self._local.start()

    def _join(self, seen: Observation, versioned: VersionedRecord) -> None:
        local = self._local
        local.revoke(versioned.record)
        record = self._vault.write(versioned, versioned.record.with_member(seen.me, local.entry()))
        local.discard()
        cluster = membership.add_learner(local, seen)
        local.save_disk_state(DiskState(generation=record.generation, initial_cluster=cluster))
        # A learner would take a client's connection and fail its calls. Refused, the client tries another.
        local.client_port_closed = seen.in_dns
        local.start()

    def _retire(self, seen: Observation) -> None:
        local, disk = self._local, self._local.disk
        assert disk
        local.free_reserve()
        if seen.leader == seen.me:  # In case a large disk cannot be uploaded in time.
            self._backups.finish()
        if local.config.v2 and seen.me in seen.voters:
            with local.connect() as etcd:
                hidden = HiddenKeys(local.data)
                attempt("reading the v2 keys", lambda: replace(local.v2_keys, v2.read(etcd, hidden).encode()))
        closed = local.stop()
        if seen.leader == seen.me and not closed and not seen.hung:
            raise AgentError("etcd ended without closing its database, so it must first apply its log")
        complete = closed and seen.leader == seen.me and seen.voters == {seen.me} and not local.config.v2
        local.save_disk_state(disk.replace(retired=True, complete=complete))

    def _save(self) -> None:
        local, disk = self._local, self._local.disk
        assert disk
        local.stop()
        local.free_reserve()
        if local.v2_keys.exists():
            body = local.v2_keys.read_bytes()
            self._vault.put(V2Dump(disk.generation, v2.decode(body).index, now_ms()).key, body)
        record = self._vault.read().record
        if not record.history:
            raise Missing(RECORD_KEY)
        try:
            revision = self._upload_database(disk, record.find(disk.generation).start)
        except (Corrupt, OSError) as error:
            if not self._hopeless(error):
                raise
            log("disk not saved", error=str(error))
            revision = None
        end = revision and disk.complete and Point(generation=disk.generation, revision=revision)
        sealed = {"sealed": end} if end else {}
        self._vault.update(lambda record: record.with_stopped(local.me.address).replace(**sealed))
        local.discard()

    def _upload_database(self, disk: DiskState, start: int) -> int | None:
        local = self._local
        with Database(local.database) as database:
            if local.crashes:
                database.check()
            saved = Snapshot(disk.generation, database.revision, database.auth_version, now_ms())
        # A learner that never caught up has nothing new, and nor has an etcd that never served.
        if saved.revision < start or (saved.revision == start and not disk.voted):
            return None
        snapshot.append_checksum(local.database)
        self._vault.upload(local.database, saved.key)
        log("disk saved", generation=disk.generation, revision=saved.revision)
        return saved.revision

    def _hopeless(self, error: Corrupt | OSError) -> bool:
        """Only a database that is damaged, absent or unreadable is given up. All else is tried again."""
        if isinstance(error, OSError) and error.errno == errno.EIO:
            self._read_errors += 1
            return self._read_errors >= READ_ERROR_LIMIT
        return isinstance(error, Corrupt | FileNotFoundError)
