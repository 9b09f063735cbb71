"""Tests live upgrades through the etcd releases whose folders ETCD_UPGRADE_BINS lists, oldest first."""

import os
import subprocess

import pytest

pytestmark = pytest.mark.upgrade


@pytest.mark.parametrize("writes_before", [0, 7000], ids=["straight after a first start", "later"])
def test_each_minor_version_takes_over_under_load_and_recovers_the_backups(new_bed, writes_before):
    folders = os.environ.get("ETCD_UPGRADE_BINS", "").split(os.pathsep)
    assert len(folders) > 1, "set ETCD_UPGRADE_BINS to the folders of two or more releases"
    bed = new_bed(etcd_bin=folders[0]).start(writing=False)
    # etcd keeps only its latest Raft entries. In the first case, write slowly, so that every entry which etcd
    # 3.5 wrote can still be in the Raft log during the upgrades.
    bed.start_writing(pause=0 if writes_before else 0.2)
    bed.until(lambda: len(bed.writers.writes) > writes_before, "writes", timeout=600)
    for folder in folders[1:]:
        bed.deploy(etcd_bin=folder).verify()
        version = subprocess.check_output([f"{folder}/etcd", "--version"], text=True).split()[2]
        assert {bed.status(task).version for task in bed.tasks} == {version}

    shipped = bed.shipped()
    bed.kill(*bed.tasks)
    bed.verify(may_lose=lambda write: write.acknowledged > shipped, generations=2)
