"""Begins a generation: the first start, a recovery, or a restore that an operator asked for."""

import tempfile
import time
from pathlib import Path

from etcd_agent.runtime.attempts import attempt
from etcd_agent.runtime.backup import plan, traces, v2
from etcd_agent.runtime.backup.plan import NoBackup
from etcd_agent.runtime.backup.rebuild import Damage
from etcd_agent.runtime.control.build import Build
from etcd_agent.runtime.errors import AgentError, describe
from etcd_agent.runtime.files import sync_tree
from etcd_agent.runtime.log import log
from etcd_agent.runtime.member.local import DiskState, LocalMember
from etcd_agent.runtime.names import RECORD_KEY, RUN_REPAIR
from etcd_agent.runtime.tls.client_secrets import ClientSecrets
from etcd_agent.runtime.vault.bucket import Vault, VersionedRecord
from etcd_agent.runtime.vault.catalog import Snapshot
from etcd_agent.runtime.vault.record import Generation, Outcome, Record

# Damaged objects are then read again, in case `repair` has brought them back.
FORGET_DAMAGE_SECONDS = 60


class Bootstrapper:
    def __init__(self, local: LocalMember, vault: Vault, secrets: ClientSecrets) -> None:
        self._local, self._vault, self._secrets = local, vault, secrets
        self._damage: Damage = {}
        self._refused: set[str] = set()
        self._tried_at = 0.0

    def begin_generation(self, versioned: VersionedRecord) -> None:
        local = self._local
        if time.monotonic() - self._tried_at > FORGET_DAMAGE_SECONDS:
            self._damage.clear()
        if self._vault.search() != versioned:
            return  # The next pass repairs the record, or reads what has changed.
        try:
            self._check(versioned.record)
            number = self._next_generation(versioned.record)
        except NoBackup:
            if self._vault.read() != versioned:
                return  # Another task has claimed the generation meanwhile, and these are its traces.
            raise
        record = self._vault.write(
            versioned, versioned.record.with_claim(number, local.me.address, local.entry())
        )
        try:
            generation = self._build(record)
            local.revoke(self._vault.update(lambda now: committed(now, record, generation)))
            local.save_disk_state(
                DiskState(generation=record.generation, initial_cluster=f"{local.me.name}={local.peer_url}")
            )
        except Exception:  # The trouble may be this task's own, so the others get their turn.
            local.discard()
            attempt(
                "stepping aside", lambda: self._vault.update(lambda now: now.with_stopped(local.me.address))
            )
            raise
        finally:
            self._tried_at = time.monotonic()
        local.start()
        log("generation begun", **generation.model_dump(exclude={"began_at"}))

    def _build(self, record: Record) -> Generation:
        self._local.discard()
        with tempfile.TemporaryDirectory(dir=self._local.scratch) as folder:
            build = Build(self._local, self._vault, self._secrets, record, Path(folder))
            if request := record.restore:
                try:
                    generation = build.restore(request)
                except Exception as error:  # The next pass recovers what the members saved.
                    cause = describe(error)
                    self._vault.update(lambda now: now.without_restore(request, cause))
                    raise
            else:
                generation = build.recover(self._damage, self._refused) if record.history else build.empty()
        sync_tree(self._local.data)
        return generation

    def _next_generation(self, record: Record) -> int:
        unlisted = traces.Unlisted(self._vault, record)
        if not record.restore and (missed := unlisted.missed()):
            number = missed[-1].generation
            raise NoBackup(f"{RECORD_KEY} is older than the backups of generation {number}: {RUN_REPAIR}")
        return unlisted.next_generation

    def _check(self, record: Record) -> None:
        """Fails before the claim if there is no backup, or every pass would use up a generation."""
        vault = self._vault
        if not record.history:
            if traces.has_run(vault, record) or self._secrets.any_filled():
                raise NoBackup(f"a cluster has run here, but its record is gone: {RUN_REPAIR}")
        elif not record.restore:
            generation, damaged = record.history[-1], self._damage.keys()
            if all(each.key in damaged for each in Snapshot.of(vault, generation)):
                reaches = plan.choose(vault, record, plan.newest(record), damaged).reaches
                generation = record.find(reaches.generation)
            if self._local.config.v2:
                v2.newest(vault, generation, self._damage)


def committed(now: Record, claimed: Record, generation: Generation) -> Record:
    if now.generation != claimed.generation:
        raise AgentError(
            f"generation {now.generation} was claimed while {claimed.generation} was being built"
        )
    if now.history and now.history[-1].number == generation.number:
        return now  # The reply to this very write was lost.
    if claimed.restore and now.restore != claimed.restore:
        raise AgentError("the restore was withdrawn while it was being built")
    now = now.replace(history=(*claimed.history, generation))
    return now.replace(restore=None, outcome=Outcome(id=claimed.restore.id)) if claimed.restore else now
