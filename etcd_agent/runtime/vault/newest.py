"""Chooses the true record among its versions, since anybody can put an old or a foreign one in its place."""

from collections.abc import Sequence

from etcd_agent.runtime.vault.record import Record


def newest(versions: Sequence[Record], bucket: str) -> Record:
    """Takes the versions with the one that was stored last first, and prefers that one among equals."""
    own = [each for each in versions if each.vault == bucket]
    # No version of a replica's record was written for the replica, which may hold earlier clusters' too.
    if not own and (started := [each for each in versions if each.history]):
        first_start = started[0].history[0].began_at
        own = [each for each in started if each.history[0].began_at == first_start]
    return max(own or versions, key=lambda each: (each.generation, each.crl_number, each.serial))
