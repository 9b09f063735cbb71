"""From an observation to one action and its reason. Pure: no clock, no network, no state."""

from collections.abc import Iterable
from enum import StrEnum, auto
from typing import NamedTuple

from etcd_agent.runtime.etcd import versions
from etcd_agent.runtime.member.observation import Observation
from etcd_agent.runtime.vault.record import Record

# Of the 120 seconds that ECS allows, the rest is for saving the disk.
LEAVE_SECONDS = 30
# When several stop at once, this lets the followers begin to drain, so that none of them is made leader.
SETTLE_SECONDS = 2
# DNS that will not forget a stopping task is waited for until this long after SIGTERM.
OUTLAST_DNS_SECONDS = 100
# Cloud Map takes about 30 seconds to list a new member, and resolvers a TTL more.
SUCCESSOR_DNS_SECONDS = 60
BUSY_SECONDS = 15
CRASH_LIMIT = 3
# While etcd replays its log, it lists members that left long ago. A list from an etcd that serves no
# clients yet is believed only when it has not changed for this long.
REPLAY_SECONDS = 30
# Clients can get a sound member killed for memory again and again. Only an etcd that is killed this often
# before it has served once may be unable to load its disk.
KILL_LIMIT = 20
# Without a leader, giving a disk up may cost the quorum, so etcd gets more tries.
LEADERLESS_CRASH_LIMIT = 20
# The last member cuts its connections this long after a revocation at the latest, and each other one a
# turn sooner than the next, whatever that costs.
CUT_SECONDS, TURN_SECONDS = 45, 5


class Action(StrEnum):
    SERVE = auto()
    WAIT = auto()
    STAND_BY = auto()
    BOOTSTRAP = "bootstrap"  # Claim a generation, build its data and start etcd alone.
    JOIN = auto()  # Enter the record, be added as a learner and start etcd.
    PROMOTE = auto()
    OPEN_PORT = auto()  # Restart etcd, now with its client port.
    RESTART = auto()
    CUT_CONNECTIONS = auto()  # Drain the clients and restart etcd, which cannot close single connections.
    UPDATE_ENTRY = auto()
    EVICT = auto()  # Take the target out of the record, then out of etcd.
    REMOVE = auto()  # Take the target out of etcd only: it may still be running.
    HAND_OVER = auto()
    LEAVE = auto()  # Drain the clients, be removed from etcd, then discard the disk.
    DISCARD = auto()
    RETIRE = auto()  # Stop etcd for good, keeping the disk.
    SAVE = auto()  # Upload a retired disk, then record that etcd has stopped.
    RELEASE = auto()  # Record that no etcd runs here.
    REFUSE = auto()  # Exit with a failure, which ECS's circuit breaker counts.
    EXIT = auto()


# These give up the member's disk, so two observations in a row must lead to them.
IRREVERSIBLE = frozenset({Action.LEAVE, Action.DISCARD, Action.RETIRE})


class Decision(NamedTuple):
    action: Action
    reason: str
    target: str = ""


def confirmed(first: Decision, second: Decision) -> Decision:
    """What to do when `first` was irreversible, and the next observation led to `second`."""
    if second.action in IRREVERSIBLE and second.action is not first.action:
        return Decision(Action.WAIT, "two observations disagree")
    return second


def decide(seen: Observation) -> Decision:
    if seen.disk_generation is None:
        return _without_data(seen)
    if seen.record and seen.record.generation > seen.disk_generation:
        return Decision(Action.DISCARD, "a later generation has begun")
    if seen.retired:
        return Decision(Action.SAVE, "the next generation needs this disk's data")
    if seen.record and seen.record.restore and seen.record.generation == seen.disk_generation:
        return _before_restore(seen)
    if not seen.running or (seen.hung and seen.failures >= CRASH_LIMIT):
        return _etcd_down(seen)
    if seen.hung:
        return Decision(Action.RESTART, "etcd hangs")
    if seen.client_port_closed and seen.me in seen.voters:
        return Decision(Action.OPEN_PORT, "this member votes now, so it can take clients")
    if seen.stopping_for is not None:
        return _stopping(seen, seen.stopping_for)
    if seen.outdated_for is not None and (decision := _after_revocation(seen, seen.outdated_for)):
        return decision
    if seen.leader is None:
        return _leaderless(seen)
    return _member(seen)


def _before_restore(seen: Observation) -> Decision:
    """A killed etcd has its last writes only in its write-ahead log, and they are kept for an undo."""
    if seen.crashes < CRASH_LIMIT and seen.stopping_for is None:
        if not seen.running or seen.hung:
            return Decision(Action.RESTART, "etcd must apply its log before a restore")
        if seen.crashes and not seen.leader and seen.voters <= {seen.me}:
            return Decision(Action.WAIT, "etcd must apply its log before a restore")
    return Decision(Action.RETIRE, "an operator asked for a restore")


def _after_revocation(seen: Observation, seconds: float) -> Decision | None:
    """None until it is this member's turn. The leader's is last."""
    reason = "certificates were revoked or rights taken away"
    queue = sorted({*_outdated(seen), seen.me}, key=lambda address: (address == seen.leader, address))
    left = CUT_SECONDS - TURN_SECONDS * queue[::-1].index(seen.me) - seconds
    keeps_quorum = 2 * len(seen.voters & seen.serving - {seen.me}) > len(seen.voters)
    turn = seen.record is not None and queue[0] == seen.me and (keeps_quorum or seen.wanted == 1)
    if seen.leader == seen.me and _successor(seen) and left > 0 and (turn or left < SETTLE_SECONDS):
        return _step_aside(seen, reason)
    return Decision(Action.CUT_CONNECTIONS, reason) if turn or left <= 0 else None


def _outdated(seen: Observation) -> set[str]:
    """The members that may have yet to restart for a revocation."""
    if seen.record is None:
        return seen.voters
    return {
        address
        for address, entry in seen.record.members.items()
        if not entry.stopped and (entry.crl_number or 0) < (seen.crl_number or 0)
    }


def _member(seen: Observation) -> Decision:
    if seen.me not in seen.listed:
        return Decision(Action.WAIT, "the leader does not list this member")
    if seen.me not in seen.voters:
        return Decision(Action.PROMOTE, "this member is still a learner")
    if seen.leader == seen.me and seen.record:
        for address in sorted({*seen.listed, *seen.record.members}):
            if seen.dead(address):
                return Decision(Action.EVICT, f"{address} is gone or has stopped", address)
        # A replacement cannot join while a silent member is listed. ECS stops an unhealthy task only once
        # its replacement is healthy, and a task on a dead host can stay STOPPING for long.
        if seen.verdicts and (stuck := seen.verdicts.unwanted & seen.long_silent):
            return Decision(Action.REMOVE, f"{min(stuck)} is silent, and ECS is replacing it", min(stuck))
    # Only the lowest surplus address leaves, so that they go one at a time.
    too_many = len(seen.voters & seen.answering) > seen.wanted
    if too_many and min(seen.surplus & seen.voters & seen.answering, default=None) == seen.me:
        return _step_aside(seen, "another node has taken this one's seat")
    if seen.leader == seen.me and seen.needs_defragmenting and _successor(seen):
        return _step_aside(seen, "the leader needs defragmenting")
    if seen.record and seen.record.generation == seen.disk_generation and seen.outdated_for is None:
        entry = seen.record.members.get(seen.me)
        if entry is None:
            return Decision(Action.UPDATE_ENTRY, "the record has lost this member")
        if (entry.declaration, entry.crl_number) != (seen.declaration, seen.crl_number):
            return Decision(Action.UPDATE_ENTRY, "the record has an earlier state of this member")
    return Decision(Action.SERVE, "leading" if seen.leader == seen.me else "following")


def _leaderless(seen: Observation) -> Decision:
    if not _quorum_lost(seen):
        return Decision(Action.WAIT, "there is no leader, but a quorum may still be alive")
    if seen.record and seen.record.paused:
        return Decision(Action.WAIT, "quorum is lost, and recovery is paused")
    return Decision(Action.RETIRE, "quorum is lost for good")


def _stopping(seen: Observation, seconds: float) -> Decision:
    in_time = seconds < LEAVE_SECONDS + (SUCCESSOR_DNS_SECONDS if _one_of_two(seen) else 0)
    if seen.keeps_disk:
        if in_time and seen.leader == seen.me and _successor(seen):
            return _step_aside(seen, "told to stop")
        return Decision(Action.EXIT, "told to stop; the disk stays for the next pod")
    if seen.leader == seen.me and seen.voters == {seen.me}:
        return Decision(Action.RETIRE, "told to stop as the last voter")
    if not in_time or (seen.leader is None and _quorum_lost(seen)):
        return Decision(Action.RETIRE, "told to stop, and cannot leave")
    if seen.leader is None:
        return Decision(Action.WAIT, "told to stop, but leaving needs a leader")
    if seen.leader != seen.me:
        if (
            _one_of_two(seen)
            and seen.in_dns
            and seen.leader not in seen.settled_in_dns
            and seconds < SUCCESSOR_DNS_SECONDS
            and seen.outdated_for is None
        ):
            return Decision(Action.WAIT, "told to stop, but DNS does not list the other member yet")
        busy = seen.me in seen.answering - seen.serving and not seen.client_port_closed
        if busy and seconds < BUSY_SECONDS:
            return Decision(Action.WAIT, "told to stop, but etcd is too busy to drain its clients")
    return _step_aside(seen, "told to stop")


def _step_aside(seen: Observation, reason: str) -> Decision:
    if seen.leader != seen.me:
        if not _may_leave(seen):
            return Decision(Action.WAIT, f"{reason}, but the others would have no quorum")
        return Decision(Action.LEAVE, reason)
    just_told = seen.stopping_for is not None and seen.stopping_for < SETTLE_SECONDS
    if seen.leading_for >= SETTLE_SECONDS and not just_told and (successor := _successor(seen)):
        return Decision(Action.HAND_OVER, reason, successor)
    return Decision(Action.WAIT, f"{reason}, but must lead a little longer")


def _etcd_down(seen: Observation) -> Decision:
    if seen.leader and seen.me not in seen.listed:
        return Decision(Action.DISCARD, "the cluster has removed this member")
    if seen.stopping_for is not None:
        reason = "told to stop while etcd is down"
        if seen.keeps_disk:
            return Decision(Action.EXIT, reason)
        if seen.stopping_for >= LEAVE_SECONDS or (seen.crashes >= CRASH_LIMIT and not seen.leader):
            return Decision(Action.RETIRE, reason)
        if seen.leader and 2 * len(seen.voters & seen.answering - {seen.me}) > len(seen.voters):
            return Decision(Action.LEAVE, reason)
    if seen.leader and (seen.failures >= CRASH_LIMIT or seen.crashes >= KILL_LIMIT):
        return Decision(Action.DISCARD, "etcd keeps failing on this disk, and the others have quorum")
    if seen.failures >= LEADERLESS_CRASH_LIMIT and seen.record and not seen.record.paused:
        return Decision(Action.RETIRE, "etcd keeps failing on this disk, and there is no leader")
    return Decision(Action.RESTART, "etcd hangs" if seen.hung else "etcd is not running")


def _ending(seen: Observation, seconds: float) -> Decision:
    """While the task runs, its address refuses clients and they try another. Afterwards it drops packets."""
    if not (seen.in_dns and seen.serving) or seconds >= OUTLAST_DNS_SECONDS:
        return Decision(Action.EXIT, "told to stop")
    if _may_run_here(seen):
        return Decision(Action.RELEASE, "no etcd runs at this address")
    return Decision(Action.WAIT, "told to stop, but DNS still lists this address")


def _without_data(seen: Observation) -> Decision:
    record = seen.record
    if seen.stopping_for is not None:
        return _ending(seen, seen.stopping_for)
    if seen.cannot_start and not seen.keeps_disk:
        return Decision(Action.REFUSE, seen.cannot_start)
    if record is None:
        return Decision(Action.WAIT, "the record cannot be read")
    if seen.me in seen.answering:
        return Decision(Action.WAIT, "an earlier etcd still answers at this address")
    decision = _newcomer(seen, record)
    idle = decision.action in (Action.STAND_BY, Action.REFUSE) or (
        decision.action is Action.WAIT and (seen.leader is None or record.restore is not None)
    )
    if idle and _may_run_here(seen):
        # Otherwise members that each wait for the others to stop would wait for ever.
        return Decision(Action.RELEASE, "no etcd runs at this address")
    return decision


def _newcomer(seen: Observation, record: Record) -> Decision:
    others = [address for address in record.members if address != seen.me and not seen.dead(address)]
    theirs = (record.members[address].version for address in others or record.members)
    if refusal := versions.refusal(seen.version, theirs):
        return Decision(Action.REFUSE, refusal)
    if seen.outgrown and not record.restore:
        return Decision(Action.REFUSE, seen.outgrown)
    if seen.me in seen.surplus:
        return Decision(Action.STAND_BY, "every seat belongs to another node")
    if seen.leader and not record.restore:
        return _joining(seen)
    if running := {*others, *seen.answering}:
        return Decision(Action.WAIT, f"no leader to join, and {_names(running)} may still be running etcd")
    if record.restore:
        return Decision(Action.BOOTSTRAP, "an operator asked for a restore")
    if not record.history:
        return Decision(Action.BOOTSTRAP, "the cluster has never run")
    if record.paused:
        return Decision(Action.WAIT, "every member is gone or has stopped, and recovery is paused")
    return Decision(Action.BOOTSTRAP, "every member is gone or has stopped")


def _joining(seen: Observation) -> Decision:
    if seen.me in seen.listed:
        return Decision(Action.EVICT, "the member at this address has no data any more", seen.me)
    if seen.verdicts is None and seen.keeps_disk:
        return Decision(Action.WAIT, "the roster cannot say whether a seat is free")
    if blocking := seen.listed.keys() - (seen.voters & seen.answering):
        return Decision(Action.WAIT, f"{_names(blocking)} must first vote or be removed")
    return Decision(Action.JOIN, "the cluster has a leader")


def _may_run_here(seen: Observation) -> bool:
    """Whether the record still says so of this address, where no etcd answers."""
    entry = seen.record.members.get(seen.me) if seen.record else None
    return entry is not None and not entry.stopped and seen.me not in seen.answering


def _one_of_two(seen: Observation) -> bool:
    """As when a single member is replaced. The leader then has every write, so there is no disk to save."""
    return len(seen.voters) == 2 and seen.leader is not None and seen.leader != seen.me


def _may_leave(seen: Observation) -> bool:
    others = seen.voters - {seen.me}
    return 2 * len(others & seen.answering) > len(others)


def _quorum_lost(seen: Observation) -> bool:
    possible = [address for address in seen.voters if not seen.dead(address)]
    list_is_current = seen.me in seen.serving or (
        seen.me in seen.answering and seen.members_for >= REPLAY_SECONDS
    )
    return list_is_current and bool(seen.voters) and 2 * len(possible) <= len(seen.voters)


def _successor(seen: Observation) -> str | None:
    """The voter least likely to go next: one with a seat, and the newest."""
    return max(
        sorted(seen.voters & seen.serving - {seen.me}),
        key=lambda address: (address not in seen.surplus, seen.entered_at.get(address, 0)),
        default=None,
    )


def _names(addresses: Iterable[str]) -> str:
    return ", ".join(sorted(addresses))
