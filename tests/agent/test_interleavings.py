"""Guarantees 1 and 2 under random starts, stops, crashes, partitions, lost replies and stale observations."""

import random
from dataclasses import replace

import pytest

from etcd_agent.runtime.control.decision import decide
from etcd_agent.runtime.roster.interface import Verdicts
from tests.agent.world import World


def weather(decide, seed):
    world = World(decide, random.Random(seed), size=(1, 3, 3, 5)[seed % 4])
    for _ in range(2500):
        world.step()
    return world


def whole(world):
    tasks = world.alive()
    raft = tasks and tasks[0].raft
    return raft and raft.leader and raft.learners == dict.fromkeys((task.address for task in tasks), False)


@pytest.mark.parametrize(
    "seeds", [range(100), pytest.param(range(100, 1500), marks=pytest.mark.drill)], ids=str
)
def test_there_is_never_a_second_or_an_empty_cluster_and_it_heals_in_the_end(seeds):
    recoveries = 0
    for seed in seeds:
        print("seed", seed)
        world = weather(decide, seed)
        world.calm()
        assert any(world.step() or whole(world) for _ in range(3000))
        recoveries += len(world.records[-1].history) - 1
    assert recoveries > len(seeds), "the storms are too mild to prove much"


def takes_silence_for_death(seen):
    silent = frozenset(seen.record.members if seen.record else ()) - seen.answering
    return decide(replace(seen, verdicts=Verdicts(silent)))


def test_the_model_catches_an_agent_that_takes_silence_for_death():
    with pytest.raises(AssertionError, match=r"running in generations|evicted while it ran|started empty"):
        for seed in range(100):
            weather(takes_silence_for_death, seed)
