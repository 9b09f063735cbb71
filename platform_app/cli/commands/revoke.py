"""The `revoke` command, which marks a client's certificates as revoked in the record.

The members then restart etcd to cut the client's connections, and the leader renews the client's secret.
"""

import time
from argparse import Namespace

from etcd_agent.runtime.client_secret import read_secret
from etcd_agent.runtime.tls.client_secrets import certificate_of
from platform_app.cli.errors import CommandError
from platform_app.cli.terminal.confirm import confirm
from platform_app.cli.terminal.progress import step
from platform_app.cli.vault.cluster import POLL_SECONDS, Cluster

TIMEOUT_SECONDS = 90
STILL_REVOKED = "The revocation is recorded, and each member enforces it once it starts or reads the record"


def revoke(cluster: Cluster, arguments: Namespace) -> int:
    name = arguments.client
    if not cluster.secrets:
        raise CommandError("no clients are known: give --stack a stack that declares some")
    if name not in cluster.secrets:
        raise CommandError(f"--client must be one of: {', '.join(sorted(cluster.secrets))}")
    # If the vault is a replica or has no record, fail now, before the confirmation prompt.
    cluster.record_to_change()
    print(
        f"This shuts out every certificate and password that {name} has had, until it reads its secret again."
    )
    confirm(cluster, arguments, "Each member's etcd restarts in turn, so all clients reconnect.", keys=0)

    secrets = cluster.session.client("secretsmanager")
    arn = cluster.secrets[name]
    # Add the secret's certificate to the record before revoking. The record may not list that certificate if
    # someone has put back an older version of the secret or of the record.
    secret = read_secret(secrets, arn)
    known = [certificate_of(secret, name)] if secret else []
    crl_number = cluster.vault.update(
        lambda now: now.with_certificates(known).with_revoked({name})
    ).crl_number
    print("Revoked. The members carry on with it even if this command is interrupted.", flush=True)
    with step("Waiting for each member to restart etcd, and for the new secret"):
        _wait_until_enforced(cluster, name, crl_number)
    print(f"Every member has cut its connections, and the secret of {name} is new.")
    return 0


def _wait_until_enforced(cluster: Cluster, name: str, crl_number: int) -> None:
    """Waits until every running etcd has revocation list `crl_number` or later, and the secret is renewed."""
    secrets = cluster.session.client("secretsmanager")
    arn = cluster.secrets[name]
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while True:
        record = cluster.record()
        secret = read_secret(secrets, arn)
        running = [entry for entry in record.members.values() if not entry.stopped]
        behind = [entry.name for entry in running if (entry.crl_number or 0) < crl_number]
        if not behind and secret and certificate_of(secret, name).serial not in record.revoked:
            return
        if time.monotonic() > deadline:
            cause = (
                f"{', '.join(behind)} may still admit the client"
                if behind
                else "no leader has renewed the secret"
            )
            raise CommandError(f"{cause}: see `status`. {STILL_REVOKED}")
        time.sleep(POLL_SECONDS)
