"""A note, kept in etcd, that the members must cut their clients' connections.

etcd checks a watch only when it opens, so rights that shrink must be followed by a restart of each member.
The leader asks for that by raising the record's `crl_number`. In case it dies first, it begins by adding a
role whose name holds the number that the record must reach.

The role stays afterwards, because deleting a role fails the writes that are in flight.
"""

import time

from etcd_agent.runtime.etcd import users
from etcd_agent.runtime.etcd.api import pb
from etcd_agent.runtime.etcd.client import REQUEST_TIMEOUT_SECONDS as TIMEOUT
from etcd_agent.runtime.etcd.client import Etcd
from etcd_agent.runtime.vault.record import Record


def pending(etcd: Etcd, record: Record) -> int:
    """The number that the record has yet to reach, or zero."""
    numbers = (role.removeprefix(users.CUT_ROLE) for role in _marks(etcd))
    highest = max((int(number) for number in numbers if number.isdecimal()), default=0)
    return highest if highest > _last_cut(record) else 0


def add(etcd: Etcd, record: Record) -> None:
    if pending(etcd, record):
        return
    for role in _marks(etcd):
        etcd.auth.RoleDelete(pb.NameRequest(name=role), timeout=TIMEOUT)
    number = max(_last_cut(record), int(time.time())) + 1
    etcd.auth.RoleAdd(pb.NameRequest(name=f"{users.CUT_ROLE}{number}"), timeout=TIMEOUT)


def _marks(etcd: Etcd) -> list[str]:
    return [role for role in users.role_names(etcd) if role.startswith(users.CUT_ROLE)]


def _last_cut(record: Record) -> int:
    """The numbers follow the clock. No connection outlives a generation, so its start counts as a cut."""
    return max(record.crl_number, int(record.history[-1].began_at))
