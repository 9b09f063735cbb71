"""Chooses the true record among its S3 versions, since an old or foreign record may have overwritten it."""

from collections.abc import Sequence

from etcd_agent.runtime.vault.record import Record


def newest(versions: Sequence[Record], bucket: str) -> Record:
    """Returns the most advanced of the records that belong to this bucket's cluster.

    `versions` must be ordered with the most recently stored first, which wins a tie.
    """
    own = [each for each in versions if each.vault == bucket]
    started = [each for each in versions if each.history]
    if not own and started:
        # In a replica, no record names this bucket, and records of earlier clusters may remain. Keep those
        # of the cluster that wrote last, which is recognized by the time of its first start.
        first_start = started[0].history[0].began_at
        own = [each for each in started if each.history[0].began_at == first_start]
    return max(own or versions, key=lambda each: (each.generation, each.crl_number, each.serial))
