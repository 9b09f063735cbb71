"""Asks the vault, the members and the roster, and puts their answers into one observation."""

import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, TypeVar

import grpc
import urllib3

from etcd_agent.runtime.etcd.client import STATUS_TIMEOUT_SECONDS, Etcd, Member
from etcd_agent.runtime.log import clear_failure, log_failure
from etcd_agent.runtime.member.local import LocalMember
from etcd_agent.runtime.member.observation import Observation
from etcd_agent.runtime.roster.interface import Roster
from etcd_agent.runtime.vault.bucket import Vault, VersionedRecord

T = TypeVar("T")


@dataclass(frozen=True)
class Answer:
    members: tuple[Member, ...]
    status: Any | None
    """None until it has caught up, and while it defragments."""


def leads(status: Any | None) -> bool:
    return status is not None and status.leader == status.header.member_id


class Survey:
    """Asks members at once, over connections that are kept for as long as they work."""

    def __init__(self, local: LocalMember) -> None:
        self._local = local
        self._connections: dict[str, Etcd] = {}
        self._pool = ThreadPoolExecutor(10)

    def ask(self, addresses: Iterable[str]) -> dict[str, Answer]:
        asked = {address: self._pool.submit(self._ask, address) for address in addresses}
        return {address: answer for address, reply in asked.items() if (answer := reply.result())}

    def _ask(self, address: str) -> Answer | None:
        etcd = self._connections.pop(address, None) or self._local.connect(address)
        members = None
        try:
            members = etcd.members()
            answer = Answer(members, etcd.status(STATUS_TIMEOUT_SECONDS))
        except (grpc.RpcError, urllib3.exceptions.HTTPError):
            etcd.close()
            return None if members is None else Answer(members, None)
        self._connections[address] = etcd
        return answer


class Observer:
    def __init__(self, local: LocalMember, vault: Vault, roster: Roster) -> None:
        self._local, self._vault, self._roster = local, vault, roster
        self._survey = Survey(local)
        self._led_since: float | None = None
        self.versioned: VersionedRecord | None = None
        """The last that could be read."""
        self.answers: dict[str, Answer] = {}

    def observe(self, stopping_for: float | None) -> Observation:
        local, me = self._local, self._local.me.address
        versioned = _or_unknown("reading the record", self._read)
        entries = self.versioned.record.members if self.versioned else {}

        answers = self._survey.ask(asked := {me, *entries})
        listed = {member.address for answer in answers.values() for member in answer.members}
        self.answers = answers = answers | self._survey.ask(listed - asked)
        leaders = [
            (answer.status.raftTerm, at)
            for at, answer in answers.items()
            if answer.status and leads(answer.status)
        ]
        leader = max(leaders)[1] if leaders else None
        self._led_since = (self._led_since or time.monotonic()) if leader == me else None
        view = answers.get(leader or me)

        active = {address: entry for address, entry in entries.items() if not entry.stopped}
        silent = active.keys() - answers.keys() - {me}
        return Observation(
            me=me,
            version=local.version,
            wanted=local.config.members,
            keeps_disk=self._roster.keeps_disk,
            stopping_for=stopping_for,
            disk_generation=local.disk.generation if local.disk else None,
            retired=local.disk is not None and local.disk.retired,
            running=local.running,
            crashes=local.crashes,
            answering=frozenset(answers),
            leader=leader,
            leading_for=time.monotonic() - self._led_since if self._led_since else 0,
            members=view.members if view else (),
            record=versioned.record if versioned else None,
            verdicts=_or_unknown("asking the roster", lambda: self._roster.judge(active, silent)),
        )

    def _read(self) -> VersionedRecord:
        versioned = self._vault.read()
        if self.versioned and self.versioned.etag and versioned.etag is None:
            raise OSError("the record has been deleted: restore its last version")
        self.versioned = versioned
        return versioned


def _or_unknown(task: str, ask: Callable[[], T]) -> T | None:
    try:
        answer = ask()
    except Exception as error:  # Whatever the cause, it is not evidence of anything.
        log_failure(task, error)
        return None
    clear_failure(task)
    return answer
