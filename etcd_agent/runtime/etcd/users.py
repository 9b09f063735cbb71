"""Makes etcd's users and roles those that the deployment declares.

Each client has a role of its own, whose name marks the user as the agents'. Others are left alone.
Every step can be repeated, and rights are granted before any are taken away.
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

# etcd does not tell whether a user takes a password, so its role does.
GRPC_ROLE, HTTP_ROLE = "declared:", "declared-http:"
# Nobody holds it. It exists if the agents turned authentication on, and so may turn it off.
ENABLED_ROLE = "declared-authentication"
# Begins the name of a role that nobody holds either. `cut_mark` explains it.
CUT_ROLE = "declared-cut:"
EVERYTHING = pb.AuthStatusRequest()


def names(etcd: Etcd) -> set[str]:
    return set(etcd.auth.UserList(EVERYTHING, timeout=TIMEOUT).names)


def role_names(etcd: Etcd) -> set[str]:
    return set(etcd.auth.RoleList(EVERYTHING, timeout=TIMEOUT).names)


def permissions(etcd: Etcd, role: str) -> list[pb.Permission]:
    return list(etcd.auth.RoleGet(pb.NameRequest(name=role), timeout=TIMEOUT).perm)


def delete(etcd: Etcd, user: str) -> None:
    etcd.auth.UserDelete(pb.NameRequest(name=user), timeout=TIMEOUT)


def declare(etcd: Etcd, config: AgentConfig, passwords: Mapping[str, str]) -> None:
    """Leaves only `enable` to do."""
    roles = role_names(etcd)
    if not config.access:
        if ENABLED_ROLE in roles:
            etcd.auth.AuthDisable(EVERYTHING, timeout=TIMEOUT)
            log("authentication turned off")
            _sweep(etcd, roles, wanted=())
            for role in (*(each for each in roles if each.startswith(CUT_ROLE)), ENABLED_ROLE):
                etcd.auth.RoleDelete(pb.NameRequest(name=role), timeout=TIMEOUT)
        return

    own = {name: (HTTP_ROLE if name in config.http_clients else GRPC_ROLE) + name for name in config.access}
    held = roles_by_user(etcd)
    for name, rights in config.access.items():
        if own[name] not in roles:
            etcd.auth.RoleAdd(pb.NameRequest(name=own[name]), timeout=TIMEOUT)
        _keep_permissions(etcd, own[name], rights)
        wanted = {own[name], *([ROOT_NAME] if rights.admin else [])}
        _keep_user(etcd, name, held.get(name), wanted, passwords.get(name))
    if ROOT_NAME not in own:  # The agents' own user.
        _keep_user(etcd, ROOT_NAME, held.get(ROOT_NAME), {ROOT_NAME, *held.get(ROOT_NAME, ())})
    _sweep(etcd, roles, own.values())
    if ENABLED_ROLE not in roles and not enabled(etcd):
        etcd.auth.RoleAdd(pb.NameRequest(name=ENABLED_ROLE), timeout=TIMEOUT)


def enable(etcd: Etcd, config: AgentConfig) -> None:
    if config.access and not enabled(etcd):
        etcd.auth.AuthEnable(EVERYTHING, timeout=TIMEOUT)
        log("authentication turned on")


def keep_passwords(etcd: Etcd, passwords: Mapping[str, str]) -> None:
    """Changes only one that differs, because a change ends every client's token."""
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
        # The refusal of a user that takes no password has no status code of its own.
        if error.code() != grpc.StatusCode.INVALID_ARGUMENT and "no password user" not in str(
            error.details()
        ):
            raise
        return False
    return True


def refuses_root(error: grpc.RpcError) -> bool:
    """Whether a call failed because the user that the agents act as is missing, or is no administrator."""
    return error.code() == grpc.StatusCode.PERMISSION_DENIED or "user name not found" in str(error.details())


def enabled(etcd: Etcd) -> bool:
    return etcd.auth.AuthStatus(EVERYTHING, timeout=TIMEOUT).enabled


def roles_by_user(etcd: Etcd) -> dict[str, set[str]]:
    return {
        name: set(etcd.auth.UserGet(pb.NameRequest(name=name), timeout=TIMEOUT).names) for name in names(etcd)
    }


def _keep_permissions(etcd: Etcd, role: str, rights: Rights) -> None:
    wanted = dict.fromkeys(map(key_range, rights.read), pb.Permission.READ)
    wanted |= dict.fromkeys(map(key_range, rights.write), pb.Permission.READWRITE)
    has = {(each.key, each.range_end): each.permType for each in permissions(etcd, role)}
    for (key, end), kind in wanted.items() - has.items():
        permission = pb.Permission(permType=kind, key=key, range_end=end)
        etcd.auth.RoleGrantPermission(pb.GrantRequest(role=role, perm=permission), timeout=TIMEOUT)
    for key, end in has.keys() - wanted.keys():
        etcd.auth.RoleRevokePermission(pb.RevokeRequest(role=role, key=key, range_end=end), timeout=TIMEOUT)


def key_range(prefix: str) -> tuple[bytes, bytes]:
    key = prefix.encode()  # UTF-8 has no byte 255.
    return key, key[:-1] + bytes([key[-1] + 1])


def _keep_user(
    etcd: Etcd, name: str, held: set[str] | None, wanted: set[str], password: str | None = None
) -> None:
    http = HTTP_ROLE + name in wanted
    if held is not None and http != (HTTP_ROLE + name in held):
        delete(etcd, name)  # Whether it takes a password is fixed when it is added.
        held = None
    if held is not None and GRPC_ROLE + name in wanted - held:  # It was made by hand, maybe with a password.
        request = pb.UserRequest(name=name, password=secrets.token_urlsafe())
        etcd.auth.UserChangePassword(request, timeout=TIMEOUT)
    if held is None:
        options = pb.UserRequest.Options(no_password=not http)
        password = (password or secrets.token_urlsafe()) if http else ""
        etcd.auth.UserAdd(pb.UserRequest(name=name, password=password, options=options), timeout=TIMEOUT)
        log("user added", client=name)
        held = set()
    for role in wanted - held:
        etcd.auth.UserGrantRole(pb.UserRoleRequest(user=name, role=role), timeout=TIMEOUT)
    for role in held - wanted:
        etcd.auth.UserRevokeRole(pb.UserRoleRequest(user=name, role=role), timeout=TIMEOUT)


def _sweep(etcd: Etcd, roles: set[str], wanted: Collection[str]) -> None:
    """Deletes the agents' other roles, each after its user."""
    if not (unwanted := {role for role in roles if role.startswith((GRPC_ROLE, HTTP_ROLE))} - set(wanted)):
        return
    held = roles_by_user(etcd)
    for role in unwanted:
        name = role.partition(":")[2]
        if name != ROOT_NAME and role in held.get(name, ()):
            delete(etcd, name)
            log("user deleted", client=name)
        etcd.auth.RoleDelete(pb.NameRequest(name=role), timeout=TIMEOUT)
