"""A routine snapshot is slowed down, until something waits for it."""

from types import SimpleNamespace

import grpc
import pytest

from etcd_agent.runtime.backup import pace
from etcd_agent.runtime.etcd.api import pb

MIB = 1 << 20


class FakeEtcd:
    used, term, auth, answers, gap = 100 * MIB, 2, 1, True, False

    def status(self, timeout=None):
        if not self.answers:
            raise grpc.RpcError
        return pb.StatusResponse(dbSizeInUse=self.used, raftTerm=self.term)

    def auth_version(self):
        return self.auth


@pytest.fixture
def transfer(monkeypatch):
    """Returns a function that applies `changes` to etcd, sends 100 MiB and returns the seconds slept."""
    sleeps = []
    monkeypatch.setattr(pace, "time", SimpleNamespace(sleep=sleeps.append, monotonic=lambda: sum(sleeps)))

    def run(cpu_units, **changes):
        paced = pace.Pace(etcd := FakeEtcd(), cpu_units, 500 * MIB, log_has_gap=lambda: etcd.gap)
        vars(etcd).update(changes)
        for _ in range(3200):
            paced.advance(32 << 10)
        assert paced.slept_seconds == pytest.approx(sum(sleeps))
        return sum(sleeps)

    return run


@pytest.mark.parametrize(("cpu_units", "seconds"), [(512, 20), (2048, 5), (0, 0)])
def test_the_pace_follows_the_tasks_cpu(transfer, cpu_units, seconds):
    assert transfer(cpu_units, used=140 * MIB) == pytest.approx(seconds, abs=0.05)


@pytest.mark.parametrize(
    "change", [{"used": 160 * MIB}, {"term": 3}, {"auth": 2}, {"answers": False}, {"gap": True}], ids=str
)
def test_the_pace_ends_when_the_snapshot_holds_something_up(transfer, change):
    assert transfer(512, **change) < 1
