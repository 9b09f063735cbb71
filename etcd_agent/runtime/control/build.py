"""Puts a generation's data on the disk, and in the vault whatever recovering it would take."""

import itertools
import time
from pathlib import Path

from etcd_agent.runtime.attempts import outcome
from etcd_agent.runtime.backup import plan, snapshot, v2
from etcd_agent.runtime.backup.plan import NoBackup
from etcd_agent.runtime.backup.rebuild import Damage, Rebuild
from etcd_agent.runtime.backup.staging import Staging
from etcd_agent.runtime.etcd import users, versions
from etcd_agent.runtime.etcd.client import Etcd
from etcd_agent.runtime.etcd.storage import v2_store
from etcd_agent.runtime.etcd.storage.database import Database
from etcd_agent.runtime.files import require_space
from etcd_agent.runtime.log import log, timestamp
from etcd_agent.runtime.member.local import RESERVE_BYTES, LocalMember
from etcd_agent.runtime.tls.client_secrets import ClientSecrets
from etcd_agent.runtime.vault.bucket import Vault
from etcd_agent.runtime.vault.catalog import Segment, Snapshot, V2Dump, now_ms
from etcd_agent.runtime.vault.record import Generation, Point, Record, Restore

# More than the lost writes can have used: a day at 10,000 a second, with the vault out of reach.
REVISION_GAP = 1_000_000_000


class Build:
    def __init__(
        self, local: LocalMember, vault: Vault, secrets: ClientSecrets, record: Record, folder: Path
    ) -> None:
        self._vault, self._record, self._folder = vault, record, folder
        self._config, self._secrets, self._v2 = local.config, secrets, local.config.v2
        token = f"{local.config.bucket}-{record.generation}"
        self._staging = Staging(local.files, local.me.name, local.data, local.peer_url, token)

    def empty(self) -> Generation:
        with self._staging.running() as etcd:
            self._keep_users(etcd, passwords={})
            path = snapshot.take(etcd, self._folder)
        self._upload(path)
        self._put_v2(v2.Keys())
        return self._generation(1, "first start")

    def recover(self, damage: Damage, refused: set[str]) -> Generation:
        record, last = self._record, self._record.history[-1]
        # A damaged disk is saved with a valid checksum. It shows when an attempt fails, or never serves.
        tried = record.generation > last.number + 1 or not any(Snapshot.listed(self._vault, last.number))
        rebuild = Rebuild(self._vault, record, self._folder, damage)
        chosen = rebuild.build(plan.newest(record), check_pages=tried)
        if tried:
            self._try_out(rebuild.path, chosen.snapshot.key, damage, refused)
        keys = v2.newest(self._vault, chosen.reaches.generation, damage) if self._v2 else v2.Keys()
        self._declare(rebuild.path)
        start = self._bump(rebuild.path)
        self._unpack(rebuild.path, keys)
        lossy = chosen.reaches != record.sealed
        log(
            "recovered",
            **chosen.reaches.model_dump(),
            as_of=timestamp(chosen.time_ms / 1000),
            may_have_lost_writes=lossy,
            v2_index=keys.index,
            unusable=sorted(damage),
        )
        return self._generation(start, "recovery", chosen.reaches).replace(
            lossy=lossy, as_of=chosen.time_ms / 1000
        )

    def restore(self, request: Restore) -> Generation:
        keys = v2.decode(self._vault.get(request.v2)) if request.v2 else v2.Keys()
        path = self._planned(request.point, request) if request.point else self._uploaded(str(request.upload))
        self._staging.try_out(path)
        self._declare(path)
        start = self._bump(path)
        snapshot.append_checksum(path)
        self._upload(path)
        self._unpack(path, keys)
        return self._generation(start, "restore")

    def _try_out(self, path: Path, key: str, damage: Damage, refused: set[str]) -> None:
        """The snapshot is blamed if etcd twice ends by itself on it, with disk to spare."""
        try:
            self._staging.try_out(path)
        except snapshot.ToolFailed as error:
            require_space(self._folder, path.stat().st_size + RESERVE_BYTES)
            if not error.killed:
                if key in refused:
                    damage[key] = "etcd refuses it"
                refused.add(key)
            raise

    def _planned(self, point: Point, request: Restore) -> Path:
        rebuild = Rebuild(self._vault, self._record, self._folder, dict.fromkeys(request.unusable, ""))
        if (reaches := rebuild.build(point, check_pages=True).reaches) != point:
            raise NoBackup(f"the backups reach only revision {reaches.revision}")
        return rebuild.path

    def _uploaded(self, key: str) -> Path:
        self._vault.download(key, path := self._folder / "upload.db")
        snapshot.verify(path)
        versions.check_snapshot(path, versions.installed())
        return path

    def _declare(self, path: Path) -> None:
        """Who may do what belongs to the deployment, so it is put right before etcd serves this data."""
        with Database(path) as database:
            was_declared = database.has_role(users.ENABLED_ROLE)
        if not (self._config.access or was_declared or self._record.deleted_users):
            return
        passwords = outcome("reading the passwords", lambda: self._secrets.read_passwords(self._record))
        with self._staging.editing_users(path) as etcd:
            # Without Secrets Manager they stay as they were, until the leader can read them.
            self._keep_users(etcd, {} if isinstance(passwords, Exception) else passwords)

    def _keep_users(self, etcd: Etcd, passwords: dict[str, str]) -> None:
        for name in users.names(etcd) & {*self._record.deleted_users}:
            users.delete(etcd, name)
        users.declare(etcd, self._config, passwords)
        users.enable(etcd, self._config)
        users.keep_passwords(etcd, passwords)

    def _bump(self, path: Path) -> int:
        with Database(path, writable=True) as database:
            start = self._highest_revision(database.revision) + REVISION_GAP
            database.bump(start)
            database.commit(granted={})
        return start

    def _highest_revision(self, built: int) -> int:
        """The highest that any object in the vault names, damaged ones included."""
        if not self._record.history:
            return built
        last = self._record.history[-1]
        known = max(
            [built, last.start, *(each.revision for each in Snapshot.listed(self._vault, last.number))]
        )
        return max([known, *(each.last for each in Segment.listed(self._vault, last.number, since=known))])

    def _upload(self, path: Path) -> None:
        with Database(path) as database:
            first = Snapshot(self._record.generation, database.revision, database.auth_version, now_ms())
        self._vault.upload(path, first.key)

    def _unpack(self, path: Path, keys: v2.Keys) -> None:
        self._staging.unpack(path)
        if self._v2:
            dumps = v2.latest_first(self._vault, self._record.history[-1].number)
            highest = max([keys.index, *(each.index for each in itertools.islice(dumps, 1))])
            index = v2_store.write(self._staging.data, keys.nodes, after=highest + REVISION_GAP)
            self._put_v2(keys.replace(index=index))

    def _put_v2(self, keys: v2.Keys) -> None:
        if self._v2:
            self._vault.put(V2Dump(self._record.generation, keys.index, now_ms()).key, keys.encode())

    def _generation(self, start: int, reason: str, continues: Point | None = None) -> Generation:
        return Generation(
            number=self._record.generation,
            began_at=time.time(),
            start=start,
            continues=continues,
            reason=reason,
        )
