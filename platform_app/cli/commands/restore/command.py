"""The `restore` command.

To restore the whole cluster, the command writes a request into the record. The agents then stop, and begin a
new generation from the requested data.
"""

import tempfile
import time
from argparse import Namespace
from pathlib import Path

from etcd_agent.runtime.backup import plan
from etcd_agent.runtime.vault.record import PrefixRestore, Record, Restore
from etcd_agent.runtime.vault.status import read_status
from platform_app.cli.commands.restore import impact, sources
from platform_app.cli.commands.restore.prefix import LEASED_KEYS_CHANGE, require_no_restore, restore_prefix
from platform_app.cli.errors import CommandError
from platform_app.cli.terminal import progress
from platform_app.cli.terminal.confirm import confirm
from platform_app.cli.terminal.text import counted
from platform_app.cli.vault.cluster import POLL_SECONDS, Cluster, is_current

CANCELLED = "it was cancelled"


def restore(cluster: Cluster, arguments: Namespace) -> int:
    if arguments.v2_keys and not arguments.file:
        raise CommandError("--v2-keys goes with --file")
    if arguments.cancel:
        return _cancel(cluster)
    if arguments.prefix is not None:
        if arguments.file:
            raise CommandError("--prefix goes with --time or --revision: --file replaces every key")
        return restore_prefix(cluster, arguments)
    with tempfile.TemporaryDirectory() as folder:
        request = _prepare(cluster, arguments, Path(folder))
    return _carry_out(cluster, request)


def _prepare(cluster: Cluster, arguments: Namespace, folder: Path) -> Restore:
    """Checks the data to restore, shows what will change, asks for confirmation, and returns the request."""
    record = require_no_restore(cluster.record_to_change())
    report = cluster.last_status()
    keeps_leased = not (arguments.file or arguments.leased_keys)
    # A report without `limits` comes from an older release, whose restore cannot leave leased keys alone.
    if keeps_leased and report and is_current(report, record) and report.limits is None:
        raise CommandError(
            "the members run an older release, which would hand locks and elections to their past holders: "
            "deploy this one first, or accept that with --leased-keys"
        )
    silent = [each.name for each in report.members if not each.answering] if report else []
    if silent and is_current(report, record):
        raise CommandError(f"a restore waits for every member, and {silent[0]} is silent: replace it first")
    with progress.step("Comparing the data to restore with the present keys"):
        if arguments.file:
            source = sources.from_file(cluster, record, report, arguments, folder)
        else:
            source = sources.from_backups(cluster.vault, record, arguments, folder)
        effect = impact.of(source, cluster.vault, record, folder)

    print(f"This stops the cluster and replaces all its data with {source.description}.")
    if not effect.present_is_known:
        print("The last backups are damaged or missing, so the present keys are unknown, and count as none.")
        print(f"To bring those backups back first, run: etcd-eks-platform repair {cluster.options}")
    if effect.leased:
        print(
            f"{counted(effect.leased, 'key')} with a lease {_leased_fate(effect, keeps_leased=keeps_leased)}."
        )
    keys = effect.unleased if keeps_leased else effect.unleased + effect.leased
    confirm(cluster, arguments, "What it replaces is kept with the backups.", keys=keys)
    return source.request().replace(needs_present=effect.present_is_known)


def _leased_fate(effect: impact.Impact, *, keeps_leased: bool) -> str:
    if not keeps_leased:
        return LEASED_KEYS_CHANGE
    return "will stay as now" if effect.present_is_known else "will be deleted, because the holder is unknown"


def _carry_out(cluster: Cluster, request: Restore) -> int:
    """Writes the request into the record, waits for the restore, and prints how to undo it."""

    def add_request(now: Record) -> Record:
        return now if _has_request(now, request) else require_no_restore(now).replace(restore=request)

    cluster.vault.update(add_request)
    print("Requested. The members carry on with it even if this command is interrupted.")
    with progress.step("Restoring"):
        record = _follow(cluster, request)
    print(f"Generation {record.generation} is serving. The other members are joining: see `status`.")
    if request.v2:
        print("Restart Contiv: its watches do not list the keys again by themselves.")
    # Look up the restore's generation, which is not the newest if a recovery has already followed it.
    restored = max(each.number for each in record.history if each.reason == "restore")
    before = record.replace(history=tuple(each for each in record.history if each.number < restored))
    try:
        replaced = plan.choose(cluster.vault, record, plan.newest(before))
    except plan.NoBackup:
        print("The cluster had no usable data before, so there is nothing to undo.")
    else:
        leased = " --leased-keys" if request.leased_keys or request.upload else ""
        options = f"--revision {replaced.reaches.revision}{leased}"
        print(f"To undo: etcd-eks-platform restore {cluster.options} {options}")
    return 0


def _cancel(cluster: Cluster) -> int:
    record = cluster.record_to_change()
    if record.restoring_prefix:
        return _cancel_prefix(cluster, record.restoring_prefix)
    if (request := record.restore) is None:
        raise CommandError("no restore is under way")
    outcome = cluster.vault.update(lambda now: now.without_restore(request, CANCELLED)).outcome
    if outcome and outcome.id == request.id and not outcome.error:
        raise CommandError("the restore has just finished: undo it with --revision")
    print("Cancelled. The cluster is going back to its data: see `status`.")
    return 0


def _cancel_prefix(cluster: Cluster, request: PrefixRestore) -> int:
    def cancel(record: Record) -> Record:
        now = record.restoring_prefix
        if now is None or now.id != request.id:
            return record
        return record.replace(prefix_restore=now.replace(ended=True, error=CANCELLED))

    ended = cluster.vault.update(cancel).prefix_restore
    if ended is None or ended.id != request.id or ended.error != CANCELLED:
        raise CommandError("the restore has just ended by itself: see `history`")
    if ended.began_after:
        print("Cancelled. The leader stops within a second, and the keys that it has written stay.")
        print(f"To undo them, restore the same --prefix with --revision {ended.began_after}.")
    else:
        print("Cancelled. Nothing was changed.")
    return 0


def _has_request(record: Record, request: Restore) -> bool:
    """Returns whether the record already has the request or its outcome.

    That happens when a write succeeded, but is retried because S3's reply was lost.
    """
    return request.id in {each.id for each in (record.restore, record.outcome) if each}


def _follow(cluster: Cluster, request: Restore) -> Record:
    """Prints the restore's progress until a leader reports on the restored data, and returns the record."""
    last_printed = ""
    while True:
        record = cluster.record()
        if record.outcome and record.outcome.id == request.id:
            if record.outcome.error:
                raise CommandError(
                    f"the restore failed, and the cluster is going back to its data: {record.outcome.error}"
                )
            if is_current(read_status(cluster.vault), record):
                return record
        elif record.restore != request:
            raise CommandError("a later restore has taken this one's place: see `status`")
        phase = _describe_phase(record)
        if phase != last_printed:
            print(phase, flush=True)
            last_printed = phase
        time.sleep(POLL_SECONDS)


def _describe_phase(record: Record) -> str:
    if not record.restore:
        return "Starting etcd on the restored data."
    if record.generation > record.history[-1].number:
        return f"Building generation {record.generation}."
    running = sum(not entry.stopped for entry in record.members.values())
    if running:
        return f"Members still to stop and save their data: {running}."
    return "Waiting for a member to begin."
