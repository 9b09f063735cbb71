"""Tests of when the quota causes a refused task, a compaction, a defragmentation or an abandoned snapshot."""

from types import SimpleNamespace

import pytest

from etcd_agent.runtime.duties.compaction import Growth, compaction_point
from etcd_agent.runtime.duties.upkeep import wasteful
from etcd_agent.runtime.etcd.api import pb
from etcd_agent.runtime.member import quota as quotas
from etcd_agent.runtime.member.quota import SnapshotAbandoned, SnapshotGuard, outgrown
from etcd_agent.runtime.member.survey import Answer
from etcd_agent.runtime.vault.status import MemberStatus, Status


@pytest.mark.parametrize(
    ("quota", "reported", "live", "refused"),
    [
        pytest.param(256, 1, [300], True, id="the data has grown since the report"),
        pytest.param(256, 300, [], True, id="no member runs"),
        pytest.param(256, 300, [200], False, id="room has been made since the report"),
        pytest.param(512, 512, [512], False, id="a full cluster replaces a member"),
    ],
)
def test_only_a_smaller_quota_that_the_data_would_fill_is_refused(quota, reported, live, refused):
    member = MemberStatus.model_construct(database_bytes=reported << 20)
    report = Status.model_construct(quota_bytes=512 << 20, members=(member,))
    answers = [Answer((), pb.StatusResponse(dbSize=size << 20)) for size in live]
    assert bool(outgrown(quota << 20, report, answers)) == refused


@pytest.mark.parametrize(
    ("live", "revisions", "seconds_each", "shipped", "point"),
    [
        pytest.param(0, 59, 60, 59, None, id="history that fits is kept"),
        pytest.param(0, 60, 60, 60, 30, id="the newer half is kept"),
        pytest.param(0, 30, 0.1, 30, 15, id="fast writes are met sooner"),
        pytest.param(0, 60, 60, 25, 25, id="what is not shipped yet is kept"),
        pytest.param(0, 40, 0.1, 0, None, id="a burst waits for shipping"),
        pytest.param(0, 60, 60, 0, 30, id="shipping has failed"),
        pytest.param(85, 0, 60, 0, None, id="live keys alone cause no compaction"),
        pytest.param(85, 4, 60, 4, None, id="near the quota, a little history is kept"),
        pytest.param(85, 6, 60, 6, 3, id="near the quota, history leaves room"),
    ],
)
def test_history_is_compacted_before_it_fills_the_quota(live, revisions, seconds_each, shipped, point):
    """The quota is 100 bytes. Each revision takes one byte, and one is written every `seconds_each`."""
    history = [Growth(each * seconds_each, each, 1, live + each) for each in range(1, revisions + 1)]
    now = (revisions + 1) * seconds_each
    assert compaction_point(history, used=live + revisions, quota=100, needed_after=shipped, now=now) == point


@pytest.mark.parametrize(
    ("size", "used", "peak", "peak_age", "due"),
    [
        pytest.param(65, 30, 60, 600, False, id="a steady load will reuse the free pages"),
        pytest.param(65, 30, 60, 4000, True, id="the load has ended"),
        pytest.param(85, 30, 82, 10, False, id="near the quota, the pages were just needed"),
        pytest.param(85, 30, 82, 600, True, id="near the quota, the wait is short"),
        pytest.param(85, 30, 60, 10, True, id="the file grows in spite of its free pages"),
        pytest.param(85, 83, 0, 0, False, id="live keys fill the file"),
    ],
)
def test_only_free_pages_that_are_not_being_reused_earn_a_defragmentation(size, used, peak, peak_age, due):
    assert wasteful(size, used, 100, lambda seconds: peak if peak_age < seconds else 0, full=False) == due


@pytest.mark.parametrize(
    ("size", "at_start", "most"),
    [("dbSizeInUse", 10, 70), ("dbSizeInUse", 91, 94), ("dbSize", 50, 90), ("dbSize", 92, 96)],
)
def test_a_snapshot_is_abandoned_before_writes_fill_the_quota(monkeypatch, size, at_start, most):
    monkeypatch.setattr(quotas, "CHECK_SECONDS", 0)
    status = pb.StatusResponse(**{"dbSizeInUse": 40, size: at_start})
    guard = SnapshotGuard(SimpleNamespace(status=lambda: status), 100)
    setattr(status, size, most)
    guard.check()
    setattr(status, size, most + 1)
    with pytest.raises(SnapshotAbandoned):
        guard.check()
