"""The descriptions by which the command line finds a cluster's stack outputs.

The command line cannot use the outputs' keys, because CDK derives those from the construct's path, which
differs from app to app.
"""

from collections import defaultdict
from collections.abc import Mapping

VAULT = "Vault"
SECRET = "Secret of the client "
_OF_CLUSTER = " of the etcd cluster "


def description(what: str, cluster: str) -> str:
    return what + _OF_CLUSTER + cluster


def by_cluster(values: Mapping[str, str]) -> dict[str, dict[str, str]]:
    """Returns {cluster: {label: value}} for the stack outputs in `values`, which is keyed by description.

    A label is the start of a description, such as `VAULT`. A cluster without a vault output is left out.
    """
    clusters: dict[str, dict[str, str]] = defaultdict(dict)
    for text, value in values.items():
        what, separator, cluster = text.rpartition(_OF_CLUSTER)
        if separator:
            clusters[cluster][what] = value
    return {cluster: outputs for cluster, outputs in clusters.items() if VAULT in outputs}
