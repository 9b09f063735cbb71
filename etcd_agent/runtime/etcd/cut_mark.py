"""A marker in etcd which says that the members must cut their clients' connections.

etcd checks a watch's permissions only when the watch opens. So after a client loses rights, every member must
restart etcd, which is called a cut. The leader requests a cut by raising the record's `crl_number`, but could
die first. So before taking rights away, the leader adds the marker: a role whose name holds the number that
`crl_number` must reach. The next leader finds the marker and finishes the job.

The role is left in place afterwards, because deleting a role makes the writes in flight fail.
"""

import time

from etcd_agent.runtime.etcd import users
from etcd_agent.runtime.etcd.api import pb
from etcd_agent.runtime.etcd.client import REQUEST_TIMEOUT_SECONDS as TIMEOUT
from etcd_agent.runtime.etcd.client import Etcd
from etcd_agent.runtime.vault.record import Record


def pending(etcd: Etcd, record: Record) -> int:
    """Returns the number that the record's `crl_number` must still reach, or zero if no cut is pending."""
    numbers = (role.removeprefix(users.CUT_ROLE) for role in _marks(etcd))
    highest = max((int(number) for number in numbers if number.isdecimal()), default=0)
    return highest if highest > _last_cut(record) else 0


def add(etcd: Etcd, record: Record) -> None:
    """Replaces any old marker with one that asks for a new cut, unless a cut is already pending."""
    if pending(etcd, record):
        return
    for role in _marks(etcd):
        etcd.auth.RoleDelete(pb.NameRequest(name=role), timeout=TIMEOUT)
    number = max(_last_cut(record), int(time.time())) + 1
    etcd.auth.RoleAdd(pb.NameRequest(name=f"{users.CUT_ROLE}{number}"), timeout=TIMEOUT)


def _marks(etcd: Etcd) -> list[str]:
    return [role for role in users.role_names(etcd) if role.startswith(users.CUT_ROLE)]


def _last_cut(record: Record) -> int:
    """Returns the number of the last cut, which is a time in seconds since 1970, like every `crl_number`.

    The start of a generation counts as a cut, because no connection outlives a generation.
    """
    return max(record.crl_number, int(record.history[-1].began_at))
