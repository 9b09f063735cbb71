"""Builds a new generation's data on the local disk, and uploads the backups needed to recover that data."""

import itertools
import tempfile
import time
import uuid
from pathlib import Path

from etcd_agent.runtime.backup import authentication, leased, plan, present, snapshot, traces, v2
from etcd_agent.runtime.backup.plan import NoBackup, Plan
from etcd_agent.runtime.backup.rebuild import Damage, Rebuild
from etcd_agent.runtime.backup.staging import Staging
from etcd_agent.runtime.etcd import users, versions
from etcd_agent.runtime.etcd.client import Etcd
from etcd_agent.runtime.etcd.snapshot_version import check_snapshot
from etcd_agent.runtime.etcd.storage import v2_store
from etcd_agent.runtime.etcd.storage.database import Database
from etcd_agent.runtime.files import require_space
from etcd_agent.runtime.log import log, timestamp
from etcd_agent.runtime.member.local import RESERVE_BYTES, LocalMember
from etcd_agent.runtime.tls.client_secrets import ClientSecrets
from etcd_agent.runtime.vault.bucket import Vault
from etcd_agent.runtime.vault.catalog import Backup, Segment, Snapshot, V2Dump, snapshot_metadata
from etcd_agent.runtime.vault.record import Generation, Point, Record, Restore

# A new generation starts this far above the highest known revision, so that it reuses no revision of a lost
# write. The gap is enough even if a whole day of 10,000 writes a second never reached the vault.
REVISION_GAP = 1_000_000_000


class Build:
    """One attempt to build the generation numbered `record.generation`. The caller deletes `folder`."""

    def __init__(
        self, local: LocalMember, vault: Vault, secrets: ClientSecrets, record: Record, folder: Path
    ) -> None:
        self._vault, self._record, self._folder = vault, record, folder
        self._config, self._secrets, self._v2 = local.config, secrets, local.config.v2
        token = f"{local.config.bucket}-{record.generation}"
        self._staging = Staging(local.files, local.me.name, local.data, local.peer_url, token)

    def empty(self) -> Generation:
        """Builds a new cluster's data, which has the declared users and no keys."""
        with self._staging.running() as etcd:
            self._set_users(etcd, passwords={})
            path = snapshot.take(etcd, self._folder)
        generation = self._generation(1, "first start")
        self._upload(path, generation)
        if self._v2:
            v2.store(self._vault, generation, v2.Keys())
        return generation

    def recover(self, damage: Damage, refused: set[str]) -> Generation:
        """Builds the latest state that the backups reach.

        `damage` and `refused` hold the bad backups that earlier attempts found. This attempt adds its own.
        """
        record, last = self._record, self._record.history[-1]
        # A member can upload a damaged database with a valid checksum. Only checking its pages and starting
        # etcd on it find such damage, and both are slow. They therefore run only after a sign of trouble:
        # an earlier attempt to begin a generation failed, or the last generation ended before its first
        # snapshot.
        earlier_claim_failed = record.generation > last.number + 1
        suspect = earlier_claim_failed or not any(Snapshot.of(self._vault, last))
        rebuild = Rebuild(self._vault, record, self._folder, damage)
        chosen = self._rebuild_latest(rebuild, damage, check_pages=suspect)
        if suspect:
            self._try_out(rebuild.path, chosen.snapshot.key, damage, refused)
        keys = self._v2_keys(record.find(chosen.reaches.generation), damage) if self._v2 else v2.Keys()
        self._apply_declared_access(rebuild.path)
        generation = self._generation(self._bump(rebuild.path), "recovery", chosen.reaches)
        self._unpack(rebuild.path, keys, generation)
        lossy = chosen.reaches != record.sealed
        log(
            "recovered",
            **chosen.reaches.model_dump(),
            as_of=timestamp(chosen.time_ms / 1000),
            may_have_lost_writes=lossy,
            v2_index=keys.index,
            unusable=sorted(damage),
        )
        return generation.replace(lossy=lossy, as_of=chosen.time_ms / 1000)

    def restore(self, request: Restore) -> Generation:
        """Builds the state that an operator asked for: a point in the backups, or an uploaded snapshot."""
        keys = v2.decode(self._vault.get(request.v2)) if request.v2 else v2.Keys()
        point = request.point or request.guarded_point
        path = self._rebuild_point(point, request) if point else self._download_upload(str(request.upload))
        if point and not request.leased_keys:
            keys = self._keep_leased_keys(path, keys, request)
        self._staging.try_out(path)
        if not self._config.access:
            authentication.keep_on(self._vault, self._record, path, self._config.clients)
        self._apply_declared_access(path)
        start = self._bump(path)
        snapshot.append_checksum(path)
        generation = self._generation(start, "restore")
        self._upload(path, generation)
        self._unpack(path, keys, generation)
        return generation

    def _rebuild_latest(self, rebuild: Rebuild, damage: Damage, *, check_pages: bool) -> Plan:
        """Rebuilds the latest state. Rebuilds again if it finds later backups among S3's old versions."""
        target = plan.newest(self._record)
        chosen = rebuild.build(target, check_pages=check_pages)
        end = chosen.reaches
        after: dict[type[Backup], str] = {
            Snapshot: chosen.snapshot.key,
            Segment: Segment.before(end.generation, end.revision + 1),
        }
        if keys := self._bring_back(after, damage):
            for key in keys:
                rebuild.local(key).unlink(missing_ok=True)
            return rebuild.build(target, check_pages=check_pages)
        return chosen

    def _v2_keys(self, generation: Generation, damage: Damage) -> v2.Keys:
        keys = v2.newest(self._vault, generation, damage)
        if self._bring_back({V2Dump: V2Dump.before(generation.number, keys.index + 1)}, damage):
            return v2.newest(self._vault, generation, damage)
        return keys

    def _bring_back(self, after: dict[type[Backup], str], damage: Damage) -> list[str]:
        """Brings deleted or overwritten backups back from their old versions in S3, and returns their keys.

        `after` gives, for each kind of backup, the key after which to look.
        """
        vault, record = self._vault, self._record
        keys = [key for kind in after for key in traces.bring_back(vault, record, kind, after[kind])]
        for key in keys:
            damage.pop(key, None)
        if keys:
            log("backups brought back", objects=len(keys))
        return keys

    def _try_out(self, path: Path, key: str, damage: Damage, refused: set[str]) -> None:
        """Starts a private etcd on the rebuilt database, and raises if that fails.

        The snapshot `key` is marked as damaged at its second failure. A failure does not count if etcd was
        killed or the disk is nearly full, because local trouble says nothing about the snapshot.
        """
        try:
            self._staging.try_out(path)
        except snapshot.ToolFailed as error:
            require_space(self._folder, path.stat().st_size + RESERVE_BYTES)
            if not error.killed:
                if key in refused:
                    damage[key] = "etcd refuses it"
                refused.add(key)
            raise

    def _rebuild_point(self, point: Point, request: Restore) -> Path:
        rebuild = Rebuild(self._vault, self._record, self._folder, dict.fromkeys(request.unusable, ""))
        if (reaches := rebuild.build(point, check_pages=True).reaches) != point:
            raise NoBackup(f"the backups reach only revision {reaches.revision}")
        return rebuild.path

    def _keep_leased_keys(self, path: Path, keys: v2.Keys, request: Restore) -> v2.Keys:
        """Replaces the leased keys in the restored data with those that the cluster had when it stopped.

        Changes the database at `path`, and returns the v2 keys with the same change. Every member has saved
        its disk by now, so the end of the backups is the state in which the cluster stopped.
        """
        with tempfile.TemporaryDirectory(dir=self._folder) as folder:
            latest = present.rebuild(self._vault, self._record, Path(folder))
            if latest is None:
                cause = "the last backups are damaged or missing, so the holders of leases are unknown"
                if request.needs_present:
                    raise NoBackup(cause)
                log("leased keys deleted", cause=cause)
            leased.keep_present(path, latest.path if latest else None)
        latest_nodes = latest.v2_keys.nodes if latest else ()
        return keys.replace(nodes=tuple(leased.keep_present_v2(keys.nodes, latest_nodes)))

    def _download_upload(self, key: str) -> Path:
        path = self._folder / "upload.db"
        self._vault.download(key, path)
        snapshot.verify(path)
        check_snapshot(path, versions.installed())
        return path

    def _apply_declared_access(self, path: Path) -> None:
        """Gives the database the users and rights that this deployment declares, before etcd serves it.

        Rights belong to the deployment and not to the data, so old data must not bring old rights back.
        """
        with Database(path) as database:
            was_declared = database.has_role(users.ENABLED_ROLE)
        if not (self._config.access or was_declared or self._record.deleted_users):
            return
        passwords = self._secrets.read_passwords(self._record)
        with self._staging.editing_users(path) as etcd:
            self._set_users(etcd, passwords)

    def _set_users(self, etcd: Etcd, passwords: dict[str, str]) -> None:
        for name in users.names(etcd) & {*self._record.deleted_users}:
            users.delete(etcd, name)
        users.declare(etcd, self._config, passwords)
        users.enable(etcd, self._config)
        users.keep_passwords(etcd, passwords)

    def _bump(self, path: Path) -> int:
        """Bumps the database's revision above any that a client has seen, and returns the new revision."""
        with Database(path, writable=True) as database:
            start = self._highest_revision(database.revision) + REVISION_GAP
            database.bump(start)
            database.commit(granted={})
        return start

    def _highest_revision(self, built: int) -> int:
        """Returns the highest revision of the `built` database and of all backups, even damaged ones."""
        if not self._record.history:
            return built
        vault, last = self._vault, self._record.history[-1]
        snapshots = Snapshot.listed_from(vault, last.number, 0)
        known = max([built, last.start, *(backup.revision for backup in snapshots)])
        return max([known, *(segment.last for segment in Segment.listed_from(vault, last.number, known))])

    def _upload(self, path: Path, generation: Generation) -> None:
        with Database(path) as database:
            first = Snapshot(generation.number, database.revision, database.auth_version, generation.began_ms)
        self._vault.upload(path, first.key, snapshot_metadata(generation))

    def _unpack(self, path: Path, keys: v2.Keys, generation: Generation) -> None:
        """Makes etcd's data directory from the database. With the v2 API on, adds and uploads the v2 keys."""
        self._staging.unpack(path)
        if self._v2:
            dumps = v2.latest_first(self._vault, self._record.history[-1])
            highest = max([keys.index, *(dump.index for dump in itertools.islice(dumps, 1))])
            index = v2_store.write(self._staging.data, keys.nodes, after=highest + REVISION_GAP)
            v2.store(self._vault, generation, keys.replace(index=index))

    def _generation(self, start: int, reason: str, continues: Point | None = None) -> Generation:
        return Generation(
            number=self._record.generation,
            id=uuid.uuid4().hex,
            began_at=time.time(),
            start=start,
            continues=continues,
            reason=reason,
        )
