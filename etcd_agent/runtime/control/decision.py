"""Chooses the agent's next action, and the reason to log, from one observation.

Every function here is pure: it reads no clock, makes no call and keeps no state.
"""

from collections.abc import Iterable, Set
from enum import StrEnum, auto
from typing import NamedTuple

from etcd_agent.runtime.etcd import versions
from etcd_agent.runtime.member.observation import Observation
from etcd_agent.runtime.vault.record import Record

# A stopping member tries to leave the cluster for this long after SIGTERM. ECS kills the task after 120
# seconds, and a member that could not leave needs the remaining time to upload its database.
LEAVE_SECONDS = 30
# A leader waits this long after its election, and after SIGTERM, before it transfers leadership. By then,
# any follower that is stopping too has begun to drain its clients, and is not chosen as the next leader.
SETTLE_SECONDS = 2
# A stopping task that has left the cluster exits this long after SIGTERM, even if DNS still lists it.
OUTLAST_DNS_SECONDS = 100
# When a cluster's only member is replaced, the old member serves until DNS lists the new one, but at most
# this long after SIGTERM. Cloud Map lists a new member in about 30 seconds, and resolvers take one TTL more.
SUCCESSOR_DNS_SECONDS = 60
# A busy etcd cannot drain its clients, so a stopping follower waits for it until this long after SIGTERM.
BUSY_SECONDS = 15
# After this many failures of etcd in a row, a member discards its data, provided the cluster has a leader.
CRASH_LIMIT = 3
# While etcd replays its write-ahead log, it lists members that left long ago. The member list of an etcd
# that serves no clients yet is therefore trusted only after it has stayed the same for this long.
REPLAY_SECONDS = 30
# This limit is like CRASH_LIMIT, but also counts the times that etcd was killed. It is higher because heavy
# clients can get a sound etcd killed for memory repeatedly. After this many restarts without serving, etcd
# is probably unable to load its data.
KILL_LIMIT = 20
# This limit replaces CRASH_LIMIT while there is no leader, because giving up the data may then cost quorum.
LEADERLESS_CRASH_LIMIT = 20
# Revoked clients stay connected until etcd restarts. So each member has a deadline to restart, even if that
# costs quorum. The deadlines are TURN_SECONDS apart, and the last is CUT_SECONDS after the revocation.
CUT_SECONDS = 45
TURN_SECONDS = 5


class Action(StrEnum):
    SERVE = auto()
    WAIT = auto()
    STAND_BY = auto()
    BOOTSTRAP = "bootstrap"  # Begin a generation: build its data and start etcd alone.
    JOIN = auto()  # Enter the record, be added as a learner and start etcd.
    PROMOTE = auto()
    OPEN_PORT = auto()  # Restart etcd, now with its client port.
    RESTART = auto()
    CUT_CONNECTIONS = auto()  # Drain the clients and restart etcd, which cannot close single connections.
    UPDATE_ENTRY = auto()
    EVICT = auto()  # Remove the target from the record, then from etcd.
    REMOVE = auto()  # Remove the target from etcd, but not from the record: it may still be running.
    HAND_OVER = auto()  # Transfer leadership to the target.
    LEAVE = auto()  # Drain the clients, be removed from etcd, then discard the disk.
    DISCARD = auto()  # Kill etcd and delete its data.
    RETIRE = auto()  # Stop etcd for good, keeping the disk.
    SAVE = auto()  # Upload a retired disk, then record that etcd has stopped.
    RELEASE = auto()  # Mark this member's entry in the record as stopped.
    REFUSE = auto()  # Exit with a failure, which ECS's circuit breaker counts.
    EXIT = auto()


# After these actions, the member never serves its data again. One observation can be stale or inconsistent,
# so the loop takes such an action only if two observations in a row call for it.
IRREVERSIBLE = frozenset({Action.LEAVE, Action.DISCARD, Action.RETIRE})


class Decision(NamedTuple):
    action: Action
    reason: str
    target: str = ""
    """The address of the member to evict, remove or transfer leadership to."""


def confirmed(first: Decision, second: Decision) -> Decision:
    """Returns the `second` decision, unless it is irreversible and differs from the `first` in its action."""
    if second.action in IRREVERSIBLE and second.action is not first.action:
        return Decision(Action.WAIT, "two observations disagree")
    return second


def decide(observed: Observation) -> Decision:
    if observed.disk_generation is None:
        return _without_data(observed)
    if observed.record and observed.record.generation > observed.disk_generation:
        return Decision(Action.DISCARD, "a later generation has begun")
    if observed.retired:
        return Decision(Action.SAVE, "the next generation needs this disk's data")
    if observed.record and observed.record.restore and observed.record.generation == observed.disk_generation:
        return _before_restore(observed)
    if not observed.running or (observed.hung and observed.failures >= CRASH_LIMIT):
        return _etcd_down(observed)
    if observed.hung:
        return Decision(Action.RESTART, "etcd hangs")
    if observed.client_port_closed and observed.me in observed.voters:
        return Decision(Action.OPEN_PORT, "this member votes now, so it can take clients")
    if observed.stopping_for is not None:
        return _stopping(observed, observed.stopping_for)
    if observed.outdated_for is not None and (decision := _after_revocation(observed, observed.outdated_for)):
        return decision
    if observed.leader is None:
        return _leaderless(observed)
    return _with_leader(observed)


def _before_restore(observed: Observation) -> Decision:
    """Retires this member for a restore, after letting a killed etcd apply its write-ahead log.

    A killed etcd has its last writes only in that log. They must reach the database that is saved, so that
    the operator can undo the restore.
    """
    if observed.crashes < CRASH_LIMIT and observed.stopping_for is None:
        if not observed.running or observed.hung:
            return Decision(Action.RESTART, "etcd must apply its log before a restore")
        # The only voter has the only copy of the writes. Once it leads again, it has applied its log.
        if observed.crashes and not observed.leader and observed.voters <= {observed.me}:
            return Decision(Action.WAIT, "etcd must apply its log before a restore")
    return Decision(Action.RETIRE, "an operator asked for a restore")


def _after_revocation(observed: Observation, seconds: float) -> Decision | None:
    """Returns this member's next step in the rolling restart after a revocation, or None if it must wait.

    `seconds` is the time since the revocation. Members restart in the order of their addresses, except that
    the leader goes last and transfers leadership first.
    """
    reason = "certificates were revoked or rights taken away"
    queue = sorted(
        {*_yet_to_restart(observed), observed.me}, key=lambda address: (address == observed.leader, address)
    )
    members_behind = len(queue) - 1 - queue.index(observed.me)
    seconds_left = CUT_SECONDS - TURN_SECONDS * members_behind - seconds
    keeps_quorum = _others_are_quorum(observed, observed.serving)
    my_turn = (
        observed.record is not None and queue[0] == observed.me and (keeps_quorum or observed.wanted == 1)
    )
    restarts_soon = my_turn or seconds_left < SETTLE_SECONDS
    if observed.leader == observed.me and _successor(observed) and seconds_left > 0 and restarts_soon:
        return _step_aside(observed, reason)
    return Decision(Action.CUT_CONNECTIONS, reason) if my_turn or seconds_left <= 0 else None


def _yet_to_restart(observed: Observation) -> set[str]:
    """Returns the members whose etcd started before the last revocation, or all voters if that is unknown."""
    if observed.record is None:
        return observed.voters
    return {
        address
        for address, entry in observed.record.members.items()
        if not entry.stopped and (entry.crl_number or 0) < (observed.crl_number or 0)
    }


def _with_leader(observed: Observation) -> Decision:
    """Decides for a member whose etcd is running in a cluster that has a leader."""
    if observed.me not in observed.listed:
        return Decision(Action.WAIT, "the leader does not list this member")
    if observed.me not in observed.voters:
        return Decision(Action.PROMOTE, "this member is still a learner")
    if observed.leader == observed.me and observed.record:
        for address in sorted({*observed.listed, *observed.record.members}):
            if observed.dead(address):
                return Decision(Action.EVICT, f"{address} is gone or has stopped", address)
        # Do not wait until ECS has stopped a silent member, because its replacement cannot join while etcd
        # lists it. ECS stops an unhealthy task only once the replacement is healthy, and a task on a dead
        # host can stay STOPPING for a long time.
        if observed.verdicts and (stuck := observed.verdicts.unwanted & observed.long_silent):
            return Decision(Action.REMOVE, f"{min(stuck)} is silent, and ECS is replacing it", min(stuck))
    # Voters without a seat leave one at a time, the one with the lowest address first.
    too_many = len(observed.voters & observed.answering) > observed.wanted
    if too_many and min(observed.surplus & observed.voters & observed.answering, default=None) == observed.me:
        return _step_aside(observed, "another node has taken this one's seat")
    if observed.leader == observed.me and observed.needs_defragmenting and _successor(observed):
        return _step_aside(observed, "the leader needs defragmenting")
    if (
        observed.record
        and observed.record.generation == observed.disk_generation
        and observed.outdated_for is None
    ):
        entry = observed.record.members.get(observed.me)
        if entry is None:
            return Decision(Action.UPDATE_ENTRY, "the record has lost this member")
        if (entry.declaration, entry.crl_number) != (observed.declaration, observed.crl_number):
            return Decision(Action.UPDATE_ENTRY, "this member's entry in the record is out of date")
    return Decision(Action.SERVE, "leading" if observed.leader == observed.me else "following")


def _leaderless(observed: Observation) -> Decision:
    if not _quorum_lost(observed):
        return Decision(Action.WAIT, "there is no leader, but a quorum may still be alive")
    if observed.record and observed.record.paused:
        return Decision(Action.WAIT, "quorum is lost, and recovery is paused")
    return Decision(Action.RETIRE, "quorum is lost for good")


def _stopping(observed: Observation, seconds: float) -> Decision:
    """Decides for a member whose etcd is running, `seconds` after SIGTERM."""
    # With two voters the leader has every committed write, so the follower needs no time to save its disk.
    in_time = seconds < LEAVE_SECONDS + (SUCCESSOR_DNS_SECONDS if _is_only_follower(observed) else 0)
    if observed.keeps_disk:
        if in_time and observed.leader == observed.me and _successor(observed):
            return _step_aside(observed, "told to stop")
        return Decision(Action.EXIT, "told to stop; the disk stays for the next pod")
    if observed.leader == observed.me and observed.voters == {observed.me}:
        return Decision(Action.RETIRE, "told to stop as the last voter")
    if not in_time or (observed.leader is None and _quorum_lost(observed)):
        return Decision(Action.RETIRE, "told to stop, and cannot leave")
    if observed.leader is None:
        return Decision(Action.WAIT, "told to stop, but leaving needs a leader")
    if observed.leader != observed.me:
        clients_need_me = (
            _is_only_follower(observed) and observed.in_dns and observed.leader not in observed.settled_in_dns
        )
        if clients_need_me and seconds < SUCCESSOR_DNS_SECONDS and observed.outdated_for is None:
            return Decision(Action.WAIT, "told to stop, but DNS does not list the other member yet")
        busy = observed.me in observed.answering - observed.serving and not observed.client_port_closed
        if busy and seconds < BUSY_SECONDS:
            return Decision(Action.WAIT, "told to stop, but etcd is too busy to drain its clients")
    return _step_aside(observed, "told to stop")


def _step_aside(observed: Observation, reason: str) -> Decision:
    """Has a follower leave the cluster, or a leader transfer leadership, as soon as that is safe."""
    if observed.leader != observed.me:
        if not _may_leave(observed):
            return Decision(Action.WAIT, f"{reason}, but the others would have no quorum")
        return Decision(Action.LEAVE, reason)
    just_told = observed.stopping_for is not None and observed.stopping_for < SETTLE_SECONDS
    if observed.leading_for >= SETTLE_SECONDS and not just_told and (successor := _successor(observed)):
        return Decision(Action.HAND_OVER, reason, successor)
    return Decision(Action.WAIT, f"{reason}, but cannot transfer leadership yet")


def _etcd_down(observed: Observation) -> Decision:
    """Decides for a member that has data, but whose etcd has exited or keeps hanging."""
    if observed.leader and observed.me not in observed.listed:
        return Decision(Action.DISCARD, "the cluster has removed this member")
    if observed.stopping_for is not None:
        reason = "told to stop while etcd is down"
        if observed.keeps_disk:
            return Decision(Action.EXIT, reason)
        if observed.stopping_for >= LEAVE_SECONDS or (
            observed.crashes >= CRASH_LIMIT and not observed.leader
        ):
            return Decision(Action.RETIRE, reason)
        if observed.leader and _others_are_quorum(observed, observed.answering):
            return Decision(Action.LEAVE, reason)
    if observed.leader and (observed.failures >= CRASH_LIMIT or observed.crashes >= KILL_LIMIT):
        return Decision(Action.DISCARD, "etcd keeps failing on this disk, and the others have quorum")
    if observed.failures >= LEADERLESS_CRASH_LIMIT and observed.record and not observed.record.paused:
        return Decision(Action.RETIRE, "etcd keeps failing on this disk, and there is no leader")
    return Decision(Action.RESTART, "etcd hangs" if observed.hung else "etcd is not running")


def _stopping_without_data(observed: Observation, seconds: float) -> Decision:
    """Keeps a stopping task alive while DNS lists it and another member serves, and then exits.

    While the task runs, its address refuses connections, so clients try another member at once. After the
    task has ended, the address drops packets, so clients would wait for a time-out.
    """
    if not (observed.in_dns and observed.serving) or seconds >= OUTLAST_DNS_SECONDS:
        return Decision(Action.EXIT, "told to stop")
    if _entry_needs_release(observed):
        return Decision(Action.RELEASE, "no etcd runs at this address")
    return Decision(Action.WAIT, "told to stop, but DNS still lists this address")


def _without_data(observed: Observation) -> Decision:
    record = observed.record
    if observed.stopping_for is not None:
        return _stopping_without_data(observed, observed.stopping_for)
    if observed.cannot_start and not observed.keeps_disk:
        return Decision(Action.REFUSE, observed.cannot_start)
    if record is None:
        return Decision(Action.WAIT, "the record cannot be read")
    if observed.me in observed.answering:
        return Decision(Action.WAIT, "an earlier etcd still answers at this address")
    decision = _newcomer(observed, record)
    idle = decision.action in (Action.STAND_BY, Action.REFUSE) or (
        decision.action is Action.WAIT and (observed.leader is None or record.restore is not None)
    )
    if idle and _entry_needs_release(observed):
        # Mark this member as stopped, because a new generation can begin only when every member in the
        # record is gone or has stopped. Idle members would otherwise wait for each other for ever.
        return Decision(Action.RELEASE, "no etcd runs at this address")
    return decision


def _newcomer(observed: Observation, record: Record) -> Decision:
    """Decides whether a member without data joins the cluster, begins a generation, waits or gives up."""
    others = [address for address in record.members if address != observed.me and not observed.dead(address)]
    # If no other member is alive, the versions of the dead members tell which etcd wrote the backups.
    cluster_versions = (record.members[address].version for address in others or record.members)
    if refusal := versions.refusal(observed.version, cluster_versions):
        return Decision(Action.REFUSE, refusal)
    if observed.outgrown and not record.restore:
        return Decision(Action.REFUSE, observed.outgrown)
    if observed.me in observed.surplus:
        return Decision(Action.STAND_BY, "every seat belongs to another node")
    if observed.leader and not record.restore:
        return _joining(observed)
    if running := {*others, *observed.answering}:
        return Decision(Action.WAIT, f"no leader to join, and {_names(running)} may still be running etcd")
    if record.restore:
        return Decision(Action.BOOTSTRAP, "an operator asked for a restore")
    if not record.history:
        return Decision(Action.BOOTSTRAP, "the cluster has never run")
    if record.paused:
        return Decision(Action.WAIT, "every member is gone or has stopped, and recovery is paused")
    return Decision(Action.BOOTSTRAP, "every member is gone or has stopped")


def _joining(observed: Observation) -> Decision:
    if observed.me in observed.listed:
        return Decision(Action.EVICT, "the member at this address has no data any more", observed.me)
    if observed.verdicts is None and observed.keeps_disk:
        return Decision(Action.WAIT, "the roster cannot say whether a seat is free")
    if blocking := observed.listed.keys() - (observed.voters & observed.answering):
        return Decision(Action.WAIT, f"{_names(blocking)} must first vote or be removed")
    return Decision(Action.JOIN, "the cluster has a leader")


def _entry_needs_release(observed: Observation) -> bool:
    """Returns whether the record says that etcd may be running at this address, although none answers."""
    entry = observed.record.members.get(observed.me) if observed.record else None
    return entry is not None and not entry.stopped and observed.me not in observed.answering


def _is_only_follower(observed: Observation) -> bool:
    """Returns whether this member is the follower among two voters, as when a lone member is replaced."""
    return len(observed.voters) == 2 and observed.leader is not None and observed.leader != observed.me


def _others_are_quorum(observed: Observation, available: Set[str]) -> bool:
    """Returns whether the `available` voters, not counting this member, are a majority of all voters."""
    return 2 * len((observed.voters & available) - {observed.me}) > len(observed.voters)


def _may_leave(observed: Observation) -> bool:
    """Returns whether the cluster would still have an answering majority without this member."""
    others = observed.voters - {observed.me}
    return 2 * len(others & observed.answering) > len(others)


def _quorum_lost(observed: Observation) -> bool:
    """Returns whether so many voters are certainly dead that the rest can never elect a leader."""
    maybe_alive = [address for address in observed.voters if not observed.dead(address)]
    list_is_current = observed.me in observed.serving or (
        observed.me in observed.answering and observed.members_for >= REPLAY_SECONDS
    )
    return list_is_current and bool(observed.voters) and 2 * len(maybe_alive) <= len(observed.voters)


def _successor(observed: Observation) -> str | None:
    """Returns the serving voter to transfer leadership to, or None if there is no other.

    A voter with a seat is preferred. Among equals the newest wins, because it is least likely to stop next.
    """
    return max(
        sorted((observed.voters & observed.serving) - {observed.me}),
        key=lambda address: (address not in observed.surplus, observed.entered_at.get(address, 0)),
        default=None,
    )


def _names(addresses: Iterable[str]) -> str:
    return ", ".join(sorted(addresses))
