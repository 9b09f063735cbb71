"""Refuses a deployment that would shut running clients of etcd's JSON gateway out."""

from etcd_agent.runtime.config import AgentConfig
from etcd_agent.runtime.tls.client_secrets import ClientSecrets
from etcd_agent.runtime.vault.bucket import Vault
from etcd_agent.runtime.vault.catalog import Snapshot


def refusal(config: AgentConfig, vault: Vault, secrets: ClientSecrets) -> str | None:
    """Returns why this task must not start, or None if it may.

    Once authentication is on, a gateway client needs a password. Turning it on is therefore refused while
    the secret of such a client has no password.
    """
    if not (config.access and config.http_clients):
        return None
    record = vault.read().record
    # Accept the settings if a member already runs with them, because ECS may have nothing to roll back to.
    declarations = {entry.declaration for entry in record.members.values()}
    if not record.history or config.declaration in declarations:
        return None
    newest = max(Snapshot.of(vault, record.history[-1]), default=None)
    if newest is None or newest.auth_enabled:
        return None
    names = secrets.without_password()
    if not names:
        return None
    return (
        f"turning authentication on would shut out {', '.join(names)}, whose secret has no password yet: "
        "deploy with `etcd.enforce_access: false`, give the client its new secret, then deploy without it"
    )
