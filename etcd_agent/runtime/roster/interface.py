"""The interface through which the agent asks its scheduler, ECS or Kubernetes, about the members."""

from collections.abc import Mapping, Set
from dataclasses import dataclass
from typing import Protocol

from etcd_agent.runtime.vault.record import Entry


@dataclass(frozen=True)
class Identity:
    name: str
    ref: str
    """The scheduler's identifier of the member: a task's ARN, or a node's UID."""
    address: str
    zone: str


@dataclass(frozen=True)
class Verdicts:
    """What the roster says of the members, as sets of addresses."""

    gone: frozenset[str] = frozenset()
    """The members that will certainly never run etcd again."""
    unwanted: frozenset[str] = frozenset()
    """The silent members that fail the scheduler's health check, or that the scheduler has told to stop."""
    surplus: frozenset[str] = frozenset()
    """The nodes that have no seat, and therefore should not be voters."""


class Roster(Protocol):
    keeps_disk: bool
    """Whether a member that is told to stop comes back on the same disk."""

    def me(self) -> Identity: ...

    def judge(self, members: Mapping[str, Entry], silent: Set[str]) -> Verdicts:
        """Returns the verdicts on the members, or raises if the scheduler cannot be asked.

        `silent` holds the addresses that did not answer. Only those members can be reported as gone.
        """

    def replace_me(self, reason: str) -> None:
        """Asks the scheduler to replace this task, whose member has been removed from the cluster."""
