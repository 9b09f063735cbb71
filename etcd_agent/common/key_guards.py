"""The guard that refuses to change a deployed cluster's encryption key."""

import hashlib
from dataclasses import replace

from aws_cdk import aws_kms as kms
from constructs import Construct

from etcd_agent.common.guards import Guard, fixed
from etcd_agent.common.references import stable_text

KEY_GUARD = "encryption_key"
CHANGES_KEY = (
    "Backups stay encrypted with the key that they were written with, so the members could no longer read "
    "them. To change the key, restore into a new cluster."
)


def with_key_guard(
    scope: Construct, key: kms.IKey | None, guards: list[Guard], *, beside: str
) -> list[Guard]:
    """Returns `guards` plus a guard for the encryption key. `key` is None if the cluster creates its own key.

    `beside` is the setting of a `fixed` guard that is always among `guards`.
    """
    if key is None:
        return [*guards, *fixed(KEY_GUARD, "own", harm=CHANGES_KEY)]
    name = "key-" + hashlib.sha256(stable_text(scope, key.key_arn).encode()).hexdigest()[:8]

    # An older stack may not have the key's parameter yet, and a new parameter has no previous value to
    # refuse. So a digest of the caller's key also goes into the parameter of `beside`, which that stack
    # already has.
    def with_key(guard: Guard) -> Guard:
        return replace(
            guard,
            value=f"{guard.value},{name}",
            pattern=f"{guard.pattern},{name}",
            problem=f"{KEY_GUARD} or {beside} would change. {CHANGES_KEY} "
            f"If the key is the same: {guard.problem}",
        )

    return [
        *(with_key(guard) if guard.key == beside else guard for guard in guards),
        *fixed(KEY_GUARD, name, harm=CHANGES_KEY),
    ]
