"""Chooses the true record among its S3 versions, since an old or foreign record may have overwritten it."""

from collections.abc import Sequence

from etcd_agent.runtime.vault.record import Record


def newest(versions: Sequence[Record], bucket: str) -> Record:
    """Returns the most advanced of the records that belong to this bucket's cluster.

    `versions` must be ordered newest first. In a tie, the most recently stored version wins.
    """
    own = [each for each in versions if each.vault == bucket]
    started = [each for each in versions if each.history]
    if not own and started:
        # In a replica, no record names this bucket, and records of earlier clusters may remain. Consider only
        # the cluster that wrote last. The time of a cluster's first start identifies its records.
        first_start = started[0].history[0].began_at
        own = [each for each in started if each.history[0].began_at == first_start]
    return max(own or versions, key=lambda each: (each.generation, each.crl_number, each.serial))
