"""Refuses a deployment that would shut running clients of etcd's JSON gateway out."""

from etcd_agent.runtime.config import AgentConfig
from etcd_agent.runtime.tls.client_secrets import ClientSecrets
from etcd_agent.runtime.vault.bucket import Vault
from etcd_agent.runtime.vault.catalog import Snapshot


def refusal(config: AgentConfig, vault: Vault, secrets: ClientSecrets) -> str | None:
    """Once authentication is on, the gateway needs a password, which such a client must be given first."""
    if not (config.access and config.http_clients):
        return None
    record = vault.read().record
    # If a member runs this declaration already, there may be no earlier one for ECS to roll back to.
    if not record.history or config.declaration in {each.declaration for each in record.members.values()}:
        return None
    newest = max(Snapshot.of(vault, record.history[-1]), default=None)
    if newest is None or newest.auth % 2 or not (names := secrets.without_password()):
        return None
    return (
        f"turning authentication on would shut out {', '.join(names)}, whose secret has no password yet: "
        "deploy with `etcd.enforce_access: false`, give the client its new secret, then deploy without it"
    )
