"""Begins a generation: the first start, a recovery, or a restore that an operator asked for.

A task first claims the generation, by writing the new number to the record with itself as the only member.
"""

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

# Damaged backups are tried again this long after the last build, because `repair` may have mended them.
FORGET_DAMAGE_SECONDS = 60


class Bootstrapper:
    def __init__(self, local: LocalMember, vault: Vault, secrets: ClientSecrets) -> None:
        self._local, self._vault, self._secrets = local, vault, secrets
        self._damage: Damage = {}
        self._refused: set[str] = set()
        """The keys of the snapshots on which etcd has already failed to start once."""
        self._tried_at = 0.0

    def begin_generation(self, versioned: VersionedRecord) -> None:
        """Claims a generation, builds its data, adds it to the record's history and starts etcd alone."""
        local = self._local
        if time.monotonic() - self._tried_at > FORGET_DAMAGE_SECONDS:
            self._damage.clear()
        if self._vault.search() != versioned:
            # The record has changed, or was overwritten. The loop's next pass reads or repairs it.
            return
        try:
            self._require_safe_start(versioned.record)
            number = self._next_generation(versioned.record)
        except NoBackup:
            if self._vault.read() != versioned:
                return  # The checks may have seen objects from another task that has just made a claim.
            raise
        record = self._vault.write(
            versioned, versioned.record.with_claim(number, local.me.address, local.entry())
        )
        try:
            generation = self._build(record)
            committed = self._vault.update(
                lambda current: record_with_generation(current, record, generation)
            )
            local.apply_revocations(committed)
            local.save_disk_state(
                DiskState(generation=record.generation, initial_cluster=f"{local.me.name}={local.peer_url}")
            )
        except Exception:
            # Give up the claim so that another task can try, because the cause may be local to this task.
            local.discard()
            attempt(
                "giving up the claim to a generation",
                lambda: self._vault.update(lambda current: current.with_stopped(local.me.address)),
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
                except Exception as error:
                    # Mark the restore as failed. The next pass then recovers the data that the members saved.
                    cause = describe(error)
                    self._vault.update(lambda current: current.without_restore(request, cause))
                    raise
            else:
                generation = build.recover(self._damage, self._refused) if record.history else build.empty()
        sync_tree(self._local.data)
        return generation

    def _next_generation(self, record: Record) -> int:
        """Returns an unused generation number. Raises NoBackup if a recovery would miss later backups."""
        unlisted = traces.Unlisted(self._vault, record)
        if not record.restore and (missed := unlisted.missed()):
            number = missed[-1].generation
            raise NoBackup(f"{RECORD_KEY} is older than the backups of generation {number}: {RUN_REPAIR}")
        return unlisted.next_generation

    def _require_safe_start(self, record: Record) -> None:
        """Raises NoBackup if a first start would hide an earlier cluster, or a recovery has no backup.

        This check comes before the claim, because each failed attempt would otherwise use up a number.
        """
        vault = self._vault
        if not record.history:
            # An emptied vault can look new. A delete marker or a filled client secret shows that it is not.
            if traces.has_run(vault, record) or self._secrets.any_filled():
                raise NoBackup(f"a cluster has run here, but its record is gone: {RUN_REPAIR}")
        elif not record.restore:
            generation = record.history[-1]
            damaged = self._damage.keys()
            # `plan.choose` and `v2.newest` raise NoBackup if they find nothing usable.
            if all(snapshot.key in damaged for snapshot in Snapshot.of(vault, generation)):
                reaches = plan.choose(vault, record, plan.newest(record), damaged).reaches
                generation = record.find(reaches.generation)
            if self._local.config.v2:
                v2.newest(vault, generation, self._damage)


def record_with_generation(current: Record, claimed: Record, generation: Generation) -> Record:
    """Returns the `current` record with the built generation added to its history.

    `claimed` is the record as the claim wrote it. Raises AgentError if the generation is no longer wanted.
    """
    if current.generation != claimed.generation:
        raise AgentError(
            f"generation {current.generation} was claimed while {claimed.generation} was being built"
        )
    if current.history and current.history[-1].number == generation.number:
        return current  # An earlier attempt at this write succeeded, but S3's reply was lost.
    if claimed.restore and current.restore != claimed.restore:
        raise AgentError("the restore was withdrawn while it was being built")
    record = current.replace(history=(*claimed.history, generation))
    return record.replace(restore=None, outcome=Outcome(id=claimed.restore.id)) if claimed.restore else record
