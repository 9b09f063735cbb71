"""Compares what etcd's users may do with what the deployment declares. Nothing here changes etcd."""

from collections.abc import Iterator, Mapping

from etcd_agent.runtime.config import AgentConfig, Rights
from etcd_agent.runtime.etcd import users
from etcd_agent.runtime.etcd.api import pb
from etcd_agent.runtime.etcd.client import Etcd
from etcd_agent.runtime.tls.certificates import ROOT_NAME

# As the end of a range, this stands for every later key.
NO_END = b"\0"


def would_shrink(etcd: Etcd, config: AgentConfig) -> bool:
    """Whether applying the declaration would take away a key that a client may be watching now."""
    if not config.access:
        return False
    if not users.enabled(etcd):
        return not all(rights.admin for rights in config.access.values())
    for name, roles in users.roles_by_user(etcd).items():
        declared = name in config.access or roles & {users.GRPC_ROLE + name, users.HTTP_ROLE + name}
        rights = config.access.get(name, Rights())
        if not declared or rights.admin or name == ROOT_NAME:
            continue
        if ROOT_NAME in roles:
            return True
        permissions = (each for role in roles for each in users.permissions(etcd, role))
        if any(each.permType != pb.Permission.WRITE and not _covers(rights, each) for each in permissions):
            return True
    return False


def lockouts(etcd: Etcd, config: AgentConfig, passwords: Mapping[str, str]) -> Iterator[str]:
    """For each client that etcd's authentication keeps from every key: the cause and the cure."""
    if not users.enabled(etcd):
        return
    held = users.roles_by_user(etcd)
    for name in config.clients:
        if name not in held:
            cause, cure = "etcd has no user of that name", "add the user"
        elif not any(role == ROOT_NAME or users.permissions(etcd, role) for role in held[name]):
            cause, cure = "its user has no role with a permission", "grant it one"
        elif name in passwords and not users.logs_in(etcd, name, passwords[name]):
            cause, cure = "its user lacks the password in its secret", "set that password"
        else:
            continue
        yield (
            f"client {name} is locked out, because authentication is on and {cause}: "
            f"deploy with `etcd.access`, or {cure} with etcdctl as root"
        )


def _covers(rights: Rights, permission: pb.Permission) -> bool:
    """A permission with an empty end is for one key, and that end sorts before any other."""
    return permission.range_end != NO_END and any(
        permission.key.startswith(start) and permission.range_end <= end
        for start, end in map(users.key_range, (*rights.read, *rights.write))
    )
