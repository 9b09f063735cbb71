"""Refuses a deployment that would give a cluster another encryption key."""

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
    """`guards`, and one for the caller's `key`. `beside` is a fixed setting that is always among `guards`."""
    if key is None:
        return [*guards, *fixed(KEY_GUARD, "own", harm=CHANGES_KEY)]
    name = "key-" + hashlib.sha256(stable_text(scope, key.key_arn).encode()).hexdigest()[:8]

    # A new parameter refuses nothing, and a deployed stack may not have the key's parameter yet.
    # So a caller's key also goes into the value of a parameter that the stack does have.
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
