"""Begins a generation: the first start, a recovery, or a restore that an operator asked for."""

import contextlib
import os
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from etcd_agent.runtime.backup import plan, snapshot, staging, v2, v2_index
from etcd_agent.runtime.backup.plan import NoBackup
from etcd_agent.runtime.errors import AgentError, describe
from etcd_agent.runtime.etcd.client import Etcd
from etcd_agent.runtime.log import log, timestamp
from etcd_agent.runtime.member.local import DiskState, LocalMember
from etcd_agent.runtime.vault.bucket import Vault, VersionedRecord
from etcd_agent.runtime.vault.catalog import Segment, Snapshot, V2Dump, now_ms
from etcd_agent.runtime.vault.record import Generation, Outcome, Point, Record, Restore

# More than the lost writes can have used: a day at 10,000 a second, with the vault out of reach.
REVISION_GAP = 1_000_000_000


class Bootstrapper:
    def __init__(self, local: LocalMember, vault: Vault) -> None:
        self._local, self._vault = local, vault
        self._bad: set[str] = set()
        self._suspect: set[str] = set()

    def begin_generation(self, versioned: VersionedRecord) -> None:
        local = self._local
        self._check(versioned.record)
        record = self._vault.write(
            versioned, versioned.record.with_next_generation(local.me.address, local.entry())
        )
        local.discard()
        with tempfile.TemporaryDirectory(dir=local.scratch) as folder:
            build = Build(local, self._vault, record, Path(folder), self._bad)
            if record.restore:
                try:
                    generation = build.restore(record.restore)
                except Exception as error:  # The next pass recovers what the members saved.
                    request, cause = record.restore, describe(error)
                    self._vault.update(lambda now: now.without_restore(request, cause))
                    raise
            else:
                generation = build.recover(self._suspect) if record.history else build.empty()
        os.sync()
        self._vault.update(lambda now: _committed(now, record, generation))
        local.save_disk_state(
            DiskState(generation=record.generation, initial_cluster=f"{local.me.name}={local.peer_url}")
        )
        local.start()
        log("generation begun", **generation.model_dump(exclude={"began_at"}))

    def _check(self, record: Record) -> None:
        """Fails before the claim if there is no backup, or every pass would use up a generation."""
        if record.generation == 0 and any(Snapshot.listed(self._vault)):
            raise NoBackup("the vault has backups but no record: restore the record's last version")
        if record.history and not record.restore:
            chosen = plan.choose(self._vault, record, plan.newest(record), self._bad)
            if self._local.config.v2:
                v2.newest(self._vault, chosen.reaches.generation, self._bad)


def _committed(now: Record, claimed: Record, generation: Generation) -> Record:
    if now.generation != claimed.generation:
        raise AgentError(
            f"generation {now.generation} was claimed while {claimed.generation} was being built"
        )
    if claimed.restore and now.outcome and now.outcome.id == claimed.restore.id and now.outcome.error:
        raise AgentError("the restore was withdrawn while it was being built")
    now = now.replace(history=(*claimed.history, generation))
    return now.replace(restore=None, outcome=Outcome(id=claimed.restore.id)) if claimed.restore else now


class Build:
    """Puts a generation's data on the disk, and in the vault whatever recovering it would take."""

    def __init__(self, local: LocalMember, vault: Vault, record: Record, folder: Path, bad: set[str]) -> None:
        self._vault, self._record, self._folder, self._bad = vault, record, folder, bad
        token = f"{local.config.bucket}-{record.generation}"
        self._staging = staging.Staging(
            local.files, local.me.name, local.data, local.peer_url, token, local.config.v2
        )

    def empty(self) -> Generation:
        with self._staging.running() as etcd:
            return self._finish(etcd, v2.Keys(), "first start")

    def recover(self, suspect: set[str]) -> Generation:
        record = self._record
        chosen = plan.fetch(self._vault, record, plan.newest(record), self._folder, self._bad)
        keys = v2.newest(self._vault, chosen.reaches.generation, self._bad) if self._staging.v2 else v2.Keys()
        try:
            with self._rebuilt(chosen, keys) as etcd:
                generation = self._finish(etcd, keys, "recovery", continues=chosen.reaches)
        except snapshot.DataRefused:  # A damaged disk has a valid checksum. It is given up at the second try.
            (self._bad if chosen.snapshot.key in suspect else suspect).add(chosen.snapshot.key)
            raise
        lossy = chosen.reaches != record.sealed
        log(
            "recovered",
            **chosen.reaches.model_dump(),
            as_of=timestamp(chosen.time_ms / 1000),
            may_have_lost_writes=lossy,
            v2_index=keys.index,
            unusable=sorted(self._bad),
        )
        return generation.replace(lossy=lossy)

    def restore(self, request: Restore) -> Generation:
        keys = v2.decode(self._vault.get(request.v2)) if request.v2 else v2.Keys()
        source = (
            self._planned(request.point, set(request.unusable), keys)
            if request.point
            else self._uploaded(str(request.upload), keys)
        )
        with source as etcd:
            return self._finish(etcd, keys, "restore")

    def _planned(self, point: Point, bad: set[str], keys: v2.Keys) -> contextlib.AbstractContextManager[Etcd]:
        chosen = plan.fetch(self._vault, self._record, point, self._folder, bad)
        if chosen.reaches != point:
            raise NoBackup(f"the backups reach only revision {chosen.reaches.revision}")
        return self._rebuilt(chosen, keys)

    def _uploaded(self, key: str, keys: v2.Keys) -> contextlib.AbstractContextManager[Etcd]:
        path = plan.local(self._folder, key)
        self._vault.download(key, path)
        snapshot.verify(path)
        self._unpack(path, snapshot.revision(path), keys)
        return self._staging.running()

    @contextlib.contextmanager
    def _rebuilt(self, chosen: plan.Plan, keys: v2.Keys) -> Iterator[Etcd]:
        self._unpack(plan.local(self._folder, chosen.snapshot.key), chosen.snapshot.revision, keys)
        with self._staging.running() as etcd:
            staging.replay(etcd, chosen, self._folder)
            yield etcd

    def _unpack(self, path: Path, revision: int, keys: v2.Keys) -> None:
        highest = max(revision, self._highest_revision())
        self._staging.unpack(path, bump=highest + REVISION_GAP - revision)
        path.unlink()
        if self._staging.v2:
            last = self._record.history[-1].number if self._record.history else None
            highest = max([keys.index, *(each.index for each in V2Dump.listed(self._vault, last))])
            v2_index.set_index(self._staging.data, highest + REVISION_GAP)

    def _highest_revision(self) -> int:
        """The highest that any object in the vault names, damaged ones included."""
        if not self._record.history:
            return 0
        last = self._record.history[-1]
        known = max([last.start, *(each.revision for each in Snapshot.listed(self._vault, last.number))])
        return max([known, *(each.last for each in Segment.listed(self._vault, last.number, since=known))])

    def _finish(self, etcd: Etcd, keys: v2.Keys, reason: str, continues: Point | None = None) -> Generation:
        number = self._record.generation
        start = etcd.status().header.revision
        if start > 1:
            etcd.compact(start)  # Nobody may read or watch the half-replayed past.
        if self._staging.v2:
            v2.write(etcd, keys.nodes)
            keys = v2.read(etcd)
            self._vault.put(V2Dump(number, keys.index, now_ms()).key, keys.encode())
        if continues is None:
            etcd.save(path := self._folder / "first.db")
            revision = max(start, snapshot.revision(path))
            self._vault.upload(path, Snapshot(number, revision, etcd.auth_version(), now_ms()).key)
        return Generation(
            number=number, began_at=time.time(), start=start, continues=continues, reason=reason
        )
