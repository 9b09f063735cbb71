"""The `eks` section of the settings."""

from fnmatch import fnmatchcase
from ipaddress import IPv4Network
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, JsonValue, field_validator, model_validator

from eks_karpenter.charts import COREDNS, KARPENTER, KARPENTER_VERSION, KUBERNETES_VERSIONS, Chart
from etcd_agent.settings import Section
from etcd_agent.values import DNS_LABEL, DiskGib, LogDays, Number, Text, matching, no_keys_like, one_of

MAX_NAME_LENGTH = 100
"""EKS's limit on a cluster's name. Everything derived from the name fits at this length."""
MAX_NODE_POOLS = 200
"""Each pool takes two of the 500 resources that CloudFormation allows in a stack."""

Values = dict[str, JsonValue]

_PRIVATE_RANGES = [IPv4Network(cidr) for cidr in ("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16")]
_LABEL_TEXT = r"[A-Za-z0-9]([-\w.]{0,61}[A-Za-z0-9])?"
_LABEL_KEY = rf"((?=[^/]{{1,253}}/){DNS_LABEL}(\.{DNS_LABEL})*/)?{_LABEL_TEXT}"


def _values_for(chart: Chart) -> AfterValidator:
    def check(values: Values) -> Values:
        if problems := list(chart.problems(values)):
            raise ValueError("; ".join(problems))
        return values

    return AfterValidator(check)


def _is_private(cidr: IPv4Network) -> bool:
    return any(cidr.subnet_of(private) for private in _PRIVATE_RANGES)


Name = Annotated[Text, matching(DNS_LABEL, "a name of up to 63 lower-case letters, digits and inner dashes")]
LabelKey = Annotated[Text, matching(_LABEL_KEY, "a Kubernetes key such as team or example.com/team")]
LabelValue = Annotated[
    Text, matching(f"({_LABEL_TEXT})?", "a value of up to 63 letters, digits and inner '-', '_' or '.'")
]
Duration = Annotated[Text, matching(r"(\d+[smh])+|Never", "a duration such as 30s or 1h30m, or Never")]
CapacityType = Annotated[Text, one_of("spot", "on-demand")]
Architecture = Annotated[Text, one_of("amd64", "arm64")]
InstanceCategory = Annotated[Text, one_of(*"a c d dl f g gr h hpc i im inf is m p r t trn u vt x z".split())]  # noqa: SIM905
Resource = Annotated[
    Text, matching(rf"cpu|memory|(?=.*/){_LABEL_KEY}", "cpu, memory or a device such as nvidia.com/gpu")
]
Quantity = Annotated[Text, matching(r"\d+(\.\d+)?([KMGTP]i|[mkMGTP])?", "a quantity such as 100 or 400Gi")]
NodeCount = Annotated[Text, matching(r"(100|\d{1,2})%|\d+", "a number of nodes or a percentage such as 10%")]
AmiAlias = Annotated[
    Text,
    matching(
        r"al2023@(latest|v\d{8})|bottlerocket@(latest|v?\d{1,3}\.\d{1,3}\.\d{1,3})",
        "an alias such as al2023@v20260903 or bottlerocket@v1.65.0",
    ),
]
RoleArn = Annotated[
    Text,
    matching(
        r"arn:aws[-a-z]*:iam::\d{12}:role/(?!aws-service-role/)[-\w+=,.@/]+",
        "the ARN of an IAM role, such as arn:aws:iam::111122223333:role/Admin",
    ),
]
NodeLabels = Annotated[
    dict[LabelKey, LabelValue],
    Field(max_length=90),
    no_keys_like(
        r"[^/]*(karpenter\.sh|karpenter\.k8s\.aws)(/|$)|kubernetes\.io/(hostname|arch|os)$",
        "Karpenter sets such labels itself",
    ),
]
NamespacePattern = Annotated[Text, matching(r"[-a-z0-9*?]{1,63}", "a namespace, which may contain * and ?")]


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
    termination_grace_period: Duration = "10m"
    """How long pods can hold up a node's drain. `cdk destroy` waits 15 minutes at most."""


class NodePool(Section):
    capacity_types: list[CapacityType] = Field(default=["spot"], min_length=1)
    """`spot`, `on-demand` or both. With both, Karpenter prefers Spot."""
    architectures: list[Architecture] = Field(default=["amd64"], min_length=1)
    """`amd64`, `arm64` or both."""
    instance_categories: list[InstanceCategory] = Field(default=["c", "m", "r"], min_length=1)
    """The letters before the generation in an instance type's name."""
    min_instance_generation: Number = Field(default=3, ge=1)
    """The oldest generation to use: 5 allows m5 but not m4."""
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

    @field_validator("taints")
    @classmethod
    def _distinct(cls, taints: list[Taint]) -> list[Taint]:
        if len({(taint.key, taint.effect) for taint in taints}) < len(taints):
            raise ValueError("two taints have the same key and effect: remove one")
        return taints


class FargateSelector(Section):
    namespace: NamespacePattern
    """The namespace of the pods to run on Fargate. `*` and `?` are wildcards."""
    labels: dict[LabelKey, LabelValue] = Field(default={}, max_length=5)
    """Labels that those pods must all have."""

    @model_validator(mode="after")
    def _spares_node_agents(self) -> Self:
        if fnmatchcase("kube-system", self.namespace) and not self.labels:
            raise ValueError("this selects all of kube-system, whose DaemonSets need EC2 nodes: add labels")
        return self


class EksSettings(Section):
    enabled: bool = True
    """Whether to build the EKS cluster."""
    version: str = "1.36"
    """The Kubernetes version: 1.35 or 1.36."""
    public_cidrs: list[IPv4Network] = Field(default=[], max_length=40)
    """Internet ranges that may reach the Kubernetes API. With none, its endpoint is private."""
    private_cidrs: list[IPv4Network] = Field(default=[], max_length=40)
    """Ranges in or routed to the VPC, such as a VPN's, that may reach the private endpoint."""
    admin_role_arns: list[RoleArn] = Field(default=[], max_length=20)
    """IAM roles that administer the cluster."""
    service_cidr: IPv4Network = IPv4Network("172.20.0.0/16")
    """The range of Kubernetes Services, outside the VPC's. It cannot change once the cluster exists."""
    node_pools: dict[Name, NodePool] = Field(default={"default": NodePool()})
    """Karpenter's node pools, by name. Setting this replaces the default pool."""
    fargate_profiles: dict[Name, Annotated[list[FargateSelector], Field(min_length=1, max_length=5)]] = Field(
        default={}, max_length=8
    )
    """More Fargate profiles, by name, each a list of up to five selectors."""
    karpenter_values: Annotated[Values, _values_for(KARPENTER)] = Field(default={})
    """Helm values merged over ours for the Karpenter chart."""
    coredns_values: Annotated[Values, _values_for(COREDNS)] = Field(default={})
    """Helm values merged over ours for the CoreDNS chart."""
    create_spot_role: bool = False
    """Creates the `AWSServiceRoleForEC2Spot` role. Only for an account that does not have it yet."""
    log_retention_days: LogDays = 90
    """How long the logs of the control plane, Fargate pods and the kubectl handler are kept."""

    @field_validator("version", mode="before")
    @classmethod
    def _supported(cls, value: object) -> str:
        # YAML reads 1.30 as the number 1.3.
        version = f"{value:.2f}" if isinstance(value, float) and round(value, 2) == value else str(value)
        if version not in KUBERNETES_VERSIONS:
            raise ValueError(
                f"Kubernetes {version} is not supported by both the kubectl layers and Karpenter "
                f"{KARPENTER_VERSION}: use {' or '.join(KUBERNETES_VERSIONS)}"
            )
        return version

    @field_validator("public_cidrs", "private_cidrs")
    @classmethod
    def _not_everyone(cls, cidrs: list[IPv4Network]) -> list[IPv4Network]:
        if IPv4Network("0.0.0.0/0") in cidrs:
            raise ValueError("0.0.0.0/0 opens the Kubernetes API to everyone: name your own ranges")
        return list(dict.fromkeys(cidrs))

    @field_validator("public_cidrs")
    @classmethod
    def _public(cls, cidrs: list[IPv4Network]) -> list[IPv4Network]:
        if private := [str(cidr) for cidr in cidrs if _is_private(cidr)]:
            raise ValueError(f"EKS refuses private ranges here: move {', '.join(private)} to private_cidrs")
        return cidrs

    @field_validator("service_cidr")
    @classmethod
    def _service_range(cls, cidr: IPv4Network) -> IPv4Network:
        if not (_is_private(cidr) and 12 <= cidr.prefixlen <= 24):
            raise ValueError(
                f"EKS refuses {cidr}: use a private range from /12 to /24, such as 172.20.0.0/16"
            )
        return cidr

    @field_validator("node_pools")
    @classmethod
    def _fit_a_stack(cls, pools: dict[str, NodePool]) -> dict[str, NodePool]:
        if len(pools) > MAX_NODE_POOLS:
            raise ValueError(
                f"{len(pools)} pools do not fit a CloudFormation stack: use {MAX_NODE_POOLS} at most"
            )
        return pools

    @field_validator("fargate_profiles")
    @classmethod
    def _free_names(cls, profiles: dict[str, list[FargateSelector]]) -> dict[str, list[FargateSelector]]:
        for name in profiles:
            if name in (COREDNS.namespace, KARPENTER.namespace):
                raise ValueError(f"rename {name}: the platform has a profile of that name")
            if name.startswith("eks"):
                raise ValueError(f"rename {name}: EKS reserves names that start with eks")
        return profiles
