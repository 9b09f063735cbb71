"""Under random faults there is never a second or an empty cluster, and the cluster heals afterwards.

The tests run the simulation in world.py, for both ECS and Kubernetes.
"""

import random
from collections import Counter
from dataclasses import replace

import pytest

from etcd_agent.runtime.control.decision import REPLAY_SECONDS, Action, decide
from etcd_agent.runtime.roster.interface import Verdicts
from tests.agent.world import World


def weather(decide, seed):
    world = World(decide, random.Random(seed), size=(1, 3, 3, 5, 3)[seed % 5], nodes=seed % 5 == 4)
    for _ in range(2500):
        world.step()
    return world


@pytest.mark.parametrize(
    "seeds", [range(100), pytest.param(range(100, 500), marks=pytest.mark.drill)], ids=str
)
def test_there_is_never_a_second_or_an_empty_cluster_and_it_heals_in_the_end(seeds):
    begun, actions = Counter(), set()
    for seed in seeds:
        print("seed", seed)
        world = weather(decide, seed)
        world.calm()
        assert any(world.step() or world.whole() for _ in range(3000))
        begun.update(each.reason for each in world.records[-1].history)
        actions |= world.actions
    assert begun["recovery"] > len(seeds) / 2, "the storms are too mild to prove much"
    assert begun["restore"] > len(seeds) / 10
    assert actions == set(Action) - {Action.REFUSE}


def takes_silence_for_death(seen):
    silent = frozenset(seen.record.members if seen.record else ()) - seen.answering
    return decide(replace(seen, verdicts=Verdicts(silent)))


def test_the_model_catches_an_agent_that_takes_silence_for_death():
    with pytest.raises(AssertionError, match=r"running in generations|evicted while it ran|started empty"):
        for seed in range(100):
            weather(takes_silence_for_death, seed)


def believes_a_restarting_etcd(seen):
    return decide(replace(seen, members_for=REPLAY_SECONDS))


def test_and_one_that_believes_the_members_that_a_restarting_etcd_lists():
    with pytest.raises(AssertionError, match="retired though its quorum was alive"):
        for seed in range(100):
            weather(believes_a_restarting_etcd, seed)


def ignores_the_pause(seen):
    return decide(replace(seen, record=seen.record and seen.record.replace(paused=False)))


def test_and_one_that_ignores_the_pause():
    with pytest.raises(AssertionError, match="recovered while paused"):
        for seed in range(100):
            weather(ignores_the_pause, seed)
