"""The Kubernetes names of the objects that make up Contiv's etcd."""

from dataclasses import dataclass

NAMESPACE = "kube-system"
MEMBERS = 3
"""The number of etcd members, and of the nodes that run them."""
MEMBER = "member"
"""The value of the member nodes' label and taint."""


@dataclass(frozen=True)
class Names:
    members: str
    """The name of the members' DaemonSet, service account and ClusterRole, and of the admission policy.

    It is also the key of the member nodes' label and taint.
    """

    @property
    def proxies(self) -> str:
        """Returns the name of the proxies' DaemonSet, service account and ClusterRole."""
        return f"{self.members}-proxy"

    @property
    def node_selector(self) -> str:
        return f"{self.members}={MEMBER}"
