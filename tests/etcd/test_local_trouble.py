"""Tests that a full disk or a killed child process never makes the agent reject a backup or a disk."""

import contextlib
import os
import shutil
import signal
import subprocess

import pytest

from tests.support.tools import need_root, tool

pytestmark = pytest.mark.drill


@pytest.fixture
def disk(tmp_path):
    need_root()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=400m", "tmpfs", tmp_path], check=True)
    yield tmp_path
    subprocess.run(["umount", "--lazy", tmp_path], check=True)


def fill(disk, leaving=0):
    with (disk / "filler").open("wb") as file:
        os.posix_fallocate(file.fileno(), 0, shutil.disk_usage(disk).free - leaving)


def stop(bed, task):
    with bed.scheduler.lock:
        bed.scheduler.launching = False
        task.terminate()
    bed.until(lambda: task.state == "STOPPED", "the task to stop")


@pytest.mark.parametrize("moment", ["before the signal", "as it retires"])
def test_writes_that_a_killed_etcd_had_only_in_its_log_are_saved(new_bed, moment):
    bed = new_bed(members=1).start(writing=False)
    (task,), pid = bed.tasks, bed.tasks[0].etcd_pid()
    # With S3 hanging, the change log lacks the next writes, and the agent is slow to retire.
    bed.gateway.faults["s3"] = "hanging"
    bed.start_writing(pause=0.001)
    bed.more_writes(200)
    if moment == "before the signal":
        os.kill(pid, signal.SIGKILL)
    with bed.scheduler.lock:
        bed.scheduler.launching = False
        task.terminate()
    if moment == "as it retires":
        bed.until(lambda: task.said("as the last voter"), "the decision")
        os.kill(pid, signal.SIGKILL)
    bed.until(lambda: task.said("needs this disk's data"), "the disk to retire")
    bed.gateway.faults.clear()
    bed.until(lambda: task.state == "STOPPED", "the task to stop")
    bed.verify(generations=2)
    assert [line["may_have_lost_writes"] for line in bed.lines("recovered")] == [False]


def test_a_full_disk_is_saved_with_all_its_writes(disk, new_bed):
    bed = new_bed(members=1)
    task = bed.scheduler.launch(AGENT_DATA_DIR=str(disk))
    bed.start(writing=False).until(lambda: task.said("leading"), "the member")
    bed.gateway.faults["s3"] = "failing"
    fill(disk)
    bed.start_writing(pause=0.01)
    bed.more_writes(100)
    with contextlib.suppress(OSError), (disk / "filler").open("ab") as file:
        file.write(bytes(1 << 20))
    bed.gateway.faults.clear()
    stop(bed, task)
    assert task.lines("disk saved")
    bed.verify(generations=2)


def test_a_task_that_is_short_of_disk_leaves_the_recovery_to_another(disk, new_bed):
    bed = new_bed(members=1).start()
    bed.stop_all()
    fill(disk, leaving=1 << 20)
    short = bed.scheduler.launch(AGENT_DATA_DIR=str(disk))
    bed.until(lambda: bed.record.generation > 3, "several attempts")
    other = bed.scheduler.launch()
    (report,) = bed.until(lambda: other.lines("recovered"), "the recovery")
    assert (report["unusable"], report["may_have_lost_writes"]) == ([], False)
    bed.kill(short)
    bed.verify(generations=2)


def test_an_etcdutl_that_is_killed_again_and_again_condemns_no_snapshot(new_bed, tmp_path):
    bed = new_bed(members=1).start()
    bed.stop_all()
    (tmp_path / "etcdutl").write_text(f"#!{tool('sh')}\nkill -9 $$\n")
    (tmp_path / "etcdutl").chmod(0o755)
    tmp_path.chmod(0o755)
    task = bed.scheduler.launch(PATH=f"{tmp_path}:{bed.scheduler.revision.environment['PATH']}")
    bed.until(lambda: bed.record.generation > 4, "several attempts")
    (tmp_path / "etcdutl").unlink()
    bed.verify(generations=2)
    assert [(each["unusable"], each["may_have_lost_writes"]) for each in task.lines("recovered")] == [
        ([], False)
    ]
