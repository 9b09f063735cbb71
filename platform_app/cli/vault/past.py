"""Rebuilds etcd's database from the backups on the user's machine, as of a time or a revision."""

import contextlib
import itertools
import time
from argparse import Namespace
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from etcd_agent.runtime.backup import plan, v2
from etcd_agent.runtime.backup.present import known_end
from etcd_agent.runtime.backup.rebuild import Damage, Rebuild
from etcd_agent.runtime.errors import Corrupt
from etcd_agent.runtime.names import RUN_REPAIR
from etcd_agent.runtime.vault.bucket import Vault
from etcd_agent.runtime.vault.catalog import Segment, Snapshot, V2Dump
from etcd_agent.runtime.vault.record import Generation, Point, Record
from etcd_agent.runtime.vault.status import Status, read_status
from platform_app.cli.errors import CommandError
from platform_app.cli.terminal import progress
from platform_app.cli.terminal.text import moment, shell_word, warn
from platform_app.cli.vault.cluster import Cluster

SEE_BACKUPS = "`backups` lists what can be restored"


class Past(NamedTuple):
    """The cluster's data as of one point in its history, rebuilt locally."""

    path: Path
    """The rebuilt database file, without the checksum that ends a snapshot."""
    plan: plan.Plan
    dump: V2Dump | None
    """The backup of the v2 keys that goes with the database, or None if there are no v2 keys."""
    v2_keys: v2.Keys | None
    """The contents of `dump`."""
    unusable: tuple[str, ...]
    """The S3 keys of the backups that were skipped as damaged, or as newer than --time."""


def asked_for_or_newest(vault: Vault, record: Record, arguments: Namespace, folder: Path) -> Past:
    if arguments.time or arguments.revision is not None:
        return asked_for(vault, record, arguments, folder)
    return newest(vault, record, folder)


def newest(vault: Vault, record: Record, folder: Path) -> Past:
    """Rebuilds the newest revision that undamaged backups reach, and warns of whatever that leaves out."""
    damage: Damage = {}
    # Read the leader's report first. A later report could name a revision that was stored during the rebuild,
    # and that revision would look missing from the log.
    report = read_status(vault)
    rebuild = Rebuild(vault, record, folder, damage)
    with progress.step("Rebuilding the newest backup"):
        chosen = _rebuild_newest_usable(rebuild, record)
        end = chosen.reaches
        generation = record.find(end.generation)
        has_v2 = any(V2Dump.of(vault, generation))
        dump, keys = _newest_dump(vault, generation, damage) if has_v2 else (None, None)
        lacks_next = _lacks_next(vault, record, end, report, damage)
    _warn_of_damage(damage)
    for later in (each.number for each in record.history if each.number > end.generation):
        warn(f"generation {later} has no usable snapshot, and is left out")
    if lacks_next:
        warn(f"the log lacks revision {end.revision + 1}, so the later ones are left out")
    return Past(rebuild.path, chosen, dump, keys, tuple(damage))


def warn_of_v2_keys(vault: Vault, command: str) -> None:
    if any(V2Dump.listed(vault)):
        warn(f"this cluster has v2 keys, such as Contiv's, which `{command}` leaves out: `get` reads them")


def suggestion(cluster: Cluster, command: str, key: bytes, *options: str) -> str:
    """Returns a command line for the user to paste, which runs `command` on `key` in this cluster."""
    word = shell_word(key)
    rest = [*options, cluster.options]
    words = [*rest, "--", word] if key.startswith(b"-") else [word, *rest]
    return " ".join(["etcd-eks-platform", command, *words])


def _warn_of_damage(damage: Damage) -> None:
    for key, cause in sorted(damage.items()):
        if cause:
            warn(f"{key} was not used: {cause}")


def _lacks_next(vault: Vault, record: Record, point: Point, report: Status | None, damage: Damage) -> bool:
    """Returns whether the cluster wrote revisions after `point`, but the usable log lacks the next one."""
    generation = record.find(point.generation)
    went_on = known_end(record, generation, list(Snapshot.of(vault, generation)), report) > point.revision
    went_on = went_on or any(Segment.of(vault, generation, since=point.revision + 1))
    # Look for the next revision last. Otherwise a segment stored between the two reads would look like a gap.
    return went_on and not any(plan.follow(vault, generation, point.revision, bad=damage.keys()))


def _rebuild_newest_usable(rebuild: Rebuild, record: Record) -> plan.Plan:
    """Rebuilds the newest generation that has a usable snapshot, and returns the plan that was used.

    A replica's record can list a generation whose snapshot has not been copied yet.
    """
    for generation in reversed(record.history):
        with contextlib.suppress(plan.NoBackup):
            return rebuild.build(Point(generation=generation.number, revision=plan.END), check_pages=True)
    raise CommandError(f"the vault has no usable snapshot: {RUN_REPAIR}, and then `verify --all`")


def _newest_dump(vault: Vault, generation: Generation, damage: Damage) -> tuple[V2Dump, v2.Keys]:
    # `v2.newest` does not say which dump it read. It read the newest one that it did not add to `damage`.
    keys = v2.newest(vault, generation, damage)
    return next(each for each in v2.latest_first(vault, generation) if each.key not in damage), keys


def asked_for(vault: Vault, record: Record, arguments: Namespace, folder: Path) -> Past:
    """Rebuilds the point that --time or --revision names. Raises CommandError if the backups fall short."""
    when = arguments.time
    point = _at_time(vault, record, when) if when else _at_revision(record, arguments.revision)
    asked = f"--time {when.isoformat()}" if when else f"--revision {point.revision}"
    limit_ms = when.timestamp() * 1000 if when else plan.END
    generation = record.find(point.generation)
    snapshots = Snapshot.of(vault, generation)
    # Skip snapshots taken after the time asked for. Even at the same revision, such a snapshot can hold later
    # users and roles. The empty cause keeps these snapshots out of the warnings about damage.
    unusable: Damage = {
        each.key: "" for each in snapshots if each.time_ms > limit_ms and each.revision <= point.revision
    }
    rebuild = Rebuild(vault, record, folder, unusable)
    try:
        with progress.step(f"Rebuilding revision {point.revision}"):
            chosen = rebuild.build(point, check_pages=True)
    except plan.NoBackup as error:
        raise CommandError(f"no usable backup is as old as {asked}: {SEE_BACKUPS}") from error
    finally:
        _warn_of_damage(unusable)
    if chosen.reaches != point:
        raise CommandError(
            f"the backups reach revision {chosen.reaches.revision}, not {asked}: {SEE_BACKUPS}"
        )
    if when and _lacks_next(vault, record, point, read_status(vault), unusable):
        warn(f"the log lacks revision {point.revision + 1}, so changes made before {asked} may be left out")

    dump = keys = None
    if any(V2Dump.listed(vault)):
        # v2 keys have no revisions, so their backup is chosen by time. With --revision, `_v2_limit` gives
        # that time. The exception is a generation's last revision, which gets its newest v2 backup.
        if not when and plan.choose(vault, record, point.replace(revision=plan.END)).reaches != point:
            limit_ms = _v2_limit(vault, generation, chosen)
        dump, keys = _load_v2_dump(vault, generation, limit_ms, asked)
    return Past(rebuild.path, chosen, dump, keys, tuple(unusable))


def _v2_limit(vault: Vault, generation: Generation, chosen: plan.Plan) -> int:
    """Returns the time, in milliseconds, as of which to take the v2 keys for the rebuilt revision.

    That is normally when the revision was backed up. If there was no v2 backup yet, the first one is used,
    provided that no later revision was backed up before it.
    """
    first_ms = min((each.time_ms for each in V2Dump.of(vault, generation)), default=0)
    if first_ms > chosen.time_ms and backed_up_by(vault, generation, first_ms) == chosen.reaches.revision:
        return first_ms
    return chosen.time_ms


def _load_v2_dump(
    vault: Vault, generation: Generation, limit_ms: float, asked: str
) -> tuple[V2Dump, v2.Keys]:
    dump = max((each for each in V2Dump.of(vault, generation) if each.time_ms <= limit_ms), default=None)
    if dump is None:
        raise CommandError(f"no backup of the v2 keys is as old as {asked}: {SEE_BACKUPS}")
    try:
        return dump, v2.load(vault, generation, dump)
    except Corrupt as error:
        raise CommandError(f"{dump.key} is damaged: choose a time before {moment(dump.time_ms)}") from error


def _at_revision(record: Record, revision: int) -> Point:
    begun = [each for each in record.history if each.start <= revision]
    if not begun:
        raise CommandError(f"--revision {revision} is before the first backup: {SEE_BACKUPS}")
    return Point(generation=begun[-1].number, revision=revision)


def _at_time(vault: Vault, record: Record, when: datetime) -> Point:
    if when.timestamp() > time.time() + 1:
        raise CommandError(f"--time {when.isoformat()} is in the future: {SEE_BACKUPS}")
    begun = [each for each in record.history if each.began_ms <= when.timestamp() * 1000]
    if not begun:
        raise CommandError(f"--time {when.isoformat()} is before the first backup: {SEE_BACKUPS}")
    return Point(
        generation=begun[-1].number, revision=backed_up_by(vault, begun[-1], when.timestamp() * 1000)
    )


def backed_up_by(vault: Vault, generation: Generation, limit_ms: float) -> int:
    """Returns the generation's last revision that had been backed up by the time `limit_ms`."""
    revisions = [each.revision for each in Snapshot.of(vault, generation) if each.time_ms <= limit_ms]
    start = max(revisions, default=generation.start)
    steps = itertools.takewhile(
        lambda step: step.segment.time_ms <= limit_ms, plan.follow(vault, generation, start)
    )
    return max((step.revisions[-1] for step in steps), default=start)
