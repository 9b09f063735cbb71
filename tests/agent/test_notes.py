"""An agent's note lists the failures that persist, and omits those from which the agent has recovered."""

import json
import time
from types import SimpleNamespace

import grpc
import pytest

from etcd_agent.runtime import attempts
from etcd_agent.runtime.duties.notes import Notes
from etcd_agent.runtime.errors import describe
from etcd_agent.runtime.vault.objects import Conflict


class Agent:
    """Runs the real Notes duty with a fake vault and a fake clock."""

    def __init__(self, monkeypatch):
        self.now, self.stored = 0, {}
        monkeypatch.setattr(attempts, "time", SimpleNamespace(monotonic=lambda: self.now))
        monkeypatch.setattr(attempts, "_failures", {})
        me = SimpleNamespace(name="m1", address="a", zone="z")
        self.kills = SimpleNamespace(last_at=None)
        self.notes = Notes(SimpleNamespace(me=me), self, SimpleNamespace(answers={}), self.kills)

    def put(self, key, body):
        self.stored = json.loads(body)

    def delete(self, keys):
        self.stored = {}

    def fail(self, task, *moments, seconds=0, error=OSError):
        def work():
            self.now += seconds
            raise error("no")

        for self.now in moments:
            attempts.attempt(task, work)

    def failures(self):
        self.notes.publish()
        return list(self.stored.get("failures", ()))


@pytest.fixture
def agent(monkeypatch):
    return Agent(monkeypatch)


def test_a_failure_is_shown_from_ten_seconds_on_until_an_attempt_works(agent):
    agent.fail("shipping", 0, 1, 9)
    assert agent.failures() == []
    agent.fail("shipping", 10)
    assert agent.failures() == ["shipping"]
    attempts.attempt("shipping", lambda: None)
    agent.fail("shipping", 12)
    assert agent.failures() == []


def test_a_task_that_is_no_longer_tried_is_not_shown_and_later_starts_afresh(agent):
    agent.fail("checking the replica", 0, 10)
    agent.now = 40
    assert agent.failures() == []
    agent.fail("checking the replica", 41)
    assert agent.failures() == []


def test_lost_races_are_shown_only_if_the_agent_does_nothing_else(agent):
    agent.fail("join", 0, 6, 12, 18, error=Conflict)
    assert agent.failures() == []
    agent.fail("join", *range(20, 30, 2), error=Conflict)
    assert agent.failures() == ["join"]


def test_a_slow_failure_stands_for_as_long_as_the_next_attempt_takes(agent):
    def retry():
        agent.now += 300
        return agent.failures()

    agent.fail("taking a snapshot", 0, seconds=300)
    assert attempts.outcome("taking a snapshot", retry) == ["taking a snapshot"]
    assert agent.failures() == []


def test_a_member_that_serves_has_got_over_its_actions_but_not_its_duties(agent):
    agent.notes.decided("join", "the cluster has a leader", steady=False)
    for task in ("join", "shipping"):
        agent.fail(task, 0, 10)
    agent.notes.decided("wait", "another must first vote", steady=False)
    assert agent.failures() == ["join", "shipping"]
    agent.notes.decided("serve", "following", steady=True)
    assert agent.failures() == ["shipping"]


def test_a_failed_call_to_etcd_is_described_without_grpcs_class_names(tmp_path):
    with grpc.insecure_channel(f"unix:{tmp_path}/absent") as channel, pytest.raises(grpc.RpcError) as failure:
        channel.unary_unary("/etcdserverpb.KV/Range")(b"", timeout=30)
    assert describe(failure.value).startswith("etcd is unavailable: failed to connect")


def test_a_member_that_serves_tells_of_a_kill_for_memory_for_fifteen_minutes(agent):
    agent.notes.decided("serve", "following", steady=True)
    agent.kills.last_at = time.time() - 14 * 60
    agent.notes.publish()
    assert agent.stored["killed_for_memory_at"] == agent.kills.last_at
    agent.kills.last_at -= 60
    agent.notes.publish()
    assert agent.stored == {}
