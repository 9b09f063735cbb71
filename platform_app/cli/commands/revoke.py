"""`revoke`: marks a client's certificates in the record. The members and their leader do the rest."""

import time
from argparse import Namespace

from etcd_agent.runtime.client_secret import read_secret
from etcd_agent.runtime.tls.client_secrets import certificate_of
from platform_app.cli.errors import CommandError
from platform_app.cli.terminal.confirm import confirm
from platform_app.cli.terminal.progress import step
from platform_app.cli.vault.cluster import POLL_SECONDS, Cluster

PATIENCE_SECONDS = 90
STANDS = "The revocation is recorded, and holds on every member that starts or reads it"


def revoke(cluster: Cluster, arguments: Namespace) -> int:
    name = arguments.client
    if not cluster.secrets:
        raise CommandError("no clients are known: give --stack a stack that declares some")
    if name not in cluster.secrets:
        raise CommandError(f"--client must be one of: {', '.join(sorted(cluster.secrets))}")
    cluster.record_to_change()  # Fails before the question if this record must not be changed.
    print(
        f"This shuts out every certificate and password that {name} has had, until it reads its secret again."
    )
    confirm(cluster, arguments, "Each member's etcd restarts in turn, so all clients reconnect.", keys=0)

    secrets, arn = cluster.session.client("secretsmanager"), cluster.secrets[name]
    # The record may not list the secret's certificate yet, if someone put that secret or the record back.
    known = [certificate_of(secret, name)] if (secret := read_secret(secrets, arn)) else []
    number = cluster.vault.update(lambda now: now.with_certificates(known).with_revoked({name})).crl_number
    print("Revoked. The members carry on with it even if this command is interrupted.", flush=True)
    with step("Waiting for each member to restart etcd, and for the new secret"):
        _wait(cluster, name, number)
    print(f"Every member has cut its connections, and the secret of {name} is new.")
    return 0


def _wait(cluster: Cluster, name: str, number: int) -> None:
    secrets, arn = cluster.session.client("secretsmanager"), cluster.secrets[name]
    deadline = time.monotonic() + PATIENCE_SECONDS
    while True:
        record, secret = cluster.record(), read_secret(secrets, arn)
        running = [entry for entry in record.members.values() if not entry.stopped]
        behind = [entry.name for entry in running if (entry.crl_number or 0) < number]
        if not behind and secret and certificate_of(secret, name).serial not in record.revoked:
            return
        if time.monotonic() > deadline:
            lacking = (
                f"{', '.join(behind)} may still admit it" if behind else "no leader has renewed the secret"
            )
            raise CommandError(f"{lacking}: see `status`. {STANDS}")
        time.sleep(POLL_SECONDS)
