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
# etcd refuses a change for five seconds after a member has connected.
ADD_SECONDS = 8
PROMOTE_SECONDS = 2
# After SIGTERM, etcd sends its clients away, and goes on voting for seven seconds if a watch stays open.
# The calls in flight get the first of these, and the removal the rest.
DRAIN_SECONDS, REMOVE_SECONDS = 2, 4.5
WATCH_SECONDS = 15
# Raft drops a change that meets another, and etcd would wait seven seconds for it.
REMOVE_TIMEOUT_SECONDS = 1
RETRY_SECONDS = 0.05
TOO_EARLY = ("unhealthy cluster", "in sync with leader")
ANY_ERROR = ("",)


def add_learner(local: LocalMember, seen: Observation) -> str:
    """Returns the `--initial-cluster` that this member must start with."""
    request = pb.MemberAddRequest(peerURLs=[local.peer_url], isLearner=True)
    with local.connect(seen.leader) as etcd:
        reply = _retrying(
            lambda: etcd.cluster.MemberAdd(request, timeout=REQUEST_TIMEOUT_SECONDS), ADD_SECONDS
        )
    names = {member.peerURLs[0]: member.name or f"{member.ID:x}" for member in reply.members}
    names[local.peer_url] = local.me.name
    return ",".join(f"{name}={url}" for url, name in names.items())


def promote(local: LocalMember, seen: Observation) -> None:
    request = pb.MemberPromoteRequest(ID=seen.listed[seen.me].id)
    with local.connect(seen.leader) as etcd:
        _retrying(
            lambda: etcd.cluster.MemberPromote(request, timeout=REQUEST_TIMEOUT_SECONDS), PROMOTE_SECONDS
        )


def hand_over(local: LocalMember, seen: Observation, address: str) -> None:
    request = pb.MoveLeaderRequest(targetID=seen.listed[address].id)
    with local.connect() as etcd:
        etcd.maintenance.MoveLeader(request, timeout=REQUEST_TIMEOUT_SECONDS)


def remove(local: LocalMember, seen: Observation, address: str) -> None:
    """Asks the leader, and then each other voter in turn, in case the leader is leaving too."""
    if address not in seen.listed:
        return
    request = pb.MemberRemoveRequest(ID=seen.listed[address].id)
    voters = itertools.cycle([seen.leader, *sorted(seen.voters & seen.serving - {seen.leader, address})])

    def ask() -> None:
        with local.connect(next(voters)) as etcd:
            try:
                etcd.cluster.MemberRemove(request, timeout=REMOVE_TIMEOUT_SECONDS)
            except grpc.RpcError as error:
                if "member not found" not in str(error.details()):
                    raise

    _retrying(ask, REMOVE_SECONDS, errors=ANY_ERROR)


def leave(local: LocalMember, seen: Observation) -> None:
    """Drains the clients, then has this member removed while it still votes, as one of two must be."""
    with local.connect() as etcd, contextlib.ExitStack() as draining:
        if local.process and seen.me in seen.serving:
            if leads(etcd.status()):
                return  # It has just been elected. The next pass hands over.
            draining.callback(local.stop)  # If the removal fails. The next pass starts etcd again.
            next(draining.enter_context(etcd.watching(pb.WatchCreateRequest(key=b"\0"), WATCH_SECONDS)))
            local.process.terminate()
            time.sleep(DRAIN_SECONDS)
        remove(local, seen, seen.me)
        local.discard()


def _retrying(call: Callable[[], T], seconds: float, errors: tuple[str, ...] = TOO_EARLY) -> T:
    deadline = time.monotonic() + seconds
    while True:
        try:
            return call()
        except grpc.RpcError as error:
            if not any(words in str(error.details()) for words in errors) or time.monotonic() > deadline:
                raise
        time.sleep(RETRY_SECONDS)
