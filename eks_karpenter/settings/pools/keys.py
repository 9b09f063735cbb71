"""The keys of one node pool. `model.NodePool` adds the checks on `pool_spec` and `class_spec`."""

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
LimitName = Annotated[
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
    """The taint's effect."""


class Disruption(Section):
    consolidation_policy: Literal["WhenEmpty", "WhenEmptyOrUnderutilized", "Balanced"] = "WhenEmpty"
    """Which nodes Karpenter may consolidate."""
    consolidate_after: Duration = "30s"
    """The delay between a node's last pod change and consolidation."""
    budget: NodeCount = "10%"
    """How many nodes may be disrupted at once."""
    expire_after: Duration = "Never"
    """The age at which a node is replaced."""
    termination_grace_period: Duration = "Never"
    """How long a drain waits before it kills even protected pods."""


class PoolKeys(Section):
    """A node pool's settings.

    Every key except `pool_spec` and `class_spec` is a "short key": a shorthand for fields of those two specs.
    """

    capacity_types: list[CapacityType] = Field(default=["spot"], min_length=1)
    """Any of `reserved`, `spot` and `on-demand`, preferred in that order."""
    architectures: list[Architecture] = Field(default=["amd64"], min_length=1)
    """`amd64`, `arm64` or both."""
    instance_categories: list[InstanceCategory] = Field(default=["c", "m", "r"], min_length=1)
    """The instance types' leading letters."""
    min_instance_generation: Number = Field(default=3, ge=1)
    """The oldest generation to use. The default also allows inf2, trn1 and z1d."""
    limits: dict[LimitName, Quantity] = Field(default={"cpu": "1000"})
    """The pool's maximum total of `cpu`, `memory` or a device."""
    labels: NodeLabels = Field(default={})
    """The nodes' labels."""
    taints: list[Taint] = Field(default=[])
    """The nodes' taints."""
    disruption: Disruption = Disruption()
    """When Karpenter removes and replaces nodes."""
    disk_gib: DiskGib = 20
    """Each node's disk size."""
    ami_alias: AmiAlias = "al2023@v20260903"
    """An `al2023` or `bottlerocket` release. With `@latest`, every new release replaces the nodes."""
    nvidia_device_plugin: bool = True
    """Runs NVIDIA's device plugin on GPU nodes."""
    pool_spec: Values = Field(default={})
    """[Overrides](node-pools.md#any-karpenter-field) for the NodePool's `spec`."""
    class_spec: Values = Field(default={})
    """Overrides for the EC2NodeClass's `spec`."""

    @property
    def is_static(self) -> bool:
        """Returns whether the pool keeps a fixed number of nodes, which Karpenter calls static capacity."""
        return self.pool_spec.get("replicas") is not None
