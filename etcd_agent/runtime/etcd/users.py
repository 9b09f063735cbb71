"""Makes etcd's users and roles match the access that the deployment declares.

Each declared client gets its own role, whose name marks the user as managed by the agents. Other users,
except root, are left alone. Every step is safe to repeat. A role gains new permissions before losing any.
"""

import secrets
from collections.abc import Collection, Mapping

import grpc

from etcd_agent.runtime.config import AgentConfig, Rights
from etcd_agent.runtime.etcd.api import pb
from etcd_agent.runtime.etcd.client import REQUEST_TIMEOUT_SECONDS as TIMEOUT
from etcd_agent.runtime.etcd.client import Etcd
from etcd_agent.runtime.log import log
from etcd_agent.runtime.tls.certificates import ROOT_NAME

# A client's role is named with one of these prefixes, followed by the client's name. The prefix records
# whether the user has a password, as `http` clients do, because etcd's API does not reveal that.
GRPC_ROLE = "declared:"
HTTP_ROLE = "declared-http:"
# A marker role that no user holds. It exists if the agents enabled authentication, and only then may they
# disable authentication again.
ENABLED_ROLE = "declared-authentication"
# The prefix of a marker role, which reminds the next leader that clients' connections must still be cut.
# See `cut_mark`.
CUT_ROLE = "declared-cut:"


def names(etcd: Etcd) -> set[str]:
    return set(etcd.auth.UserList(pb.AuthUserListRequest(), timeout=TIMEOUT).names)


def role_names(etcd: Etcd) -> set[str]:
    return set(etcd.auth.RoleList(pb.AuthRoleListRequest(), timeout=TIMEOUT).names)


def permissions(etcd: Etcd, role: str) -> list[pb.Permission]:
    return list(etcd.auth.RoleGet(pb.NameRequest(name=role), timeout=TIMEOUT).perm)


def delete(etcd: Etcd, user: str) -> None:
    etcd.auth.UserDelete(pb.NameRequest(name=user), timeout=TIMEOUT)


def declare(etcd: Etcd, config: AgentConfig, passwords: Mapping[str, str]) -> None:
    """Creates, updates and deletes users and roles to match `config.access`.

    Enabling authentication is left to `enable`. If no access is declared and the agents had enabled
    authentication, this disables it and deletes the users and roles of the formerly declared clients.
    """
    roles = role_names(etcd)
    if not config.access:
        if ENABLED_ROLE in roles:
            etcd.auth.AuthDisable(pb.AuthDisableRequest(), timeout=TIMEOUT)
            log("authentication turned off")
            _delete_undeclared(etcd, roles, wanted=())
            for role in (*(each for each in roles if each.startswith(CUT_ROLE)), ENABLED_ROLE):
                etcd.auth.RoleDelete(pb.NameRequest(name=role), timeout=TIMEOUT)
        return

    client_roles = {
        name: (HTTP_ROLE if name in config.http_clients else GRPC_ROLE) + name for name in config.access
    }
    held = roles_by_user(etcd)
    for name, rights in config.access.items():
        if client_roles[name] not in roles:
            etcd.auth.RoleAdd(pb.NameRequest(name=client_roles[name]), timeout=TIMEOUT)
        _set_permissions(etcd, client_roles[name], rights)
        wanted = {client_roles[name], *([ROOT_NAME] if rights.admin else [])}
        _set_user(etcd, name, held.get(name), wanted, passwords.get(name))
    if ROOT_NAME not in client_roles:  # The agents connect as root, so that user must exist.
        _set_user(etcd, ROOT_NAME, held.get(ROOT_NAME), {ROOT_NAME, *held.get(ROOT_NAME, ())})
    _delete_undeclared(etcd, roles, client_roles.values())
    if ENABLED_ROLE not in roles and not enabled(etcd):
        etcd.auth.RoleAdd(pb.NameRequest(name=ENABLED_ROLE), timeout=TIMEOUT)


def enable(etcd: Etcd, config: AgentConfig) -> None:
    if config.access and not enabled(etcd):
        etcd.auth.AuthEnable(pb.AuthEnableRequest(), timeout=TIMEOUT)
        log("authentication turned on")


def keep_passwords(etcd: Etcd, passwords: Mapping[str, str]) -> None:
    """Sets the etcd password of each declared `http` client to the one in `passwords`.

    A password that already works is left alone, because any change invalidates every client's token.
    """
    if not (passwords and enabled(etcd)):
        return
    for name, held in roles_by_user(etcd).items():
        if name in passwords and HTTP_ROLE + name in held and not logs_in(etcd, name, passwords[name]):
            etcd.auth.UserChangePassword(pb.UserRequest(name=name, password=passwords[name]), timeout=TIMEOUT)
            log("password changed", client=name)


def logs_in(etcd: Etcd, name: str, password: str) -> bool:
    try:
        etcd.auth.Authenticate(pb.UserRequest(name=name, password=password), timeout=TIMEOUT)
    except grpc.RpcError as error:
        wrong_password = error.code() == grpc.StatusCode.INVALID_ARGUMENT
        # etcd has no status code for refusing a user that has no password, so match the message.
        if not (wrong_password or "no password user" in str(error.details())):
            raise
        return False
    return True


def refuses_root(error: grpc.RpcError) -> bool:
    """Returns whether a call failed because root, the agents' user, is missing or lacks the root role."""
    return error.code() == grpc.StatusCode.PERMISSION_DENIED or "user name not found" in str(error.details())


def enabled(etcd: Etcd) -> bool:
    return etcd.auth.AuthStatus(pb.AuthStatusRequest(), timeout=TIMEOUT).enabled


def roles_by_user(etcd: Etcd) -> dict[str, set[str]]:
    return {
        name: set(etcd.auth.UserGet(pb.NameRequest(name=name), timeout=TIMEOUT).names) for name in names(etcd)
    }


def _set_permissions(etcd: Etcd, role: str, rights: Rights) -> None:
    wanted = dict.fromkeys(map(key_range, rights.read), pb.Permission.READ)
    wanted |= dict.fromkeys(map(key_range, rights.write), pb.Permission.READWRITE)
    granted = {(each.key, each.range_end): each.permType for each in permissions(etcd, role)}
    for (key, end), kind in wanted.items() - granted.items():
        permission = pb.Permission(permType=kind, key=key, range_end=end)
        etcd.auth.RoleGrantPermission(pb.GrantRequest(role=role, perm=permission), timeout=TIMEOUT)
    for key, end in granted.keys() - wanted.keys():
        etcd.auth.RoleRevokePermission(pb.RevokeRequest(role=role, key=key, range_end=end), timeout=TIMEOUT)


def key_range(prefix: str) -> tuple[bytes, bytes]:
    """Returns the start and end of the etcd key range that holds every key with this prefix."""
    # UTF-8 never contains the byte 255, so adding one to the last byte cannot overflow.
    key = prefix.encode()
    return key, key[:-1] + bytes([key[-1] + 1])


def _set_user(
    etcd: Etcd, name: str, held: set[str] | None, wanted: set[str], password: str | None = None
) -> None:
    """Makes the user exist with exactly the `wanted` roles.

    `held` is the user's current roles, or None if the user does not exist.
    """
    needs_password = HTTP_ROLE + name in wanted
    if held is not None and needs_password != (HTTP_ROLE + name in held):
        # etcd cannot switch a user between having a password and having none, so add the user again.
        delete(etcd, name)
        held = None
    if held is not None and GRPC_ROLE + name in wanted - held:
        # The user was made by hand and may have a password. Replace it with one that nobody knows.
        request = pb.UserRequest(name=name, password=secrets.token_urlsafe())
        etcd.auth.UserChangePassword(request, timeout=TIMEOUT)
    if held is None:
        options = pb.UserRequest.Options(no_password=not needs_password)
        password = (password or secrets.token_urlsafe()) if needs_password else ""
        etcd.auth.UserAdd(pb.UserRequest(name=name, password=password, options=options), timeout=TIMEOUT)
        log("user added", client=name)
        held = set()
    for role in wanted - held:
        etcd.auth.UserGrantRole(pb.UserRoleRequest(user=name, role=role), timeout=TIMEOUT)
    for role in held - wanted:
        etcd.auth.UserRevokeRole(pb.UserRoleRequest(user=name, role=role), timeout=TIMEOUT)


def _delete_undeclared(etcd: Etcd, roles: set[str], wanted: Collection[str]) -> None:
    """Deletes the clients' roles that are not in `wanted`, and their users.

    Each user is deleted before its role, because the role is what lets an interrupted run find the user.
    """
    unwanted = {role for role in roles if role.startswith((GRPC_ROLE, HTTP_ROLE))} - set(wanted)
    if not unwanted:
        return
    held = roles_by_user(etcd)
    for role in unwanted:
        name = role.partition(":")[2]
        if name != ROOT_NAME and role in held.get(name, ()):
            delete(etcd, name)
            log("user deleted", client=name)
        etcd.auth.RoleDelete(pb.NameRequest(name=role), timeout=TIMEOUT)
