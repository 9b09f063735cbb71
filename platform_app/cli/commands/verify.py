"""The `verify` command, which checks on the user's machine that the backups can be rebuilt."""

import tempfile
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

from etcd_agent.runtime.backup import changelog, plan, v2
from etcd_agent.runtime.backup.rebuild import Damage, Damaged, Rebuild, blaming
from etcd_agent.runtime.vault.bucket import Vault
from etcd_agent.runtime.vault.catalog import Backup, Segment, Snapshot, V2Dump
from etcd_agent.runtime.vault.record import Generation, Record
from etcd_agent.runtime.vault.status import Status
from platform_app.cli.terminal.progress import step
from platform_app.cli.terminal.text import moment
from platform_app.cli.vault.cluster import Cluster

SEGMENTS_AT_ONCE = 500


def verify(cluster: Cluster, arguments: Namespace) -> int:
    record = cluster.history()
    with tempfile.TemporaryDirectory() as folder:
        check = BackupCheck(cluster.vault, record, Path(folder))
        with step("Rebuilding the newest backup"):
            problems = list(check.newest(cluster.last_status()))
        if arguments.all:
            problems += [problem for generation in record.history for problem in check.generation(generation)]
    problems = [*(f"{key} is damaged: {cause}" for key, cause in sorted(check.damage.items())), *problems]
    print("\n".join(f"Problem: {problem}" for problem in dict.fromkeys(problems)) or "Nothing is damaged.")
    return 1 if problems else 0


class BackupCheck:
    """Checks a vault's backups by downloading and reading them.

    `newest` and `generation` yield a message for each thing that is missing. Damaged objects are collected in
    `damage`.
    """

    def __init__(self, vault: Vault, record: Record, folder: Path) -> None:
        self._vault = vault
        self._record = record
        self.damage: Damage = {}
        self._rebuild = Rebuild(vault, record, folder, self.damage)
        self._after_gap: set[Segment] = set()
        """The segments whose headers say that the leader may have skipped the revisions just before them."""

    def newest(self, report: Status | None) -> Iterator[str]:
        """Rebuilds the newest backup, and yields a problem if it ends earlier than it should."""
        target = plan.newest(self._record)
        try:
            chosen = self._rebuild.build(target, check_pages=True)
            if any(V2Dump.listed(self._vault)):
                v2.newest(self._vault, self._record.find(chosen.reaches.generation), self.damage)
        except plan.NoBackup as error:
            yield str(error)
            return
        end = chosen.reaches
        print(f"Rebuilt revision {end.revision}, backed up {moment(chosen.time_ms)}.")
        if end.generation != target.generation:
            yield (
                f"generation {target.generation} has no usable snapshot, "
                "and the backups of the generation that it was recovered from are incomplete"
            )
        generation = self._record.find(end.generation)
        later = next(Segment.of(self._vault, generation, since=end.revision + 1), None)
        if later and later.first > end.revision + 1:
            yield _gap_message(end.generation, end.revision, later)
        elif report and report.generation == end.generation and end.revision < report.backed_up_revision:
            short = f"the backups end before revision {report.backed_up_revision}, which the leader stored"
            if self._vault.is_replica():
                print(f"Note: {short}. It may be on its way.")
            else:
                yield short

    def generation(self, generation: Generation) -> Iterator[str]:
        """Reads every backup of the generation, and yields a problem for each unexplained gap in its log."""
        number = generation.number
        vault = self._vault
        with step(f"Listing the backups of generation {number}"):
            snapshots = list(Snapshot.of(vault, generation))
            segments = list(Segment.of(vault, generation))
            full = [*snapshots, *V2Dump.of(vault, generation)]
        with step(f"Reading generation {number}", "backups", lambda: len(full) + len(segments)) as advance:
            for each in full:
                self._read(each)
                advance(1)
            for at in range(0, len(segments), SEGMENTS_AT_ONCE):
                batch = segments[at : at + SEGMENTS_AT_ONCE]
                self._rebuild.fetch_segments(each.key for each in batch)
                for segment in batch:
                    self._read(segment)
                    self._rebuild.local(segment.key).unlink(missing_ok=True)
                    advance(1)
        if not (snapshots or segments):
            return  # The leader has pruned all of this generation's backups.
        print(f"Read generation {number}: {len(snapshots)} snapshots and {len(segments)} segments.")
        if not (snapshots or generation.continues):
            yield f"generation {number} has a log but no snapshot"
        reached = snapshots[0].revision if snapshots else generation.start
        for segment in sorted(segments, key=lambda each: each.first):
            if segment.first > reached + 1:
                snapshot_covers_gap = any(each.revision + 1 >= segment.first for each in snapshots)
                if segment in self._after_gap and snapshot_covers_gap:
                    print(f"Note: {_gap_message(number, reached, segment)}. A snapshot covers that gap.")
                else:
                    yield _gap_message(number, reached, segment)
            reached = max(reached, segment.last)

    def is_sound(self, backup: Backup) -> bool:
        if isinstance(backup, Segment):
            self._rebuild.fetch_segments([backup.key])
        self._read(backup)
        self._rebuild.local(backup.key).unlink(missing_ok=True)
        return backup.key not in self.damage

    def _read(self, backup: Backup) -> None:
        """Reads the backup, and adds it to `damage` if it is damaged. A segment must be fetched first."""
        try:
            with blaming(backup.key):
                if isinstance(backup, Snapshot):
                    self._rebuild.fetch_snapshot(backup, check_pages=True)
                elif isinstance(backup, Segment):
                    if self._rebuild.header(backup).after_gap is not False:
                        self._after_gap.add(backup)
                    for _ in changelog.events(self._rebuild.local(backup.key), backup):
                        pass
                elif isinstance(backup, V2Dump):
                    v2.load(self._vault, self._record.find(backup.generation), backup)
        except Damaged as error:
            # A backup that no longer exists is not damaged: the leader may have pruned it since the listing.
            if self._vault.etag(backup.key):
                self.damage[error.key] = error.cause


def _gap_message(generation: int, reached: int, following: Segment) -> str:
    return f"the log of generation {generation} lacks revisions {reached + 1} to {following.first - 1}"
