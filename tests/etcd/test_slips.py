"""Tests operators' mistakes: deleting the vault's objects, putting back an old record, reducing memory."""

import pytest

from etcd_agent.runtime.names import RECORD_KEY
from etcd_agent.runtime.vault.record import Record
from tests.etcd.clients import gateway

pytestmark = pytest.mark.drill


def stays_down(bed):
    """Starts tasks, waits until one asks for `repair` in its log, and asserts that none is healthy."""
    bed.scheduler.launching = True
    bed.until(lambda: any(task.said("etcd-eks-platform repair") for task in bed.tasks), "the cure")
    assert not any(task.probe() for task in bed.tasks)


def test_a_vault_that_is_emptied_while_nothing_runs_starts_no_cluster_until_it_is_repaired(new_bed):
    bed = new_bed(members=1).start()
    authority, shipped = bed.vault.get("ca.pem"), bed.shipped()
    bed.lose_all()
    bed.empty_vault()
    stays_down(bed)
    assert "no snapshot to recover from: run `etcd-eks-platform repair`" in bed.command("status", status=1)
    assert (bed.vault.get("ca.pem"), bed.record.generation) == (authority, 1)

    assert "Snapshots that were deleted and come back: 1." in bed.command("repair", answer="yes\n")
    bed.verify(may_lose=lambda write: write.acknowledged > shipped, generations=2)

    # With the old versions gone too, only the client's filled secret shows that a cluster has run.
    bed.command("export", "last.db")
    bed.lose_all()
    bed.purge("")
    stays_down(bed)
    assert bed.vault.etag(RECORD_KEY) is None
    assert "restore --file" in bed.command("repair", "--yes")
    undo = bed.command("restore", "--yes", "--file", "last.db")
    assert "nothing to undo" in undo
    with bed.settle().client() as client:
        assert bed.writers.writes[0].key in client.read()


def test_a_recovery_brings_back_the_end_of_the_log_by_itself(new_bed):
    bed = new_bed(members=1).start()
    bed.more_writes(40)
    shipped = bed.shipped()
    bed.lose_all()
    first, *rest = bed.segments()
    bed.vault.put(first.key, b"junk")
    bed.vault.delete([RECORD_KEY, *(each.key for each in rest)])
    bed.verify(may_lose=lambda write: write.acknowledged > shipped, generations=2)
    assert bed.lines("recovered")[0]["unusable"] == []


def test_a_running_cluster_heals_an_emptied_vault_and_then_one_with_no_old_versions(bed):
    for empty in (bed.empty_vault, lambda: bed.purge("")):
        bed.shipped()
        tasks, snapshots = bed.tasks, len(bed.lines("snapshot taken"))
        empty()
        assert "All is well" not in bed.command("status", status=None)
        bed.until(lambda before=snapshots: len(bed.lines("snapshot taken")) > before, "a new snapshot")
        stored = Record.model_validate_json(bed.vault.get(RECORD_KEY))
        assert {entry.name for entry in stored.members.values()} == {task.id for task in tasks}
        bed.kill(bed.followers()[0])
        bed.verify()
    bed.until(lambda: any(line.get("BackupUnproven") for line in bed.lines("metrics")), "the alarm's metric")
    shipped = bed.shipped()
    bed.lose_all()
    bed.verify(may_lose=lambda write: write.acknowledged > shipped, generations=2)


def test_a_record_from_before_a_recovery_and_a_revocation_is_never_believed(new_bed):
    bed = new_bed(members=1, clients=["default", "leaky"], enforce_access=False).start()
    leaked = bed.until(lambda: bed.stack.secret("leaky"), "the secret")
    old = bed.vault.get(RECORD_KEY)
    bed.stop_all()
    bed.settle().command("revoke", "--client", "leaky", "--yes")
    bed.more_writes()

    bed.vault.put(RECORD_KEY, old)
    bed.stop_all()
    bed.vault.put(RECORD_KEY, old)
    assert "cluster.json was overwritten" in bed.command("status", status=1)
    bed.verify(generations=3)
    assert [each.number for each in bed.record.history] == [1, 2, 3]
    assert not gateway.admitted(bed, leaked)

    # Simulate a week later, when S3 has expired the record's other versions. Only the backups then show that
    # the record is out of date.
    bed.stop_all()
    bed.purge(RECORD_KEY)
    bed.vault.put(RECORD_KEY, old)
    stays_down(bed)
    assert "lists generation 3" in bed.command("repair", "--yes")
    bed.command("resume")
    bed.settle()
    with bed.client() as client:
        assert {write.key for write in list(bed.writers.writes)} <= client.read().keys()
    assert bed.record.generation == 4


def test_a_quota_that_is_smaller_than_the_data_is_rolled_back_with_the_cause(new_bed):
    bed = new_bed(members=1, cpu=256, memory_mib=1024).start(writing=False)
    with bed.client() as client:
        for number in range(120):
            client.put(b"%d" % number, bytes(1 << 20))
    (member,) = bed.tasks
    bed.begin_deployment(memory_mib=512)
    bed.until(lambda: bed.scheduler.failed_deployments, "the rollback")
    assert "quota of 128 MiB: keep etcd.memory_mib" in bed.lines("giving up")[0]["cause"]
    assert bed.settle().tasks == [member]
    with bed.client() as client:
        client.put(b"still", b"writable")
