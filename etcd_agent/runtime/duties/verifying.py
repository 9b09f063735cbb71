"""Verifies the newest backup: a follower rebuilds the backup, and compares the result with its live keys."""

import tempfile
import time
from pathlib import Path

from etcd_agent.runtime.backup import keyspace, plan, snapshot, v2
from etcd_agent.runtime.backup.rebuild import Damage, Rebuild
from etcd_agent.runtime.config import AgentConfig
from etcd_agent.runtime.errors import AgentError
from etcd_agent.runtime.files import require_space
from etcd_agent.runtime.log import log
from etcd_agent.runtime.member.local import LocalMember
from etcd_agent.runtime.member.observer import Observer
from etcd_agent.runtime.member.quota import SnapshotGuard
from etcd_agent.runtime.member.survey import leads
from etcd_agent.runtime.vault.bucket import Vault
from etcd_agent.runtime.vault.catalog import Snapshot
from etcd_agent.runtime.vault.record import Generation, Point, Record
from etcd_agent.runtime.vault.status import VERIFICATION_KEY, Verification, read_status, read_verification

# A new generation is first verified after this long, which gives it time to gain members and a snapshot.
FIRST_AFTER_SECONDS = 60
# A failed verification is repeated only after this long, so that its alarm has time to fire. The followers
# also take turns of this length, so that a follower that is unable to verify does not block the others.
REPEAT_SECONDS = 600
# A verification or a snapshot is reported as overdue this long after it was due.
OVERDUE_SECONDS = 2 * 3600
# A verification waits this long for the backups to reach the revision that it compares.
CATCH_UP_SECONDS = 600


def due_at(config: AgentConfig, generation: Generation, last: Verification | None) -> float:
    """Returns the Unix time at which the generation's next verification is due."""
    first = generation.began_at + min(FIRST_AFTER_SECONDS, config.verify_seconds)
    if last is None or last.generation != generation.number:
        return first
    return last.at + min(REPEAT_SECONDS if last.problem else config.verify_seconds, config.verify_seconds)


class Verifier:
    """Verifies the backup when that is due and this member has the turn. Only one thread uses an instance.

    Local trouble, such as a full disk, raises an error, and is never stored as a problem of the backup.
    """

    def __init__(self, local: LocalMember, vault: Vault, observer: Observer) -> None:
        self._local, self._vault, self._observer = local, vault, observer
        self._paused_until = 0.0

    def verify_if_due(self) -> None:
        local, record, disk = self._local, self._observer.last_record, self._local.disk
        if not (record and record.history and disk and disk.generation == record.history[-1].number):
            return
        if time.monotonic() < self._paused_until or not self._has_turn():
            return
        if time.time() < due_at(local.config, record.history[-1], read_verification(self._vault)):
            return
        if not any(Snapshot.of(self._vault, record.history[-1])):
            return
        self._paused_until = time.monotonic() + min(REPEAT_SECONDS, local.config.verify_seconds)
        with tempfile.TemporaryDirectory(dir=local.scratch) as folder:
            revision, problem = self._compare(record, Path(folder))
        local.require_generation(disk.generation)
        result = Verification(
            generation=disk.generation,
            revision=revision,
            at=time.time(),
            member=local.me.name,
            problem=problem,
        )
        self._vault.put(VERIFICATION_KEY, result.model_dump_json().encode())
        log("backup verified", generation=disk.generation, revision=revision, problem=problem)

    def _has_turn(self) -> bool:
        """Returns whether this member is the one to verify now.

        The followers take turns by the clock. The leader verifies only in a cluster of one member.
        """
        statuses = {address: each.status for address, each in self._observer.answers.items() if each.status}
        voters = sorted(address for address, each in statuses.items() if each.leader and not each.isLearner)
        if self._local.config.members > 1:
            voters = [address for address in voters if not leads(statuses[address])]
        if not voters:
            return False
        turn = int(time.time() // REPEAT_SECONDS)
        return voters[turn % len(voters)] == self._local.me.address

    def _compare(self, record: Record, folder: Path) -> tuple[int, str | None]:
        """Compares the rebuilt backup with this member's keys. Returns the revision, and any problem found.

        The member's keys are read from a snapshot, so that a compaction cannot remove the revision meanwhile.
        """
        with self._local.connect() as etcd:
            path = snapshot.take(etcd, folder, SnapshotGuard(etcd, self._local.config.quota_bytes).check)
            live_v2 = v2.read(etcd) if self._local.config.v2 else None
        size, live = path.stat().st_size, keyspace.summarize(path)
        path.unlink()
        require_space(folder, 2 * size)
        target = Point(generation=record.history[-1].number, revision=live.revision)
        if all(each.revision > live.revision for each in Snapshot.of(self._vault, record.history[-1])):
            raise AgentError("this member is behind the generation's first snapshot")
        self._await_backup(record, target)

        damage: Damage = {}
        rebuild = Rebuild(self._vault, record, folder, damage)
        try:
            reaches = rebuild.build(target, check_pages=True).reaches
            if live_v2 and v2.newest(self._vault, record.history[-1], damage).contradicts(live_v2):
                return live.revision, "its v2 keys differ from the member's"
        except plan.NoBackup as error:
            return live.revision, _describe_first(damage) or str(error)
        if damage:
            return live.revision, _describe_first(damage)
        if reaches != target:
            if self._backed_up_revision(record) >= live.revision:
                raise AgentError(f"revision {live.revision} is in a gap that a later snapshot covers")
            return live.revision, f"the backups end at revision {reaches.revision}"
        snapshot.etcdutl("snapshot", "status", str(rebuild.path))  # Check that etcd can read the file too.
        if (rebuilt := keyspace.summarize(rebuild.path)) != live:
            return live.revision, f"its {rebuilt.keys} keys differ from the member's {live.keys}"
        return live.revision, None

    def _await_backup(self, record: Record, target: Point) -> None:
        """Waits until the backups reach the target revision, or the leader reports that they do."""
        deadline = time.monotonic() + CATCH_UP_SECONDS
        while self._backed_up_revision(record) < target.revision:
            if (report := read_status(self._vault)) and report.backed_up_revision >= target.revision:
                return
            if time.monotonic() > deadline:
                raise AgentError(f"the leader has not backed up revision {target.revision}")
            time.sleep(1)

    def _backed_up_revision(self, record: Record) -> int:
        return plan.choose(self._vault, record, plan.newest(record)).reaches.revision


def _describe_first(damage: Damage) -> str | None:
    return next((f"{key} is damaged: {cause}" for key, cause in damage.items()), None)
