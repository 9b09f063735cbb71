"""A sample of each single-pool change in the table "What replaces nodes" of docs/node-pools.md."""

from dataclasses import dataclass, field

from tests.kubernetes.karpenter.ec2 import RESERVATIONS, ZONES

ALL, MISMATCHED, NONE = "The pool's nodes", "The nodes that no longer match", "None"


@dataclass(frozen=True)
class Change:
    replaces: str
    """The nodes that the change replaces, in the table's words: ALL, MISMATCHED or NONE."""
    to: dict
    """The pool's settings that change. Each overrides the same key in `given`."""
    given: dict = field(default_factory=dict)
    """The pool's settings before the change."""
    label: tuple = ()
    """For MISMATCHED: a node label, a value that matches the changed pool, and a value that does not."""


def reserving(*ids):
    return {"class_spec": {"capacityReservationSelectorTerms": [{"id": id} for id in ids]}}


CHANGES = {
    "ami_alias": Change(ALL, {"ami_alias": "al2023@v20261001"}),
    "disk_gib": Change(ALL, {"disk_gib": 50}),
    "labels": Change(ALL, {"labels": {"team": "a"}}),
    "taints": Change(ALL, {"taints": [{"key": "team"}]}),
    "expire_after": Change(ALL, {"disruption": {"expire_after": "720h"}}),
    "termination_grace_period": Change(ALL, {"disruption": {"termination_grace_period": "1h"}}),
    "pool_spec.template": Change(ALL, {"pool_spec": {"template": {"metadata": {"annotations": {"a": "b"}}}}}),
    "class_spec": Change(ALL, {"class_spec": {"userData": "#!/bin/bash\necho hello\n"}}),
    "requirements": Change(
        MISMATCHED,
        {"architectures": ["amd64"]},
        given={"architectures": ["amd64", "arm64"]},
        label=("kubernetes.io/arch", "amd64", "arm64"),
    ),
    "subnets": Change(
        MISMATCHED,
        {"class_spec": {"subnetSelectorTerms": [{"tags": {"Name": "platform-network/Vpc/privateSubnet1"}}]}},
        label=("topology.kubernetes.io/zone", min(ZONES), max(ZONES)),
    ),
    "capacity reservations": Change(
        MISMATCHED,
        reserving(RESERVATIONS[0]),
        given={"capacity_types": ["reserved"], **reserving(*RESERVATIONS)},
        label=("karpenter.k8s.aws/capacity-reservation-id", *RESERVATIONS),
    ),
    "limits": Change(NONE, {"limits": {"cpu": 100}}),
    "weight": Change(NONE, {"pool_spec": {"weight": 50}}),
    "budgets": Change(NONE, {"disruption": {"budget": "100%"}}),
    "consolidation": Change(
        NONE, {"disruption": {"consolidation_policy": "WhenEmptyOrUnderutilized", "consolidate_after": "0s"}}
    ),
    "ipPrefixCount": Change(NONE, {"class_spec": {"ipPrefixCount": 1}}),
}
