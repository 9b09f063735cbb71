"""An etcd is called hung only when it neither answers nor works."""

import itertools
from types import SimpleNamespace

import pytest

from etcd_agent.runtime.etcd.api import pb
from etcd_agent.runtime.etcd.process import Activity
from etcd_agent.runtime.member import watchdog
from etcd_agent.runtime.member.survey import Answer
from etcd_agent.runtime.member.watchdog import HANG_SECONDS, STARTING_HANG_SECONDS, Watchdog

SERVING = Answer((), pb.StatusResponse(leader=1, raftIndex=5, raftAppliedIndex=5))
BEHIND = Answer((), pb.StatusResponse(leader=1, raftIndex=9, raftAppliedIndex=5))
PEERS_ONLY = Answer((), None)
# Detection takes one extra check, because the first unanswered check only records etcd's CPU time.
SOON = HANG_SECONDS + 1


@pytest.mark.parametrize(
    ("first", "then", "process", "hung_after"),
    [
        pytest.param(SERVING, None, {"stopped": True}, SOON, id="stopped by a signal"),
        pytest.param(None, None, {"stopped": True}, HANG_SECONDS, id="stopped while it started"),
        pytest.param(SERVING, PEERS_ONLY, {"cpu": 0.02}, SOON, id="deadlocked"),
        pytest.param(SERVING, BEHIND, {"cpu": 0.02}, SOON, id="applying nothing"),
        pytest.param(None, None, {}, STARTING_HANG_SECONDS, id="never starting"),
        pytest.param(SERVING, SERVING, {}, None, id="idle"),
        pytest.param(None, PEERS_ONLY, {}, None, id="waiting for a quorum"),
        pytest.param(None, None, {"cpu": 0.5}, None, id="loading"),
        pytest.param(SERVING, BEHIND, {"cpu": 0.25}, None, id="applying one large transaction"),
        pytest.param(SERVING, None, {"busy": True}, None, id="starved of processor or disk"),
    ],
)
def test_checks_until_it_is_called_hung(monkeypatch, first, then, process, hung_after):
    clock = SimpleNamespace(now=0, monotonic=lambda: clock.now)
    monkeypatch.setattr(watchdog, "time", clock)

    def activity():
        return Activity(clock.now * process.get("cpu", 0), "busy" in process, "stopped" in process)

    dog = Watchdog(SimpleNamespace(activity=activity))
    for clock.now, answer in enumerate([first, *itertools.repeat(then, 1000)]):
        dog.note(answer, excused=False)
        if dog.hung:
            break
    assert (clock.now if dog.hung else None) == hung_after
