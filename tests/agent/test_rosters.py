"""Tests of which tasks count as gone on ECS, and of which nodes get a seat on Kubernetes."""

import time
from types import SimpleNamespace

import pytest

from etcd_agent.runtime.roster.ecs import EcsRoster
from etcd_agent.runtime.roster.kubernetes import Node, seats
from etcd_agent.runtime.vault.record import Entry


def roster_told(reply):
    ecs = SimpleNamespace(describe_tasks=lambda **_: reply)
    return EcsRoster(SimpleNamespace(client=lambda *_, **__: ecs))


@pytest.mark.parametrize(
    ("state", "age", "gone"),
    [
        ("STOPPED", 0, True),
        ("RUNNING", 7200, False),
        ("DEACTIVATING", 7200, False),
        ("STOPPING", 7200, False),
        ("MISSING", 3500, False),
        ("MISSING", 3700, True),
    ],
)
def test_a_task_is_gone_once_it_has_stopped_or_is_too_old_to_be_new_to_ecs(state, age, gone):
    reply = {"tasks": [{"taskArn": "arn:task/cluster/id", "lastStatus": state}], "failures": []}
    if state == "MISSING":
        reply = {"tasks": [], "failures": [{"arn": "arn:task/id", "reason": state}]}
    roster = roster_told(reply)
    members = {
        "a": Entry(
            name="a", ref="arn:task/cluster/id", zone="", version="3.5.33", entered_at=time.time() - age
        )
    }
    assert bool(roster.judge(members, {"a"}).gone) == gone
    assert not roster.judge(members, set()).gone


@pytest.mark.parametrize(
    ("desired", "health", "unwanted"),
    [("RUNNING", "HEALTHY", False), ("RUNNING", "UNHEALTHY", True), ("STOPPED", "HEALTHY", True)],
)
def test_a_task_that_ecs_replaces_is_unwanted_but_not_yet_gone(desired, health, unwanted):
    task = {
        "taskArn": "arn:task/id",
        "lastStatus": "RUNNING",
        "desiredStatus": desired,
        "healthStatus": health,
    }
    entry = Entry(name="a", ref="arn:task/id", zone="", version="3.5.33", entered_at=0)
    verdicts = roster_told({"tasks": [task], "failures": []}).judge({"a": entry}, {"a"})
    assert (bool(verdicts.unwanted), bool(verdicts.gone)) == (unwanted, False)


@pytest.mark.parametrize(
    ("nodes", "holders", "cordoned", "not_ready", "seated"),
    [
        pytest.param("a1 a2 b1 c1", "", "", "", "a1 b1 c1", id="one in each zone"),
        pytest.param("a1 a2 b1 c1", "a2", "", "", "a2 b1 c1", id="a voter keeps its seat"),
        pytest.param("a1 a2 b1 c1", "a1 b1 c1", "", "a1", "a1 b1 c1", id="also while it is not ready"),
        pytest.param("a1 a2 b1 c1", "a1 a2 b1", "", "", "a1 b1 c1", id="but not against a third zone"),
        pytest.param("a1 a2 b1 c1", "a1 b1 c1", "a1 b1 c1", "", "a2 b1 c1", id="or once it is cordoned"),
        pytest.param("a1 a2 b1 c1", "a1 b1 c1", "a1", "a2", "a1 b1 c1", id="until its successor is ready"),
    ],
)
def test_seats(nodes, holders, cordoned, not_ready, seated):
    listed = [Node(n, n, n, n[0], n[1], n in cordoned, n not in not_ready) for n in nodes.split()]
    assert sorted(node.name for node in seats(listed, set(holders.split()), 3)) == seated.split()
