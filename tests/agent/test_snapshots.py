"""Tests of what happens after a snapshot is abandoned to keep the quota from filling."""

from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from etcd_agent.runtime.config import AgentConfig
from etcd_agent.runtime.duties import snapshots
from etcd_agent.runtime.duties.shipping import Progress
from etcd_agent.runtime.etcd.api import pb
from etcd_agent.runtime.member.quota import SnapshotAbandoned
from etcd_agent.runtime.vault.catalog import Snapshot, now_ms
from etcd_agent.runtime.vault.status import Status


def test_the_failure_stands_while_the_file_shrinks_and_the_next_attempt_is_not_paced(monkeypatch, tmp_path):
    config = AgentConfig(cluster="c", bucket="b", ca_key="k", members=3, quota_bytes=1 << 30, cpu_units=512)
    local = SimpleNamespace(config=config, scratch=tmp_path)
    etcd = SimpleNamespace(status=pb.StatusResponse, auth_version=lambda: 0, alarms=list)
    monkeypatch.setattr(snapshots, "Pace", pace := Mock())
    monkeypatch.setattr(snapshots.snapshot, "take", Mock(side_effect=SnapshotAbandoned))
    snapshotter = snapshots.Snapshotter(local, Mock(), None, Snapshot(1, 1, 0, now_ms()))
    long_log = Progress(revision=9, as_of=0, total_bytes=2 * snapshots.LOG_BYTES)

    def cpu_units_of_each_attempt():
        with pytest.raises(SnapshotAbandoned):
            snapshotter.take_if_due(etcd, lambda: long_log, None, failed_at=0, corrupt_until=0)
        return [call.args[1] for call in pace.call_args_list]

    assert cpu_units_of_each_attempt() == [512]
    assert snapshotter.needs_smaller_file
    assert cpu_units_of_each_attempt() == [512]
    later = snapshots.time.monotonic() + snapshots.SHRINK_SECONDS
    monkeypatch.setattr(snapshots, "time", SimpleNamespace(monotonic=lambda: later, time=snapshots.time.time))
    assert cpu_units_of_each_attempt() == [512, 0]


def test_an_overdue_snapshot_is_a_problem_of_the_backup():
    assert Status.model_construct(snapshot_overdue=True).backup_problem == "the next snapshot is overdue"
