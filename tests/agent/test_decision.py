"""Each test reads as: seeing this, the agent does that."""

from dataclasses import replace

import pytest

from etcd_agent.runtime.control.decision import (
    CRASH_LIMIT,
    LEADERLESS_CRASH_LIMIT,
    LEAVE_SECONDS,
    Action,
    decide,
)
from etcd_agent.runtime.etcd.client import Member
from etcd_agent.runtime.member.observation import Observation
from etcd_agent.runtime.roster.interface import Verdicts
from etcd_agent.runtime.vault.record import Entry, Generation, Record, Restore


def record(addresses="abc", stopped="", version="3.5.33", **fields):
    members = {
        address: Entry(
            name=address, ref=address, zone="", version=version, entered_at=n, stopped=address in stopped
        )
        for n, address in enumerate(addresses)
    }
    history = (Generation(number=1, began_at=0, start=1, reason="first start"),)
    return Record(generation=1, members=members, history=history).replace(**fields)


def members(voters="abc", learners=""):
    return tuple(Member(ord(address), address, address in learners) for address in voters + learners)


def verdicts(gone="", surplus=""):
    return Verdicts(frozenset(gone), frozenset(surplus))


def seeing(base, answering=None, **changes):
    return decide(
        replace(base, answering=frozenset(base.answering if answering is None else answering), **changes)
    )


FOLLOWER = Observation(
    me="a",
    version="3.5.33",
    wanted=3,
    disk_generation=1,
    running=True,
    answering=frozenset("abc"),
    leader="b",
    members=members(),
    record=record(),
    verdicts=verdicts(),
)
LEADER = replace(FOLLOWER, leader="a", leading_for=60)
ALONE = replace(FOLLOWER, leader=None, answering=frozenset("a"))
NEW = replace(FOLLOWER, me="d", disk_generation=None, running=False)
STRANDED = replace(NEW, leader=None, answering=frozenset(), members=())
NODE_UPDATE = {"members": members("abcd"), "record": record("abcd"), "answering": "abcd", "keeps_disk": True}

CASES = {
    "the first task claims an empty vault": (STRANDED, {"record": Record()}, Action.BOOTSTRAP),
    "an unreadable record is not an absent one": (STRANDED, {"record": None}, Action.WAIT),
    "silent members are waited for": (STRANDED, {}, Action.WAIT),
    "so are they when the roster is silent too": (STRANDED, {"verdicts": None}, Action.WAIT),
    "one unconfirmed member holds up a recovery": (STRANDED, {"verdicts": verdicts("ab")}, Action.WAIT),
    "so does one that answers, whatever the roster says": (
        STRANDED,
        {"verdicts": verdicts("abc"), "answering": "c"},
        Action.WAIT,
    ),
    "recovery begins when all are gone or stopped": (
        STRANDED,
        {"verdicts": verdicts("ab"), "record": record(stopped="c")},
        Action.BOOTSTRAP,
    ),
    "a pause holds it": (STRANDED, {"record": record(stopped="abc", paused=True)}, Action.WAIT),
    "a pause does not hold a restore": (
        STRANDED,
        {"record": record(stopped="abc", paused=True, restore=Restore(id="r"))},
        Action.BOOTSTRAP,
    ),
    "a joiner whose leader has vanished steps out of the way": (
        STRANDED,
        {"record": record("abcd")},
        Action.RELEASE,
    ),
    "a new task joins a whole cluster": (NEW, {}, Action.JOIN),
    "it waits until the dead member is removed": (NEW, {"answering": "ab"}, Action.WAIT),
    "it waits for another learner": (NEW, {"members": members("ab", "c")}, Action.WAIT),
    "it removes the last holder of its address": (NEW, {"me": "c", "answering": "ab"}, Action.EVICT),
    "a learner asks for promotion": (FOLLOWER, {"members": members("bc", "a")}, Action.PROMOTE),
    "the leader keeps a silent member": (LEADER, {"answering": "ab"}, Action.SERVE),
    "and evicts one that is gone": (LEADER, {"answering": "ab", "verdicts": verdicts("c")}, Action.EVICT),
    "a follower leaves that to the leader": (
        FOLLOWER,
        {"answering": "ab", "verdicts": verdicts("c")},
        Action.SERVE,
    ),
    "a record of another cluster evicts nobody": (
        LEADER,
        {"answering": "ab", "record": Record()},
        Action.SERVE,
    ),
    "a member serves without the record": (LEADER, {"record": None, "verdicts": None}, Action.SERVE),
    "a partitioned member waits": (ALONE, {"verdicts": verdicts("b")}, Action.WAIT),
    "a survivor retires when quorum cannot return": (ALONE, {"verdicts": verdicts("bc")}, Action.RETIRE),
    "unless paused": (ALONE, {"verdicts": verdicts("bc"), "record": record(paused=True)}, Action.WAIT),
    "then it saves its disk": (ALONE, {"retired": True, "running": False}, Action.SAVE),
    "a disk of an ended generation never serves": (ALONE, {"record": record(generation=2)}, Action.DISCARD),
    "a stopping follower leaves": (FOLLOWER, {"stopping_for": 0}, Action.LEAVE),
    "a stopping leader hands over first": (LEADER, {"stopping_for": 0}, Action.HAND_OVER),
    "the last voter saves instead": (LEADER, {"stopping_for": 0, "members": members("a")}, Action.RETIRE),
    "so does one that ran out of time": (FOLLOWER, {"stopping_for": LEAVE_SECONDS}, Action.RETIRE),
    "a stopping pod keeps its membership": (FOLLOWER, {"stopping_for": 0, "keeps_disk": True}, Action.EXIT),
    "a crashed etcd restarts without the record": (ALONE, {"running": False, "record": None}, Action.RESTART),
    "a disk that keeps failing is given up": (
        FOLLOWER,
        {"running": False, "crashes": CRASH_LIMIT},
        Action.DISCARD,
    ),
    "but not while the others need it": (ALONE, {"running": False, "crashes": CRASH_LIMIT}, Action.RESTART),
    "in the end it is saved, so that the others can recover": (
        ALONE,
        {"running": False, "crashes": LEADERLESS_CRASH_LIMIT},
        Action.RETIRE,
    ),
    "a surplus node stands by": (NEW, {"verdicts": verdicts(surplus="d")}, Action.STAND_BY),
    "a cordoned voter stays until it is replaced": (
        FOLLOWER,
        {"verdicts": verdicts(surplus="a")},
        Action.SERVE,
    ),
    "then it leaves": (FOLLOWER, NODE_UPDATE | {"verdicts": verdicts(surplus="abc")}, Action.LEAVE),
    "and the next waits its turn": (
        FOLLOWER,
        NODE_UPDATE | {"me": "c", "verdicts": verdicts(surplus="abc")},
        Action.SERVE,
    ),
}


@pytest.mark.parametrize(("base", "changes", "action"), CASES.values(), ids=CASES)
def test_decision(base, changes, action):
    assert seeing(base, **changes).action is action


def test_leadership_goes_to_the_newest_voter_with_a_seat():
    assert seeing(LEADER, stopping_for=0).target == "c"
    assert seeing(LEADER, stopping_for=0, verdicts=verdicts(surplus="c")).target == "b"


@pytest.mark.parametrize(
    ("cluster", "mine", "reason"),
    [
        ("3.5.33", "3.5.30", "the cluster has a leader"),
        ("3.5.32", "3.6.14", "the cluster has a leader"),
        ("3.6.14", "3.7.1", "the cluster has a leader"),
        ("3.5.9", "3.6.14", "deploy 3.5.32 or a later patch first"),
        ("3.6.10", "3.7.1", "deploy 3.6.11 or a later patch first"),
        ("3.5.33", "3.7.1", "deploy 3.6 first"),
        ("3.6.14", "3.5.33", "set etcd.version to 3.6.14 or later"),
    ],
)
def test_versions_roll_one_minor_at_a_time_and_never_back(cluster, mine, reason):
    assert seeing(NEW, version=mine, record=record(version=cluster)).reason.endswith(reason)


def test_an_older_etcd_does_not_recover_a_newer_cluster():
    assert seeing(STRANDED, record=record(stopped="abc", version="3.6.14")).action is Action.REFUSE
