"""The roster on Kubernetes: a member is a node, for as long as that Node object exists."""

import os
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import urllib3

from etcd_agent.runtime.config import AgentConfig
from etcd_agent.runtime.roster.interface import Identity, Verdicts
from etcd_agent.runtime.vault.record import Entry

ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")


@dataclass(frozen=True)
class Node:
    name: str
    uid: str
    address: str
    zone: str
    created: str
    cordoned: bool
    ready: bool

    @classmethod
    def parse(cls, item: Any) -> Self:
        metadata, status = item["metadata"], item["status"]
        addresses = (each["address"] for each in status.get("addresses", ()) if each["type"] == "InternalIP")
        return cls(
            name=metadata["name"],
            uid=metadata["uid"],
            address=next(addresses, ""),
            zone=metadata.get("labels", {}).get("topology.kubernetes.io/zone", ""),
            created=metadata["creationTimestamp"],
            cordoned=item["spec"].get("unschedulable", False),
            ready=any(c["type"] == "Ready" and c["status"] == "True" for c in status.get("conditions", ())),
        )


def seats(nodes: Sequence[Node], holders: Set[str], count: int) -> list[Node]:
    """Returns up to `count` nodes that should vote. `holders` has the UIDs of the present members' nodes.

    Uncordoned nodes are preferred, then nodes in less used zones, then present members, then older nodes.
    Among cordoned nodes, being a present member counts for more than the zone.
    """
    candidates = [node for node in nodes if node.ready or node.uid in holders]
    chosen: list[Node] = []

    def rank(node: Node) -> tuple[bool, int, bool, str, str]:
        in_same_zone = sum(other.zone == node.zone for other in chosen)
        is_newcomer = node.uid not in holders
        if node.cordoned:
            return True, is_newcomer, in_same_zone > 0, node.created, node.name
        return False, in_same_zone, is_newcomer, node.created, node.name

    while candidates and len(chosen) < count:
        best = min(candidates, key=rank)
        chosen.append(best)
        candidates.remove(best)
    return chosen


class KubernetesRoster:
    keeps_disk = True

    def __init__(self, config: AgentConfig) -> None:
        self._config = config
        self._api = urllib3.HTTPSConnectionPool(
            os.environ["KUBERNETES_SERVICE_HOST"],
            int(os.environ["KUBERNETES_SERVICE_PORT"]),
            ca_certs=str(ACCOUNT / "ca.crt"),
            timeout=3,
            retries=False,
        )

    def me(self) -> Identity:
        nodes = self._nodes(fieldSelector=f"metadata.name={self._config.node_name}")
        me = {node.name: node for node in nodes}[self._config.node_name]
        # The member's name includes the UID, because a later node can have the same name and address.
        return Identity(f"{me.name}-{me.uid[:8]}", me.uid, self._config.node_address, me.zone)

    def judge(self, members: Mapping[str, Entry], silent: Set[str]) -> Verdicts:
        nodes = self._nodes(labelSelector=self._config.node_selector)
        existing = {node.uid for node in nodes}
        lost = {address for address in silent if members[address].ref not in existing}
        if lost:  # Look among all nodes, because a node that has only lost its label is not gone.
            existing = {node.uid for node in self._nodes()}
        seated = seats(nodes, {entry.ref for entry in members.values()}, self._config.members)
        return Verdicts(
            gone=frozenset(address for address in lost if members[address].ref not in existing),
            surplus=frozenset({*members, self._config.node_address} - {node.address for node in seated}),
        )

    def replace_me(self, reason: str) -> None:
        """Does nothing. The node keeps its seat, and joins afresh as soon as its disk works again."""

    def _nodes(self, **selectors: str) -> list[Node]:
        # Read the token for every request, because the kubelet rotates it.
        token = (ACCOUNT / "token").read_text()
        headers = {"Authorization": f"Bearer {token}"}
        reply = self._api.request("GET", "/api/v1/nodes", fields=selectors, headers=headers)
        if reply.status != 200:
            raise OSError(f"the Kubernetes API answered {reply.status} to a list of nodes")
        return [Node.parse(item) for item in reply.json()["items"]]
