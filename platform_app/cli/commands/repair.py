"""The `repair` command, which brings back a vault's deleted or overwritten objects from S3's old versions."""

import contextlib
import tempfile
import time
from argparse import Namespace
from collections import Counter
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from etcd_agent.runtime.backup import traces
from etcd_agent.runtime.backup.pruning import Pruner
from etcd_agent.runtime.client_secret import read_secret
from etcd_agent.runtime.names import RECORD_KEY
from etcd_agent.runtime.tls.authority import CA_KEY
from etcd_agent.runtime.tls.certificates import TOKEN_KEY
from etcd_agent.runtime.vault.bucket import Vault, VersionedRecord
from etcd_agent.runtime.vault.catalog import Backup, Listed, Segment, Snapshot, V2Dump
from etcd_agent.runtime.vault.objects import Conflict, Versions
from etcd_agent.runtime.vault.parsing import Unreadable
from etcd_agent.runtime.vault.record import Generation, Record
from platform_app.cli.commands.verify import BackupCheck
from platform_app.cli.terminal.confirm import confirm
from platform_app.cli.terminal.progress import step
from platform_app.cli.vault.cluster import Cluster
from platform_app.cli.vault.lineage import UNKNOWN, completed

KINDS: dict[type[Backup], str] = {
    Snapshot: "snapshots",
    V2Dump: "backups of the v2 keys",
    Segment: "segments of the change log",
}
COPIES_AT_ONCE = 8


def repair(cluster: Cluster, arguments: Namespace) -> int:
    vault = cluster.vault
    print(f"Reading the old versions in {vault.bucket}.", flush=True)
    stored = _stored_backups(vault)
    with step("Looking for what was deleted or overwritten"):
        versioned = _find_record(vault)
        record = _completed(cluster, versioned.record)
        files = [
            each for key in (CA_KEY, TOKEN_KEY) for each in vault.versions(key) if _is_lost(vault, key, each)
        ]
        backups = _backups_to_bring_back(vault, record, stored)
    # A replica's record is never rewritten: no member reads it, and the commands can find the right record
    # among its old versions.
    rewrite = (versioned.slip or record != versioned.record) and not vault.is_replica()
    if not (rewrite or files or backups):
        print("Nothing needs repair.")
        return 0

    if rewrite:
        print(_describe_record(versioned, record))
    for each in files:
        print(f"{each.key} was {_harm(each)}. Its first version comes back.")
    for (kind, harm), count in Counter((type(each), _harm(stored[each.key])) for each in backups).items():
        print(f"{KINDS[kind].capitalize()} that were {harm} and come back: {count}.")
    confirm(cluster, arguments, "No version is deleted, and no running member stops.", keys=0)

    lost = [*files, *(stored[each.key] for each in backups)]
    with (
        step("Copying old versions back", "objects", lambda: len(lost)) as advance,
        ThreadPoolExecutor(COPIES_AT_ONCE) as pool,
    ):
        # The agents never rewrite these objects, so the oldest version is the right one. It is listed last.
        for _ in pool.map(lambda each: vault.store_again(each.key, each.stored[-1]), lost):
            advance(1)
    if rewrite:
        _write_record(vault, versioned, record)
    print(f"Repaired. Check it with: etcd-eks-platform verify --all {cluster.options}")
    return 0


def _stored_backups(vault: Vault) -> dict[str, Versions]:
    """Returns the versions of every backup that S3 still has, deleted backups included, by S3 key."""
    stored = {}
    with step("Listing old versions", "objects") as advance:
        for kind in KINDS:
            for each in vault.versions(f"{kind.FOLDER}/"):
                advance(1)
                if each.stored:
                    stored[each.key] = each
    return stored


def _find_record(vault: Vault) -> VersionedRecord:
    """Returns the newest record among S3's versions, or an empty record if no version can be parsed."""
    try:
        return vault.search()
    except Unreadable:
        return VersionedRecord(Record(), vault.head(RECORD_KEY).version)


def _completed(cluster: Cluster, record: Record) -> Record:
    """Returns the record with its missing generations added, and with recovery paused if there were any."""
    whole = completed(cluster.vault, record)
    if not whole.history and (traces.has_run(cluster.vault, record) or _has_filled_secret(cluster)):
        # A cluster has run here, but no backup shows its generation. Add a placeholder, because `restore
        # --file` needs a previous generation. Use the lowest possible number, because a running member
        # discards its data if the record lists a later generation than its own.
        lost = Generation(number=max(record.generation, 1), began_at=time.time(), start=1, reason=UNKNOWN)
        whole = record.replace(generation=lost.number, history=(lost,))
    # The members of an added generation are unknown. Pause recovery, because only an operator can confirm
    # that none of those members still runs.
    return record if whole == record else whole.replace(members={}, paused=True, restore=None)


def _has_filled_secret(cluster: Cluster) -> bool:
    secrets = cluster.session.client("secretsmanager")
    return any(read_secret(secrets, arn) for arn in cluster.secrets.values())


def _is_lost(vault: Vault, key: str, versions: Versions) -> bool:
    """Returns whether the object `key` was deleted, or now differs from its first version."""
    if versions.key != key or not versions.stored:
        return False
    return versions.deleted or (
        versions.overwritten and vault.get(key) != vault.get(key, versions.stored[-1])
    )


class SimulatedVault(Listed):
    """A listing of the backups, deleted ones included, on which the leader's pruning is replayed."""

    def tag(self, key: str, tags: Mapping[str, str]) -> None:
        """Does nothing, because only S3's lifecycle rules read the tags."""

    def delete(self, keys: Iterable[str]) -> int:
        doomed = set(keys)
        self.stored = [key for key in self.stored if key not in doomed]
        return len(doomed)


def _backups_to_bring_back(vault: Vault, record: Record, stored: Mapping[str, Versions]) -> list[Backup]:
    """Returns the backups that were overwritten with bad data, or deleted other than by pruning.

    They are in the order in which a recovery needs them: snapshots before the log, and the newest first.
    """
    kept = SimulatedVault(stored)
    snapshots = [each for generation in record.history for each in Snapshot.of(kept, generation)]
    retentions = [each.retention_seconds for each in record.members.values() if each.retention_seconds]
    # Replay the pruning that the leader did after its newest snapshot, so that pruned backups stay deleted.
    if snapshots and retentions:
        Pruner(kept, max(retentions)).prune(record, max(each.time_ms for each in snapshots))
    candidates = [
        each
        for kind in KINDS
        for generation in reversed(record.history)
        for each in reversed(list(kind.of(kept, generation)))
    ]
    with tempfile.TemporaryDirectory() as folder:
        check = BackupCheck(vault, record, Path(folder))
        return [
            each
            for each in candidates
            if stored[each.key].deleted or (stored[each.key].overwritten and not check.is_sound(each))
        ]


def _harm(versions: Versions) -> str:
    return "deleted" if versions.deleted else "overwritten"


def _describe_record(versioned: VersionedRecord, record: Record) -> str:
    if record == versioned.record:
        return f"{versioned.slip}. Its newest version comes back."
    return (
        f"No version of {RECORD_KEY} lists generation {record.history[-1].number}, so a new one is written.\n"
        "It lacks the certificates that were revoked since the last one that S3 still has, if any.\n"
        "Recovery is paused in it. Once you are sure that no earlier member still runs, run `resume`, "
        "or `restore --file` if that generation has no snapshot."
    )


def _write_record(vault: Vault, versioned: VersionedRecord, record: Record) -> None:
    """Writes the repaired record, unless a member changed or repaired it during the confirmation prompt."""
    now = _find_record(vault)
    if now.record == versioned.record and (now.slip or record != now.record):
        with contextlib.suppress(Conflict):
            vault.write(now, record)
