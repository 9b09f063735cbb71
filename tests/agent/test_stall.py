"""An etcd with a database to load, or heavy clients to answer, gets more time before it counts as stalled."""

import os

import pytest

from etcd_agent.runtime.config import AgentConfig, Tuning
from etcd_agent.runtime.duties.stall import HeapGrowth, loading_seconds

CONFIG = AgentConfig(
    cluster="c", bucket="b", ca_key="k", members=5, quota_bytes=1, tuning=Tuning(election_timeout_ms=5000)
)


def make(path, mib):
    path.touch()
    os.truncate(path, mib << 20)
    return path


@pytest.fixture
def database(tmp_path):
    return make(tmp_path / "db", 500)


def test_one_that_was_serving_from_the_same_file_gets_none(database):
    assert loading_seconds(CONFIG, database, database.stat().st_ino) == 0


@pytest.mark.parametrize("copy", ["db.tmp.123", "tmp456", "00000000000003e8.snap.db"])
def test_a_defragmentation_or_a_transfer_gets_time_for_both_files(database, copy):
    make(database.with_name(copy), 100)
    assert loading_seconds(CONFIG, database, database.stat().st_ino) == 120


def test_so_does_reading_the_file_that_it_has_received(database):
    before = database.stat().st_ino
    make(database.with_name("received"), 1000).replace(database)
    assert loading_seconds(CONFIG, database, before) == 200


def test_a_start_also_gets_time_to_call_members_that_are_gone(database):
    assert loading_seconds(CONFIG, database, None) == 100 + 6 * 6


@pytest.mark.parametrize(
    ("serving_mib", "failing_mib", "seconds"),
    [
        ([140], [1300, 1800, 2040], 190),
        ([140], [1300, 2040, 0], 190),  # The kernel is freeing the memory of an etcd that it has killed.
        ([140, 1300], [1300, 1290], 0),  # A large heap that has stopped growing earns no extra time.
        ([], [300, 400], 10),
    ],
)
def test_a_heap_gets_time_for_its_growth_since_etcd_last_served(serving_mib, failing_mib, seconds):
    growth = HeapGrowth()
    for sizes, failing in ((serving_mib, False), (failing_mib, True)):
        for mib in sizes:
            growth.note(mib << 20, failing=failing)
    assert growth.seconds == seconds
