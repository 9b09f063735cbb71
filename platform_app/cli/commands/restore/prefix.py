"""The `restore --prefix` command, which restores some keys while the cluster keeps serving.

The command uploads the puts and deletes that undo the later changes, and the leader applies them.
"""

import itertools
import tempfile
import time
import uuid
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

from etcd_agent.runtime.backup import changes, present
from etcd_agent.runtime.etcd.api import pb
from etcd_agent.runtime.etcd.storage.database import Database
from etcd_agent.runtime.vault.catalog import UPLOADS, now_ms
from etcd_agent.runtime.vault.record import PrefixRestore, Record
from etcd_agent.runtime.vault.status import STALE_SECONDS, Limits
from platform_app.cli.errors import CommandError
from platform_app.cli.terminal import progress
from platform_app.cli.terminal.confirm import confirm
from platform_app.cli.terminal.text import counted, escaped, moment, shell_word
from platform_app.cli.vault import past
from platform_app.cli.vault.cluster import POLL_SECONDS, Cluster, is_current

LEASED_KEYS_CHANGE = "will change too, so a lock or an election can pass to a past holder"


def restore_prefix(cluster: Cluster, arguments: Namespace) -> int:
    if not arguments.prefix:
        raise CommandError("--prefix is empty: name the keys, or leave it out to restore every key")
    record, limits = _await_current_backup(cluster)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        path = folder / "changes"
        prefix = escaped(arguments.prefix)
        with progress.step("Comparing the past with the present"):
            then = past.asked_for(cluster.vault, record, arguments, folder)
            if (now := present.rebuild(cluster.vault, record, folder)) is None:
                raise CommandError(f"the last backups are damaged or missing: run `verify {cluster.options}`")
            leased = _write_changes(path, then.path, now.path, arguments)
        count = _print_changes(path, limits)
        if then.dump:
            print("This cluster also has v2 keys. --prefix does not touch them.")
        if leased:
            fate = (
                LEASED_KEYS_CHANGE
                if arguments.leased_keys
                else "will stay as now, unless you add --leased-keys"
            )
            print(f"{counted(leased, 'key')} with a lease {fate}.")
        goal = f"revision {then.plan.reaches.revision}, backed up {moment(then.plan.time_ms)}"
        if not count:
            print(f"Nothing to do: no {'other ' if leased else ''}key under {prefix} differs from {goal}.")
            return 0
        _require_room(path, limits)
        print(f"This makes the keys under {prefix} what they were at {goal}.")
        transactions = sum(1 for _ in changes.batches(changes.read(path), limits))
        if transactions > 1:
            print(f"It takes {transactions:,} transactions, so clients can see it half done.")
        remark = "No client is cut off, and a key that changes meanwhile is left."
        confirm(cluster, arguments, remark, keys=count)
        request = _follow(cluster, _submit_request(cluster, record, path), count, arguments)
        return _report(request, path)


def require_no_restore(record: Record) -> Record:
    """Returns the record unchanged, or raises CommandError if a restore of either kind is under way."""
    if record.restore or record.restoring_prefix:
        raise CommandError("another restore is under way: wait for it, or run `restore --cancel`")
    return record


def _await_current_backup(cluster: Cluster) -> tuple[Record, Limits]:
    """Waits until the backup holds every write made before this call. Returns the record and etcd's limits.

    The command reads the present keys from the backup, so a backup that lags would give the wrong changes.
    """
    began = time.time()
    with progress.step("Waiting for the leader to report that the backup is current"):
        while time.time() < began + STALE_SECONDS:
            record = require_no_restore(cluster.record_to_change())
            report = cluster.last_status()
            if report is None or not is_current(report, record):
                raise CommandError("--prefix needs a leader to write, and none is reporting: see `status`")
            if report.limits is None:
                raise CommandError(
                    "the members run an older release, which cannot restore a prefix: deploy this one first"
                )
            if report.backed_up_at >= began:
                return record, report.limits
            time.sleep(POLL_SECONDS)
    raise CommandError("the backup is behind the cluster, so the present keys are unknown: see `status`")


def _write_changes(path: Path, then: Path, now: Path, arguments: Namespace) -> int:
    """Writes to `path` the changes that take the keys under the prefix from database `now` back to `then`.

    Returns how many of the differing keys have a lease in either database.
    """
    leased = 0

    def wanted() -> Iterator[pb.Event]:
        nonlocal leased
        for difference in changes.differences(then, now, arguments.prefix):
            if difference.leased:
                leased += 1
            if difference.leased and not arguments.leased_keys:
                print(f"keep    {escaped(difference.key)}")
            else:
                yield difference.change

    with Database(then) as database:
        header = changes.RestoreHeader(leases=database.leases() if arguments.leased_keys else {})
    changes.write(path, header, wanted())
    return leased


def _require_room(path: Path, limits: Limits) -> None:
    if (needed := changes.added_bytes(changes.read(path))) > limits.room_bytes:
        raise CommandError(
            f"the database is too near its quota: these keys take {counted(needed, 'byte')}, and it has room "
            f"for {limits.room_bytes:,}. Deleted values take room too, so run `etcdctl compact` and "
            "`etcdctl defrag`, or raise etcd.memory_mib"
        )


def _print_changes(path: Path, limits: Limits) -> int:
    """Prints each change, and returns their number. Raises CommandError if one is too large for etcd."""
    count = 0
    for change in changes.read(path):
        key = escaped(change.kv.key)
        count += 1
        if not changes.fits([change], limits):
            raise CommandError(f"{key} is too large for one request: raise etcd.max_request_kib, and deploy")
        if change.type == pb.Event.PUT:
            print(f"put     {key}  ({counted(len(change.kv.value), 'byte')})")
        else:
            print(f"delete  {key}")
    return count


def _submit_request(cluster: Cluster, record: Record, path: Path) -> PrefixRestore:
    name = uuid.uuid4().hex
    request = PrefixRestore(id=name, generation=record.generation, upload=f"{UPLOADS}{now_ms()}-{name}.gz")
    cluster.vault.upload(path, request.upload)

    def ask(now: Record) -> Record:
        # The record may already have this request, because a write is retried if S3's reply is lost.
        repeated = now.prefix_restore and now.prefix_restore.id == name
        return now if repeated else require_no_restore(now).replace(prefix_restore=request)

    cluster.vault.update(ask)
    print("Requested. The leader carries on with it even if this command is interrupted.", flush=True)
    return request


def _follow(cluster: Cluster, request: PrefixRestore, count: int, arguments: Namespace) -> PrefixRestore:
    """Waits until the leader has ended the restore, and returns the final state of the request.

    The command to undo the restore is printed as soon as it is known, in case this command is interrupted.
    """
    with progress.step(f"Writing {counted(count, 'key')}"):
        while not request.ended:
            time.sleep(POLL_SECONDS)
            now = cluster.record().prefix_restore
            if now is None or now.id != request.id:
                raise CommandError("a later restore has taken this one's place: see `history`")
            if now.began_after and not request.began_after:
                options = f"--prefix={shell_word(arguments.prefix)} --revision {now.began_after}"
                leased = " --leased-keys" if arguments.leased_keys else ""
                print(f"To undo: etcd-eks-platform restore {cluster.options} {options}{leased}", flush=True)
            request = now
    return request


def _report(request: PrefixRestore, path: Path) -> int:
    """Prints the outcome, and returns the exit status, which is 1 if the leader skipped any key."""
    if request.error:
        written = "Some keys may have been written" if request.began_after else "Nothing was changed"
        raise CommandError(f"the restore has stopped: {request.error}. {written}")
    # `first_left` holds the positions in the file of the first few changes that the leader skipped.
    first = itertools.islice(changes.read(path), max(request.first_left, default=-1) + 1)
    for position, change in enumerate(first):
        if position in request.first_left:
            print(f"left    {escaped(change.kv.key)}")
    print(f"Restored {counted(request.done - request.left, 'key')}.")
    if request.left:
        print(f"Left {counted(request.left, 'key')} that changed meanwhile. Run this again to restore all.")
    return 1 if request.left else 0
