"""The descriptions by which the command line finds a cluster's stack outputs.

Their keys will not do: CDK makes those from the construct's path, which each app chooses.
"""

from collections import defaultdict
from collections.abc import Mapping

VAULT = "Vault"
SECRET = "Secret of the client "
_OF_CLUSTER = " of the etcd cluster "


def description(what: str, cluster: str) -> str:
    return what + _OF_CLUSTER + cluster


def by_cluster(values: Mapping[str, str]) -> dict[str, dict[str, str]]:
    """Groups output values, given by description, by their cluster and then by what they are."""
    clusters: dict[str, dict[str, str]] = defaultdict(dict)
    for text, value in values.items():
        what, found, cluster = text.rpartition(_OF_CLUSTER)
        if found:
            clusters[cluster][what] = value
    return {cluster: outputs for cluster, outputs in clusters.items() if VAULT in outputs}
