"""Asks etcd members for their member lists and their statuses."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import grpc
import urllib3

from etcd_agent.runtime.etcd.api import pb
from etcd_agent.runtime.etcd.client import STATUS_TIMEOUT_SECONDS, Etcd, Member
from etcd_agent.runtime.member.local import LocalMember


@dataclass(frozen=True)
class Answer:
    members: tuple[Member, ...]
    status: pb.StatusResponse | None
    """None if only the peer port answered, as happens while etcd starts, drains or defragments."""


def leads(status: pb.StatusResponse | None) -> bool:
    """Returns whether the member that gave this status considers itself the leader."""
    return status is not None and status.leader == status.header.member_id


class Survey:
    """Asks members in parallel, and reuses each connection until it fails. It is not thread-safe."""

    def __init__(self, local: LocalMember) -> None:
        self._local = local
        self._connections: dict[str, Etcd] = {}
        self._pool = ThreadPoolExecutor(10)

    def ask(self, addresses: Iterable[str]) -> dict[str, Answer]:
        """Returns the answers by address, leaving out the members that did not answer."""
        connections = {address: self._take(address) for address in addresses}
        answers = dict(zip(connections, self._pool.map(_ask, connections.values()), strict=True))
        for address, answer in answers.items():
            if answer and answer.status:
                self._connections[address] = connections[address]
            else:
                connections[address].close()
        return {address: answer for address, answer in answers.items() if answer}

    def _take(self, address: str) -> Etcd:
        return (
            self._connections.pop(address) if address in self._connections else self._local.connect(address)
        )


def _ask(etcd: Etcd) -> Answer | None:
    try:
        members = etcd.members(keep_alive=True)
    except urllib3.exceptions.HTTPError:
        return None
    try:
        return Answer(members, etcd.status(STATUS_TIMEOUT_SECONDS))
    except grpc.RpcError:
        return Answer(members, None)
