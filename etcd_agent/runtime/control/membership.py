"""Changes etcd's membership, through the leader."""

import contextlib
import itertools
import time
from collections.abc import Callable
from typing import TypeVar

import grpc

from etcd_agent.runtime.etcd.api import pb
from etcd_agent.runtime.etcd.client import REQUEST_TIMEOUT_SECONDS
from etcd_agent.runtime.member.local import LocalMember
from etcd_agent.runtime.member.observation import Observation
from etcd_agent.runtime.member.survey import leads

T = TypeVar("T")
# Adding a learner is retried for this long, because etcd refuses the change for five seconds after any
# member has connected.
ADD_SECONDS = 8
# A promotion is retried for this long in each pass, while the learner catches up.
PROMOTE_SECONDS = 2
# After SIGTERM, etcd tells its clients to reconnect elsewhere, but goes on voting for seven seconds if a
# watch stays open. Calls in flight get DRAIN_SECONDS of that time, and the member's removal gets the rest.
DRAIN_SECONDS = 2
REMOVE_SECONDS = 4.5
# `leave` holds a watch open for at most this long, to keep etcd voting.
WATCH_SECONDS = 15
# Raft drops a membership change while another is pending, and etcd would wait seven seconds for the dropped
# change. A short time-out lets the agent try again sooner.
REMOVE_TIMEOUT_SECONDS = 1
RETRY_SECONDS = 0.05
# These are parts of the error messages with which etcd refuses a change that it will accept a little later.
TOO_EARLY = ("unhealthy cluster", "in sync with leader")
ANY_ERROR = ("",)  # Every error message contains the empty string.


def add_learner(local: LocalMember, observed: Observation) -> str:
    """Adds this member as a learner, and returns the `--initial-cluster` that its etcd must start with."""
    request = pb.MemberAddRequest(peerURLs=[local.peer_url], isLearner=True)
    with local.connect(observed.leader) as etcd:
        reply = _retrying(
            lambda: etcd.cluster.MemberAdd(request, timeout=REQUEST_TIMEOUT_SECONDS), ADD_SECONDS
        )
    names = {member.peerURLs[0]: member.name or f"{member.ID:x}" for member in reply.members}
    names[local.peer_url] = local.me.name
    return ",".join(f"{name}={url}" for url, name in names.items())


def promote(local: LocalMember, observed: Observation) -> None:
    request = pb.MemberPromoteRequest(ID=observed.listed[observed.me].id)
    with local.connect(observed.leader) as etcd:
        _retrying(
            lambda: etcd.cluster.MemberPromote(request, timeout=REQUEST_TIMEOUT_SECONDS), PROMOTE_SECONDS
        )


def hand_over(local: LocalMember, observed: Observation, address: str) -> None:
    request = pb.MoveLeaderRequest(targetID=observed.listed[address].id)
    with local.connect() as etcd:
        etcd.maintenance.MoveLeader(request, timeout=REQUEST_TIMEOUT_SECONDS)


def remove(local: LocalMember, observed: Observation, address: str) -> None:
    """Removes the member at `address` from etcd.

    The request goes to the leader, and then to each other voter in turn, in case the leader is leaving too.
    """
    if address not in observed.listed:
        return
    request = pb.MemberRemoveRequest(ID=observed.listed[address].id)
    other_voters = (observed.voters & observed.serving) - {observed.leader, address}
    voters = itertools.cycle([observed.leader, *sorted(other_voters)])

    def ask() -> None:
        with local.connect(next(voters)) as etcd:
            try:
                etcd.cluster.MemberRemove(request, timeout=REMOVE_TIMEOUT_SECONDS)
            except grpc.RpcError as error:
                if "member not found" not in str(error.details()):
                    raise

    _retrying(ask, REMOVE_SECONDS, errors=ANY_ERROR)


def leave(local: LocalMember, observed: Observation) -> None:
    """Drains the clients, removes this member from etcd and deletes its data.

    etcd keeps voting until the removal, because a cluster of two voters needs both to commit the change.
    """
    with local.connect() as etcd, contextlib.ExitStack() as draining:
        if local.process and observed.me in observed.serving:
            if leads(etcd.status()):
                return  # This member has just been elected, so the next pass transfers leadership first.
            # If the removal fails, finish stopping etcd, so that the next pass can start it again.
            draining.callback(local.stop)
            # An open watch keeps etcd voting after SIGTERM. The first response confirms that it is open.
            watch = draining.enter_context(etcd.watching(pb.WatchCreateRequest(key=b"\0"), WATCH_SECONDS))
            next(watch)
            local.process.terminate()
            time.sleep(DRAIN_SECONDS)
        remove(local, observed, observed.me)
        local.discard()


def _retrying(call: Callable[[], T], seconds: float, errors: tuple[str, ...] = TOO_EARLY) -> T:
    """Returns the call's result. Retries for `seconds` while the error's message contains one of `errors`."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            return call()
        except grpc.RpcError as error:
            if not any(words in str(error.details()) for words in errors) or time.monotonic() > deadline:
                raise
        time.sleep(RETRY_SECONDS)
