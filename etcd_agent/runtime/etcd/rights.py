"""Compares what etcd's users may do with what the deployment declares. Nothing here changes etcd."""

from collections.abc import Iterator, Mapping

from etcd_agent.runtime.config import AgentConfig, Rights
from etcd_agent.runtime.etcd import users
from etcd_agent.runtime.etcd.api import pb
from etcd_agent.runtime.etcd.client import Etcd
from etcd_agent.runtime.tls.certificates import ROOT_NAME

# etcd reads this `range_end` as "every key from the start of the range on".
NO_END = b"\0"


def would_shrink(etcd: Etcd, config: AgentConfig) -> bool:
    """Returns whether applying `etcd.access` would stop a client from reading a key that it can read now.

    If so, the client's connections must be cut, because a watch that is open on that key would keep working.
    """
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
        permissions = (permission for role in roles for permission in users.permissions(etcd, role))
        readable = (permission for permission in permissions if permission.permType != pb.Permission.WRITE)
        if any(not _covers(rights, permission) for permission in readable):
            return True
    return False


def lockouts(etcd: Etcd, config: AgentConfig, passwords: Mapping[str, str]) -> Iterator[str]:
    """Yields a message, with cause and cure, for each client that etcd's authentication locks out."""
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
    """Returns whether the permission's whole key range lies under one of the prefixes in `rights`.

    A permission for a single key has an empty `range_end`, which passes the comparison with any `end`.
    """
    return permission.range_end != NO_END and any(
        permission.key.startswith(start) and permission.range_end <= end
        for start, end in map(users.key_range, (*rights.read, *rights.write))
    )
