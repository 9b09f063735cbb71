"""Tests of the action and the reason that the agent chooses for each observation."""

from dataclasses import replace

import pytest

from etcd_agent.runtime.control.decision import (
    BUSY_SECONDS,
    CRASH_LIMIT,
    CUT_SECONDS,
    KILL_LIMIT,
    LEADERLESS_CRASH_LIMIT,
    LEAVE_SECONDS,
    OUTLAST_DNS_SECONDS,
    REPLAY_SECONDS,
    SETTLE_SECONDS,
    SUCCESSOR_DNS_SECONDS,
    TURN_SECONDS,
    Action,
    Decision,
    confirmed,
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


def verdicts(gone="", surplus="", unwanted=""):
    return Verdicts(gone=frozenset(gone), surplus=frozenset(surplus), unwanted=frozenset(unwanted))


def seeing(base, answering=None, serving=None, **changes):
    answering = frozenset(base.answering if answering is None else answering)
    serving = answering if serving is None else frozenset(serving)
    return decide(replace(base, answering=answering, serving=serving, **changes))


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
    entered_at={"a": 0, "b": 1, "c": 2},
    verdicts=verdicts(),
)
LEADER = replace(FOLLOWER, leader="a", leading_for=60)
ALONE = replace(FOLLOWER, leader=None, answering=frozenset("a"))
NEW = replace(FOLLOWER, me="d", disk_generation=None, running=False)
STRANDED = replace(NEW, leader=None, answering=frozenset(), members=())
NODE_UPDATE = {"members": members("abcd"), "record": record("abcd"), "answering": "abcd", "keeps_disk": True}

LEFT = replace(NEW, stopping_for=5, in_dns=True)
REPLACED = replace(FOLLOWER, members=members("ab"), stopping_for=LEAVE_SECONDS, in_dns=True)
RESTORE = Restore(id="r")

# Each case has a base observation, the changes to make to it, and the expected "action: reason".
CASES = {
    "a member enters a record that was made anew": (
        FOLLOWER,
        {"record": record("bc")},
        "update_entry: the record has lost this member",
    ),
    "a task whose quota is too small gives up": (NEW, {"outgrown": "too small"}, "refuse: too small"),
    "unless a restore replaces the data": (
        STRANDED,
        {"outgrown": "too small", "record": record(stopped="abc", restore=RESTORE)},
        "bootstrap: an operator asked for a restore",
    ),
    "the first task claims an empty vault": (
        STRANDED,
        {"record": Record()},
        "bootstrap: the cluster has never run",
    ),
    "an unreadable record is not an absent one": (
        STRANDED,
        {"record": None},
        "wait: the record cannot be read",
    ),
    "silent members are waited for": (
        STRANDED,
        {},
        "wait: no leader to join, and a, b, c may still be running etcd",
    ),
    "so are they when the roster is silent too": (
        STRANDED,
        {"verdicts": None},
        "wait: no leader to join, and a, b, c may still be running etcd",
    ),
    "and when they are unhealthy": (
        STRANDED,
        {"verdicts": verdicts(unwanted="abc")},
        "wait: no leader to join, and a, b, c may still be running etcd",
    ),
    "one unconfirmed member holds up a recovery": (
        STRANDED,
        {"verdicts": verdicts("ab")},
        "wait: no leader to join, and c may still be running etcd",
    ),
    "so does one that answers, whatever the roster says": (
        STRANDED,
        {"verdicts": verdicts("abc"), "answering": "c"},
        "wait: no leader to join, and c may still be running etcd",
    ),
    "recovery begins when all are gone or stopped": (
        STRANDED,
        {"verdicts": verdicts("ab"), "record": record(stopped="c")},
        "bootstrap: every member is gone or has stopped",
    ),
    "a pause holds it": (
        STRANDED,
        {"record": record(stopped="abc", paused=True)},
        "wait: every member is gone or has stopped, and recovery is paused",
    ),
    "a pause does not hold a restore": (
        STRANDED,
        {"record": record(stopped="abc", paused=True, restore=RESTORE)},
        "bootstrap: an operator asked for a restore",
    ),
    "a member retires for a restore": (
        FOLLOWER,
        {"record": record(restore=RESTORE)},
        "retire: an operator asked for a restore",
    ),
    "one whose etcd was killed first has it apply its log": (
        FOLLOWER,
        {"record": record(restore=RESTORE), "running": False},
        "restart: etcd must apply its log before a restore",
    ),
    "and waits for that, if it has the only copy": (
        ALONE,
        {"record": record("a", restore=RESTORE), "members": members("a"), "crashes": 1},
        "wait: etcd must apply its log before a restore",
    ),
    "unless etcd keeps failing": (
        FOLLOWER,
        {"record": record(restore=RESTORE), "running": False, "crashes": CRASH_LIMIT},
        "retire: an operator asked for a restore",
    ),
    "no member retires for the restore that began its generation": (
        FOLLOWER,
        {"disk_generation": 2, "record": record(restore=RESTORE)},
        "serve: following",
    ),
    "a joiner whose leader has vanished steps out of the way": (
        STRANDED,
        {"record": record("abcd")},
        "release: no etcd runs at this address",
    ),
    "a task that cannot start gives up": (
        STRANDED,
        {"record": None, "cannot_start": "denied"},
        "refuse: denied",
    ),
    "a pod keeps trying": (
        STRANDED,
        {"record": None, "cannot_start": "denied", "keeps_disk": True},
        "wait: the record cannot be read",
    ),
    "a task with data never gives up": (
        ALONE,
        {"cannot_start": "denied"},
        "wait: there is no leader, but a quorum may still be alive",
    ),
    "a new task joins a whole cluster": (NEW, {}, "join: the cluster has a leader"),
    "it waits until the dead member is removed": (
        NEW,
        {"answering": "ab"},
        "wait: c must first vote or be removed",
    ),
    "it waits for another learner": (
        NEW,
        {"members": members("ab", "c")},
        "wait: c must first vote or be removed",
    ),
    "it removes the last holder of its address": (
        NEW,
        {"me": "c", "answering": "ab"},
        "evict: the member at this address has no data any more",
    ),
    "a learner asks for promotion": (
        FOLLOWER,
        {"members": members("bc", "a"), "client_port_closed": True},
        "promote: this member is still a learner",
    ),
    "then it opens its port, with or without a leader": (
        ALONE,
        {"client_port_closed": True},
        "open_port: this member votes now, so it can take clients",
    ),
    "the leader keeps a silent member": (LEADER, {"answering": "ab"}, "serve: leading"),
    "and evicts one that is gone": (
        LEADER,
        {"answering": "ab", "verdicts": verdicts("c")},
        "evict: c is gone or has stopped",
    ),
    "and removes one that is unhealthy too": (
        LEADER,
        {"answering": "ab", "long_silent": {"c"}, "verdicts": verdicts(unwanted="c")},
        "remove: c is silent, and ECS is replacing it",
    ),
    "unless it may only be starting": (
        LEADER,
        {"answering": "ab", "verdicts": verdicts(unwanted="c")},
        "serve: leading",
    ),
    "a follower leaves that to the leader": (
        FOLLOWER,
        {"answering": "ab", "verdicts": verdicts("c")},
        "serve: following",
    ),
    "a record of another cluster evicts nobody": (
        LEADER,
        {"answering": "ab", "record": Record()},
        "serve: leading",
    ),
    "a member serves without the record": (LEADER, {"record": None, "verdicts": None}, "serve: leading"),
    "a leader hands over to be defragmented": (
        LEADER,
        {"needs_defragmenting": True},
        "hand_over: the leader needs defragmenting",
    ),
    "but not to a member that is busy": (
        LEADER,
        {"needs_defragmenting": True, "serving": "a"},
        "serve: leading",
    ),
    "a partitioned member waits": (
        ALONE,
        {"verdicts": verdicts("b")},
        "wait: there is no leader, but a quorum may still be alive",
    ),
    "a survivor retires when quorum cannot return": (
        ALONE,
        {"verdicts": verdicts("bc")},
        "retire: quorum is lost for good",
    ),
    "but not on the word of an etcd that may be replaying its log": (
        ALONE,
        {"verdicts": verdicts("bc"), "serving": "", "members_for": REPLAY_SECONDS - 1},
        "wait: there is no leader, but a quorum may still be alive",
    ),
    "until it has long listed the same members": (
        ALONE,
        {"verdicts": verdicts("bc"), "serving": "", "members_for": REPLAY_SECONDS},
        "retire: quorum is lost for good",
    ),
    "but not a learner that knows no members yet": (
        ALONE,
        {"members": ()},
        "wait: there is no leader, but a quorum may still be alive",
    ),
    "unless paused": (
        ALONE,
        {"verdicts": verdicts("bc"), "record": record(paused=True)},
        "wait: quorum is lost, and recovery is paused",
    ),
    "then it saves its disk": (
        ALONE,
        {"retired": True, "running": False},
        "save: the next generation needs this disk's data",
    ),
    "a disk of an ended generation never serves": (
        ALONE,
        {"record": record(generation=2)},
        "discard: a later generation has begun",
    ),
    "a stopping follower leaves": (FOLLOWER, {"stopping_for": 0}, "leave: told to stop"),
    "but keeps its clients while etcd would refuse that": (
        FOLLOWER,
        {"stopping_for": 0, "answering": "ab"},
        "wait: told to stop, but the others would have no quorum",
    ),
    "and while it is too busy to drain": (
        FOLLOWER,
        {"stopping_for": 0, "serving": "bc"},
        "wait: told to stop, but etcd is too busy to drain its clients",
    ),
    "for a while": (FOLLOWER, {"stopping_for": BUSY_SECONDS, "serving": "bc"}, "leave: told to stop"),
    "a single member serves until DNS lists its successor": (
        REPLACED,
        {},
        "wait: told to stop, but DNS does not list the other member yet",
    ),
    "and then leaves": (REPLACED, {"settled_in_dns": {"b"}}, "leave: told to stop"),
    "or when that takes too long": (REPLACED, {"stopping_for": SUCCESSOR_DNS_SECONDS}, "leave: told to stop"),
    "a stopping leader lets stopping followers show themselves": (
        LEADER,
        {"stopping_for": 0},
        "wait: told to stop, but cannot transfer leadership yet",
    ),
    "then hands over": (LEADER, {"stopping_for": SETTLE_SECONDS}, "hand_over: told to stop"),
    "never to one that drains": (
        LEADER,
        {"stopping_for": SETTLE_SECONDS, "serving": "a"},
        "wait: told to stop, but cannot transfer leadership yet",
    ),
    "the last voter saves instead": (
        LEADER,
        {"stopping_for": 0, "members": members("a")},
        "retire: told to stop as the last voter",
    ),
    "so does one that ran out of time": (
        FOLLOWER,
        {"stopping_for": LEAVE_SECONDS},
        "retire: told to stop, and cannot leave",
    ),
    "one whose etcd is down still leaves": (
        FOLLOWER,
        {"stopping_for": 9, "running": False},
        "leave: told to stop while etcd is down",
    ),
    "or starts it, if the others need its vote": (
        ALONE,
        {"stopping_for": 9, "running": False},
        "restart: etcd is not running",
    ),
    "even if a leader still shows": (
        FOLLOWER,
        {"stopping_for": 9, "running": False, "members": members("ab")},
        "restart: etcd is not running",
    ),
    "having left, it tells the record": (
        LEFT,
        {"record": record("abcd")},
        "release: no etcd runs at this address",
    ),
    "and outlasts DNS": (LEFT, {}, "wait: told to stop, but DNS still lists this address"),
    "and no more": (LEFT, {"in_dns": False}, "exit: told to stop"),
    "within the stop timeout": (LEFT, {"stopping_for": OUTLAST_DNS_SECONDS}, "exit: told to stop"),
    "and only if clients have somewhere else to go": (LEFT, {"answering": ""}, "exit: told to stop"),
    "a stopping pod keeps its membership": (
        FOLLOWER,
        {"stopping_for": 0, "keeps_disk": True},
        "exit: told to stop; the disk stays for the next pod",
    ),
    "a crashed etcd restarts without the record": (
        ALONE,
        {"running": False, "record": None},
        "restart: etcd is not running",
    ),
    "so does one that hangs": (ALONE, {"hung": True, "record": None}, "restart: etcd hangs"),
    "a disk that keeps failing is given up": (
        FOLLOWER,
        {"running": False, "failures": CRASH_LIMIT},
        "discard: etcd keeps failing on this disk, and the others have quorum",
    ),
    "but not one whose etcd keeps being killed": (
        FOLLOWER,
        {"running": False, "crashes": KILL_LIMIT - 1},
        "restart: etcd is not running",
    ),
    "unless it never gets as far as serving": (
        FOLLOWER,
        {"running": False, "crashes": KILL_LIMIT},
        "discard: etcd keeps failing on this disk, and the others have quorum",
    ),
    "and kills never begin a recovery": (
        ALONE,
        {"running": False, "crashes": LEADERLESS_CRASH_LIMIT},
        "restart: etcd is not running",
    ),
    "so is one on which etcd keeps hanging": (
        FOLLOWER,
        {"hung": True, "failures": CRASH_LIMIT},
        "discard: etcd keeps failing on this disk, and the others have quorum",
    ),
    "but not while the others need it": (
        ALONE,
        {"running": False, "failures": CRASH_LIMIT},
        "restart: etcd is not running",
    ),
    "in the end it is saved, so that the others can recover": (
        ALONE,
        {"running": False, "failures": LEADERLESS_CRASH_LIMIT},
        "retire: etcd keeps failing on this disk, and there is no leader",
    ),
    "a surplus node stands by": (
        NEW,
        {"verdicts": verdicts(surplus="d")},
        "stand_by: every seat belongs to another node",
    ),
    "a cordoned voter stays until it is replaced": (
        FOLLOWER,
        {"verdicts": verdicts(surplus="a")},
        "serve: following",
    ),
    "then it leaves": (
        FOLLOWER,
        NODE_UPDATE | {"verdicts": verdicts(surplus="abc")},
        "leave: another node has taken this one's seat",
    ),
    "and the next waits its turn": (
        FOLLOWER,
        NODE_UPDATE | {"me": "c", "verdicts": verdicts(surplus="abc")},
        "serve: following",
    ),
}


@pytest.mark.parametrize(("base", "changes", "expected"), CASES.values(), ids=CASES)
def test_decision(base, changes, expected):
    decision = seeing(base, **changes)
    assert f"{decision.action}: {decision.reason}" == expected


def test_a_disk_is_given_up_only_if_the_next_observation_agrees():
    retire, discard, serve = (
        Decision(action, "") for action in (Action.RETIRE, Action.DISCARD, Action.SERVE)
    )
    assert confirmed(retire, retire) == retire
    assert confirmed(retire, serve) == serve
    assert confirmed(retire, discard).action is Action.WAIT


def revoked(outdated="abc", addresses="abc"):
    """Returns the changes to an observation after a revocation, for which `outdated` have yet to restart."""
    entries = record(addresses).members
    entries = {each: entry.replace(crl_number=int(each not in outdated)) for each, entry in entries.items()}
    return {"record": record(members=entries), "crl_number": 1, "outdated_for": 1}


def cutting(addresses, base=FOLLOWER, **changes):
    return {me for me in addresses if seeing(base, me=me, **changes).action is Action.CUT_CONNECTIONS}


def test_after_a_revocation_members_restart_one_at_a_time_and_the_leader_hands_over_first():
    assert cutting("abc", **revoked("abc")) == {"a"}
    assert cutting("bc", **revoked("abc"), answering="bc") == set(), "the first is still restarting"
    assert cutting("bc", **revoked("bc")) == {"c"}
    assert seeing(LEADER, **revoked("a")).action is Action.HAND_OVER
    assert cutting("a", LEADER, **revoked("a", "a"), members=members("a"), answering="a", wanted=1) == {"a"}
    assert not cutting("ab", **revoked("ab", "ab"), members=members("ab"), answering="ab"), "a third may come"


def test_without_the_vault_they_still_take_turns_and_the_leader_hands_over():
    blind = revoked() | {"record": None}
    assert cutting("abc", **blind | {"outdated_for": CUT_SECONDS - 2 * TURN_SECONDS}) == {"a"}
    assert seeing(LEADER, **blind | {"outdated_for": CUT_SECONDS - 1}).action is Action.HAND_OVER


@pytest.mark.parametrize(
    "trouble",
    [{"answering": "bc"}, {"record": None}, {"leader": None, "serving": ""}],
    ids=["a silent member", "no record", "no leader"],
)
def test_no_trouble_keeps_a_revoked_connection_open_for_a_minute(trouble):
    assert not cutting("bc", **revoked() | trouble | {"outdated_for": CUT_SECONDS - TURN_SECONDS - 1})
    assert cutting("bc", **revoked() | trouble | {"outdated_for": CUT_SECONDS}) == {"b", "c"}
    assert CUT_SECONDS < 60


def test_a_member_reports_a_revocation_only_once_it_has_restarted():
    assert seeing(FOLLOWER, **revoked() | {"outdated_for": None}).action is Action.UPDATE_ENTRY
    assert seeing(FOLLOWER, me="c", **revoked()).action is Action.SERVE


def test_leadership_goes_to_the_newest_voter_with_a_seat():
    assert seeing(LEADER, stopping_for=SETTLE_SECONDS).target == "c"
    assert seeing(LEADER, stopping_for=SETTLE_SECONDS, record=None).target == "c"
    assert seeing(LEADER, stopping_for=SETTLE_SECONDS, verdicts=verdicts(surplus="c")).target == "b"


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
    decision = seeing(STRANDED, record=record(stopped="abc", version="3.6.14"))
    assert decision.action is Action.REFUSE
    assert decision.reason.endswith("set etcd.version to 3.6.14 or later")
