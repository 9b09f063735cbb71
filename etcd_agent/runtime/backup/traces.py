"""What the vault's old versions tell a recovery: which generations have run, and what was deleted."""

from etcd_agent.runtime.backup.plan import NoBackup
from etcd_agent.runtime.names import RECORD_KEY, RUN_REPAIR
from etcd_agent.runtime.vault.bucket import Vault
from etcd_agent.runtime.vault.catalog import Backup, Segment, Snapshot
from etcd_agent.runtime.vault.record import Record
from etcd_agent.runtime.vault.status import STATUS_KEY, VERIFICATION_KEY


class RecordBehind(NoBackup):
    """The vault shows that the cluster got further than its record says."""


def has_run(vault: Vault, record: Record) -> bool:
    """Whether a cluster has served from a vault whose record has no history. Deleted objects count."""
    # A first start that failed leaves its claim and perhaps a snapshot, but none of these.
    served = [f"{Segment.FOLDER}/", STATUS_KEY, VERIFICATION_KEY]
    if record.generation == 0:
        served.append(RECORD_KEY)
    return any(any(vault.versions(key, limit=1)) for key in served) or bool(_unclaimed(vault, record))


def next_generation(vault: Vault, record: Record) -> int:
    """A number that no backup has had. Raises RecordBehind if the record lacks a generation of its own."""
    unclaimed = _unclaimed(vault, record)
    began_ms = record.history[-1].began_ms if record.history else 0
    if later := [each.generation for each in unclaimed if each.stored_ms > began_ms]:
        raise RecordBehind(f"{RECORD_KEY} is older than the backups of generation {later[0]}: {RUN_REPAIR}")
    return 1 + max([record.generation, *(each.generation for each in unclaimed)])


def _unclaimed(vault: Vault, record: Record) -> list[Backup]:
    """The snapshots, and the first segment, of generations after the last one that the record claims."""
    after = record.generation + 1
    snapshots = vault.versions(f"{Snapshot.FOLDER}/", Snapshot.before(after))
    segments = vault.versions(f"{Segment.FOLDER}/", Segment.before(after), limit=1)
    return [*Snapshot.parsed(each.key for each in snapshots), *Segment.parsed(each.key for each in segments)]


def bring_back(vault: Vault, record: Record, kind: type[Backup], generation: int, reached: int) -> list[str]:
    """Undoes deletions and overwrites of the backups after a revision or a v2 index. Returns their keys.

    Pruning never deletes those, and no backup is written twice, so each one's first version is the right one.
    """
    began_ms = {each.number: each.began_ms for each in record.history}
    later = vault.versions(f"{kind.FOLDER}/", kind.before(generation, reached + 1))
    harmed = {each.key: each.stored for each in later if each.stored and (each.deleted or each.overwritten)}
    keys = [
        each.key
        for each in kind.parsed(harmed)
        if each.generation in began_ms and each.stored_ms >= began_ms[each.generation]
    ]
    for key in keys:
        vault.store_again(key, harmed[key][-1])
    return keys
