"""Changes etcd's membership, through the leader."""

import contextlib
import time
from collections.abc import Callable
from typing import TypeVar

import grpc

from etcd_agent.runtime.etcd.api import pb
from etcd_agent.runtime.etcd.client import REQUEST_TIMEOUT_SECONDS, STATUS_TIMEOUT_SECONDS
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
# Raft drops a change that meets another, and etcd would wait seven seconds for it.
REMOVE_TIMEOUT_SECONDS = 1
RETRY_SECONDS = 0.05
TOO_EARLY = ("unhealthy cluster", "in sync with leader")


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
    if address not in seen.listed:
        return
    request = pb.MemberRemoveRequest(ID=seen.listed[address].id)
    with local.connect(seen.leader) as etcd:
        try:
            _retrying(
                lambda: etcd.cluster.MemberRemove(request, timeout=REMOVE_TIMEOUT_SECONDS),
                REMOVE_SECONDS,
                after_timeout=True,
            )
        except grpc.RpcError as error:
            if "member not found" not in str(error.details()):
                raise


def leave(local: LocalMember, seen: Observation) -> None:
    """Drains the clients, then has this member removed while it still votes, as one of two must be."""
    process = local.process
    with local.connect() as etcd, contextlib.ExitStack() as draining:
        # An etcd that does not answer has no clients to drain.
        with contextlib.suppress(grpc.RpcError):
            if leads(etcd.status(STATUS_TIMEOUT_SECONDS)):
                return  # It has just been elected. The next pass hands over.
            draining.callback(local.stop)
            next(draining.enter_context(etcd.watching(pb.WatchCreateRequest(key=b"\0"), 2 * ADD_SECONDS)))
            assert process
            process.terminate()
            time.sleep(DRAIN_SECONDS)
        remove(local, seen, seen.me)
        local.discard()


def _retrying(call: Callable[[], T], seconds: float, *, after_timeout: bool = False) -> T:
    deadline = time.monotonic() + seconds
    while True:
        try:
            return call()
        except grpc.RpcError as error:
            timed_out = after_timeout and error.code() == grpc.StatusCode.DEADLINE_EXCEEDED
            early = any(words in str(error.details()) for words in TOO_EARLY)
            if not (early or timed_out) or time.monotonic() > deadline:
                raise
        time.sleep(RETRY_SECONDS)
