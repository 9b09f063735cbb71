"""`restore`: asks the agents, through the record, to begin a new generation from other data."""

import tempfile
import time
from argparse import Namespace
from pathlib import Path

from etcd_agent.runtime.backup import plan
from etcd_agent.runtime.vault.record import Record, Restore
from etcd_agent.runtime.vault.status import read_status
from platform_app.cli import sources
from platform_app.cli.cluster import POLL_SECONDS, Cluster, CommandError, is_current
from platform_app.cli.confirm import confirm


def restore(cluster: Cluster, arguments: Namespace) -> int:
    if arguments.v2_keys and not arguments.file:
        raise CommandError("--v2-keys goes with --file")
    if arguments.cancel:
        return _cancel(cluster)
    with tempfile.TemporaryDirectory() as folder:
        request = _prepare(cluster, arguments, Path(folder))
    return _carry_out(cluster, request)


def _prepare(cluster: Cluster, arguments: Namespace, folder: Path) -> Restore:
    record, report = _unless_busy(cluster.record_to_change()), cluster.last_status()
    silent = [each.name for each in report.members if not each.answering] if report else []
    if silent and is_current(report, record):
        raise CommandError(f"a restore waits for every member, and {silent[0]} is silent: replace it first")
    if arguments.file:
        source = sources.from_file(cluster, record, report, arguments, folder)
    else:
        print("Checking the backups.")
        source = sources.from_backups(cluster.vault, record, arguments, folder)
    print(f"This stops the cluster in {cluster.vault.bucket} and replaces all its data")
    print(f"with {source.description}.")
    confirm(cluster, arguments, "What it replaces is kept with the backups.", keys=0)
    return source.request()


def _carry_out(cluster: Cluster, request: Restore) -> int:
    cluster.vault.update(
        lambda now: _unless_busy(now).replace(restore=request) if _new(now, request) else now
    )
    print("Requested. The members carry on with it even if this command is interrupted.")
    record = _follow(cluster, request)
    print(f"Generation {record.generation} is serving. The other members are joining: see `status`.")
    if request.v2:
        print("Restart Contiv: its watches do not list the keys again by themselves.")
    try:
        replaced = plan.choose(
            cluster.vault, record, plan.newest(record.replace(history=record.history[:-1]))
        )
    except plan.NoBackup:
        print("The cluster had no usable data before, so there is nothing to undo.")
    else:
        print(f"To undo: etcd-eks-platform restore {cluster.options} --revision {replaced.reaches.revision}")
    return 0


def _cancel(cluster: Cluster) -> int:
    request = cluster.record_to_change().restore
    if request is None:
        raise CommandError("no restore is under way")
    outcome = cluster.vault.update(lambda now: now.without_restore(request, "it was cancelled")).outcome
    if outcome and outcome.id == request.id and not outcome.error:
        raise CommandError("the restore has just finished: undo it with --revision")
    print("Cancelled. The cluster is going back to its data: see `status`.")
    return 0


def _new(record: Record, request: Restore) -> bool:
    """False when a write whose reply was lost is being repeated."""
    return request.id not in {each.id for each in (record.restore, record.outcome) if each}


def _unless_busy(record: Record) -> Record:
    if record.restore:
        raise CommandError("another restore is under way: wait for it, or run `restore --cancel`")
    return record


def _follow(cluster: Cluster, request: Restore) -> Record:
    said = ""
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
        if (step := _step(record)) != said:
            print(said := step, flush=True)
        time.sleep(POLL_SECONDS)


def _step(record: Record) -> str:
    if not record.restore:
        return "Starting etcd on the restored data."
    if record.generation > record.history[-1].number:
        return f"Building generation {record.generation}."
    running = sum(not entry.stopped for entry in record.members.values())
    return (
        f"Members still to stop and save their data: {running}."
        if running
        else "Waiting for a member to begin."
    )
