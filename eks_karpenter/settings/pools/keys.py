"""The keys of one node pool. `model.NodePool` adds the checks on its specs."""

from typing import Annotated, Literal

from pydantic import Field

from eks_karpenter.settings.pools import fields
from eks_karpenter.settings.pools.instances import CATEGORIES
from eks_karpenter.settings.values import LABEL_KEY, LabelKey, LabelValue, Values
from etcd_agent.common.settings import Section
from etcd_agent.common.values import DiskGib, Number, Text, matching, no_keys_like, one_of

Duration = Annotated[Text, matching(*fields.DURATION)]
CapacityType = Annotated[Text, one_of("spot", "on-demand", "reserved")]
Architecture = Annotated[Text, one_of("amd64", "arm64")]
InstanceCategory = Annotated[Text, one_of(*CATEGORIES)]
Resource = Annotated[
    Text, matching(rf"cpu|memory|(?=.*/){LABEL_KEY}", "cpu, memory or a device such as nvidia.com/gpu")
]
Quantity = Annotated[Text, matching(*fields.QUANTITY)]
NodeCount = Annotated[Text, matching(*fields.NODE_COUNT)]
AmiAlias = Annotated[Text, matching(*fields.AMI_ALIAS)]
NodeLabels = Annotated[
    dict[LabelKey, LabelValue],
    Field(max_length=90),
    no_keys_like(
        r"[^/]*(karpenter\.sh|karpenter\.k8s\.aws)(/|$)|(beta\.|node\.)?kubernetes\.io/(hostname|arch|os|instance-type)$",
        "Karpenter sets such labels itself",
    ),
]


class Taint(Section):
    key: LabelKey
    """The taint's key."""
    value: LabelValue = ""
    """The taint's value."""
    effect: Literal["NoSchedule", "PreferNoSchedule", "NoExecute"] = "NoSchedule"
    """What happens to pods that do not tolerate it."""


class Disruption(Section):
    consolidation_policy: Literal["WhenEmpty", "WhenEmptyOrUnderutilized", "Balanced"] = "WhenEmpty"
    """Which nodes Karpenter may remove or replace to save money."""
    consolidate_after: Duration = "30s"
    """How long after a node's pods last changed."""
    budget: NodeCount = "10%"
    """How many of the pool's nodes may be disrupted at once."""
    expire_after: Duration = "Never"
    """The age at which a node is replaced."""
    termination_grace_period: Duration = "Never"
    """When a drain kills even the pods that a disruption budget or `do-not-disrupt` protects."""


class PoolKeys(Section):
    capacity_types: list[CapacityType] = Field(default=["spot"], min_length=1)
    """Any of `reserved`, `spot` and `on-demand`. Karpenter prefers them in that order."""
    architectures: list[Architecture] = Field(default=["amd64"], min_length=1)
    """`amd64`, `arm64` or both."""
    instance_categories: list[InstanceCategory] = Field(default=["c", "m", "r"], min_length=1)
    """The letters before the generation in an instance type's name."""
    min_instance_generation: Number = Field(default=3, ge=1)
    """The oldest generation to use: 5 allows m5 but not m4. The default still allows inf2, trn1 and z1d."""
    limits: dict[Resource, Quantity] = Field(default={"cpu": "1000"})
    """The most that the pool's nodes may add up to: `cpu`, `memory` or a device such as `nvidia.com/gpu`."""
    labels: NodeLabels = Field(default={})
    """Labels of the pool's nodes."""
    taints: list[Taint] = Field(default=[])
    """Taints of the pool's nodes."""
    disruption: Disruption = Disruption()
    """When Karpenter removes and replaces nodes."""
    disk_gib: DiskGib = 20
    """The size of a node's encrypted disk."""
    ami_alias: AmiAlias = "al2023@v20260903"
    """An `al2023` or `bottlerocket` release. With `@latest`, every new release replaces the nodes."""
    nvidia_device_plugin: bool = True
    """Runs NVIDIA's device plugin on the pool's GPU nodes. Turn it off if you install your own."""
    pool_spec: Values = Field(default={})
    """Merged over the `spec` of our NodePool, requirements by key."""
    class_spec: Values = Field(default={})
    """Merged over the `spec` of our EC2NodeClass, disks by device name."""

    @property
    def is_static(self) -> bool:
        return self.pool_spec.get("replicas") is not None
