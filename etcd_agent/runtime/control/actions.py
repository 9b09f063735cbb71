"""Carries out decisions. Any action can be interrupted, and the next observation shows what is left to do."""

import errno
import signal
import time

from etcd_agent.runtime.attempts import attempt
from etcd_agent.runtime.backup import plan, snapshot, v2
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
from etcd_agent.runtime.vault.bucket import Vault, VersionedRecord
from etcd_agent.runtime.vault.catalog import Snapshot, snapshot_metadata
from etcd_agent.runtime.vault.record import Point, Record, Saved

# A retired member gives up saving its database after this many I/O errors.
READ_ERROR_LIMIT = 10


class Actions:
    def __init__(self, local: LocalMember, vault: Vault, backups: Backups, secrets: ClientSecrets) -> None:
        self._local, self._vault, self._backups = local, vault, backups
        self._bootstrapper = Bootstrapper(local, vault, secrets)
        self._read_errors = 0

    def perform(self, decision: Decision, observed: Observation, versioned: VersionedRecord | None) -> None:
        """Carries out the decision. `versioned` is the version of the record that was last read.

        An action that depends on the record begins with a conditional write against that version, so the
        action fails if the record has changed since it was observed.
        """
        local = self._local
        if record := observed.record:
            attempt("revoking certificates", lambda: local.apply_revocations(record))
        match decision.action:
            case Action.BOOTSTRAP if versioned:
                self._bootstrapper.begin_generation(versioned)
            case Action.JOIN if versioned:
                self._join(observed, versioned)
            case Action.EVICT if versioned:
                self._vault.write(versioned, versioned.record.without_member(decision.target))
                membership.remove(local, observed, decision.target)
            case Action.REMOVE:
                membership.remove(local, observed, decision.target)
            case Action.RELEASE if versioned:
                self._vault.write(versioned, versioned.record.with_stopped(observed.me))
            case Action.PROMOTE:
                membership.promote(local, observed)
            case Action.OPEN_PORT:
                local.client_port_closed = False
                local.start()
            case Action.RESTART:
                process = local.process
                killed = process is not None and not process.running and process.status == -signal.SIGKILL
                if not killed:  # A kill, such as for lack of memory, is not the disk's fault.
                    local.failures += 1
                self._restart()
            case Action.CUT_CONNECTIONS if local.process:
                local.process.terminate()
                time.sleep(membership.DRAIN_SECONDS)
                self._restart()
            case Action.UPDATE_ENTRY if versioned and not local.outdated_at:
                entry = local.entry()
                if before := versioned.record.members.get(observed.me):
                    entry = entry.replace(entered_at=before.entered_at)
                self._vault.write(versioned, versioned.record.with_member(observed.me, entry))
            case Action.HAND_OVER:
                membership.hand_over(local, observed, decision.target)
            case Action.LEAVE:
                membership.leave(local, observed)
            case Action.DISCARD:
                local.discard()
            case Action.RETIRE:
                self._retire(observed)
            case Action.SAVE:
                self._save()
            case Action.EXIT:
                self._exit(observed)

    def _exit(self, observed: Observation) -> None:
        self._backups.release()  # Close the change log's watch, which would delay etcd's stop.
        self._local.stop()
        # Recording the stop is optional, but saves the peers from waiting until the roster reports it.
        in_record = observed.record is not None and observed.me in observed.record.members
        if self._local.disk is None and in_record and observed.me not in observed.answering:
            self._vault.update(lambda record: record.with_stopped(observed.me))

    def _restart(self) -> None:
        self._local.crashes += 1
        self._local.free_reserve()
        self._local.start()

    def _join(self, observed: Observation, versioned: VersionedRecord) -> None:
        local = self._local
        local.apply_revocations(versioned.record)
        record = self._vault.write(versioned, versioned.record.with_member(observed.me, local.entry()))
        local.discard()
        cluster = membership.add_learner(local, observed)
        local.save_disk_state(DiskState(generation=record.generation, initial_cluster=cluster))
        # A learner accepts connections and fails their calls, whereas a closed port sends clients to another
        # member. But opening the port after the promotion takes a restart, which pauses writes if there are
        # two voters. So close the port only if DNS already lists this address. That happens to the survivors
        # of a recovery, to a reused address, and to every task while none is healthy.
        local.client_port_closed = observed.in_dns
        local.start()

    def _retire(self, observed: Observation) -> None:
        """Stops etcd for good, and notes on the disk whether its database has every acknowledged write."""
        local, disk = self._local, self._local.disk
        assert disk
        local.free_reserve()
        if observed.leader == observed.me:
            # Upload the rest of the change log first, in case the task ends before its database is saved.
            self._backups.finish()
        if local.config.v2 and observed.me in observed.voters:
            with local.connect() as etcd:
                hidden = HiddenKeys(local.data)
                attempt("reading the v2 keys", lambda: replace(local.v2_keys, v2.read(etcd, hidden).encode()))
        closed = local.stop()
        if observed.leader == observed.me and not closed and not observed.hung:
            raise AgentError("etcd ended without closing its database, so it must first apply its log")
        # An etcd that has served since its last restart has applied its write-ahead log. `crashes` is then 0.
        applied = observed.leader == observed.me or not local.crashes
        # With the v2 API on, the data never counts as complete: clients may have written v2 keys since the
        # keys were read above.
        complete = closed and applied and observed.me in observed.voters and not local.config.v2
        local.save_disk_state(disk.replace(retired=True, voters=tuple(observed.voters) if complete else ()))

    def _save(self) -> None:
        """Uploads a retired member's data, records that the member has stopped, and deletes the data."""
        local, disk = self._local, self._local.disk
        assert disk
        local.stop()
        local.free_reserve()
        record = self._vault.read().record
        generation = record.find(disk.generation)
        if local.v2_keys.exists():
            v2.store(self._vault, generation, v2.decode(local.v2_keys.read_bytes()))
        try:
            revision = self._upload_database(disk, record)
        except (Corrupt, OSError) as error:
            if not self._is_permanent(error):
                raise
            log("disk not saved", error=str(error))
            revision = None
        if revision and disk.voters:
            saved = Saved(revision=revision, voters=disk.voters)
            self._vault.update(lambda record: record.with_saved(local.me.address, disk.generation, saved))
        else:
            self._vault.update(lambda record: record.with_stopped(local.me.address))
        local.discard()

    def _upload_database(self, disk: DiskState, record: Record) -> int | None:
        """Uploads the database as a snapshot and returns its revision, or None if it holds nothing new."""
        local, generation = self._local, record.find(disk.generation)
        with Database(local.database) as database:
            if local.crashes:
                database.check()
            saved = Snapshot(disk.generation, database.revision, database.auth_version, generation.now_ms())
            suspect = database.corruption_reported
        # The vault already has the state that the generation began with. A learner that never caught up,
        # or an etcd that never served, has nothing to add to that state.
        if saved.revision < generation.start or (saved.revision == generation.start and not disk.voted):
            return None
        if suspect and self._backed_up(record, Point(generation=disk.generation, revision=saved.revision)):
            raise Corrupt("etcd has found a corrupt member, and the backups hold every write of this one")
        snapshot.append_checksum(local.database)
        self._vault.upload(local.database, saved.key, snapshot_metadata(generation))
        log("disk saved", generation=disk.generation, revision=saved.revision)
        return saved.revision

    def _backed_up(self, record: Record, point: Point) -> bool:
        try:
            return plan.choose(self._vault, record, point).reaches == point
        except plan.NoBackup:
            return False

    def _is_permanent(self, error: Corrupt | OSError) -> bool:
        """Returns whether to give up saving, because the database is damaged, missing or still unreadable."""
        if isinstance(error, OSError) and error.errno == errno.EIO:
            self._read_errors += 1
            return self._read_errors >= READ_ERROR_LIMIT
        return isinstance(error, Corrupt | FileNotFoundError)
