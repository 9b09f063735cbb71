"""The model of the `eks` section, with the checks that span several of its keys."""

from fnmatch import fnmatchcase
from ipaddress import IPv4Network
from typing import Annotated, Self

from pydantic import AfterValidator, Field, field_validator, model_validator

from eks_karpenter.settings import placeholders
from eks_karpenter.settings.access import MAX_NODE_POLICIES, Access, NodePolicyArn, RoleArn
from eks_karpenter.settings.addons import (
    Addon,
    AddonName,
    HelmRelease,
    ReleaseName,
    check_addons,
    check_charts,
)
from eks_karpenter.settings.charts import COREDNS, KARPENTER, KARPENTER_VERSION, KUBERNETES_VERSIONS, Chart
from eks_karpenter.settings.coredns_values import check_coredns_values
from eks_karpenter.settings.karpenter_values import check_feature_gates, check_karpenter_values
from eks_karpenter.settings.manifests import check_manifests
from eks_karpenter.settings.pools import NodePool, addresses
from eks_karpenter.settings.values import LabelKey, LabelValue, Name, Values
from etcd_agent.common.settings import Section
from etcd_agent.common.tokens import known_at_synth
from etcd_agent.common.values import Cidr, LogDays, Text, matching, not_everyone

MAX_NAME_LENGTH = 100
"""EKS's limit on the length of a cluster's name. The names derived from it stay within their limits."""
MAX_NODE_POOLS = 200
"""The most pools in a stack. Each takes two of the 500 resources that CloudFormation allows."""
MAX_FARGATE_PROFILES = 8
"""The most profiles that the settings may add. EKS allows 10, and the platform creates two."""

_PRIVATE_RANGES = [IPv4Network(cidr) for cidr in ("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16")]


def _values_for(chart: Chart) -> AfterValidator:
    """Returns a validator for the user's Helm values for one of the platform's own charts."""

    def check(values: Values) -> Values:
        placeholders.check_without_role(values)
        if problems := list(chart.problems(values)):
            raise ValueError("; ".join(problems))
        return values

    return AfterValidator(check)


def _is_private(cidr: IPv4Network) -> bool:
    return any(cidr.subnet_of(private) for private in _PRIVATE_RANGES)


FileName = Annotated[Text, AfterValidator(known_at_synth)]
NamespacePattern = Annotated[Text, matching(r"[-a-z0-9*?]{1,63}", "a namespace, which may contain * and ?")]


class FargateSelector(Section):
    """Selects pods to run on Fargate."""

    namespace: NamespacePattern
    """The pods' namespace. `*` and `?` are wildcards."""
    labels: dict[LabelKey, LabelValue] = Field(default={}, max_length=5)
    """Labels that the pods must have."""

    @model_validator(mode="after")
    def _leaves_kube_system_on_ec2(self) -> Self:
        if fnmatchcase("kube-system", self.namespace) and not self.labels:
            raise ValueError("this selects all of kube-system, whose DaemonSets need EC2 nodes: add labels")
        return self


class EksSettings(Section):
    """The settings of the EKS cluster, Karpenter, and the add-ons, charts and manifests that run there."""

    enabled: bool = True
    """Deploys the EKS cluster."""
    version: str = "1.36"
    """The Kubernetes version: 1.35 or 1.36."""
    public_cidrs: list[Cidr] = Field(default=[], max_length=40)
    """Internet ranges that may reach the Kubernetes API, which is otherwise private."""
    private_cidrs: list[Cidr] = Field(default=[], max_length=40)
    """Private ranges that may reach the Kubernetes API."""
    admin_role_arns: list[RoleArn] = Field(default=[], max_length=20)
    """IAM roles that administer the cluster."""
    access: list[Access] = Field(default=[])
    """[Teams' IAM roles](teams.md#access) and their rights."""
    service_cidr: IPv4Network = IPv4Network("172.20.0.0/16")
    """The range of Kubernetes Services, outside the VPC's."""
    node_pools: dict[Name, NodePool] = Field(default={"default": NodePool()})
    """Karpenter's [node pools](node-pools.md), by name."""
    node_policy_arns: list[NodePolicyArn] = Field(default=[], max_length=MAX_NODE_POLICIES)
    """[Extra IAM policies](teams.md#node-policies) for Karpenter's nodes."""
    fargate_profiles: dict[Name, Annotated[list[FargateSelector], Field(min_length=1, max_length=5)]] = Field(
        default={}, max_length=MAX_FARGATE_PROFILES
    )
    """Extra Fargate profiles by name, each a list of selectors."""
    addons: Annotated[dict[AddonName, Addon], AfterValidator(check_addons)] = Field(default={})
    """[EKS add-ons](addons.md#add-ons), by name."""
    charts: Annotated[dict[ReleaseName, HelmRelease], AfterValidator(check_charts)] = Field(default={})
    """[Helm charts](addons.md#charts) by release name, in installation order."""
    manifests: Annotated[list[FileName], AfterValidator(check_manifests)] = Field(default=[])
    """[YAML files](teams.md#manifests) to apply, relative to the settings file."""
    karpenter_values: Annotated[Values, _values_for(KARPENTER), AfterValidator(check_karpenter_values)] = (
        Field(default={})
    )
    """Extra Helm values for Karpenter."""
    coredns_values: Annotated[Values, _values_for(COREDNS), AfterValidator(check_coredns_values)] = Field(
        default={}
    )
    """Extra Helm values for CoreDNS."""
    create_spot_role: bool = False
    """Creates `AWSServiceRoleForEC2Spot`, for an account that lacks it."""
    log_retention_days: LogDays = 90
    """How long the cluster's logs are kept."""

    @property
    def deployed_pools(self) -> dict[str, NodePool]:
        """Returns `node_pools`, each adjusted so that the VPC CNI has an address for every pod."""
        return addresses.fitted(self.node_pools, self.addons)

    @model_validator(mode="after")
    def _pools_can_run(self) -> Self:
        addresses.fitted(self.node_pools, self.addons)  # This raises if a pool cannot meet its maxPods.
        check_feature_gates(self.karpenter_values, self.node_pools)
        return self

    @field_validator("version", mode="before")
    @classmethod
    def _is_supported_version(cls, value: object) -> str:
        # An unquoted 1.30 arrives as the number 1.3, so restore the minor version's second digit.
        version = f"{value:.2f}" if isinstance(value, float) and round(value, 2) == value else str(value)
        if version not in KUBERNETES_VERSIONS:
            raise ValueError(
                f"Kubernetes {version} is not supported by both the kubectl layers and Karpenter "
                f"{KARPENTER_VERSION}: use {' or '.join(KUBERNETES_VERSIONS)}"
            )
        return version

    @field_validator("public_cidrs", "private_cidrs")
    @classmethod
    def _without_repeats(cls, cidrs: list[Cidr]) -> list[Cidr]:
        return list(dict.fromkeys(not_everyone(cidrs)))

    @field_validator("public_cidrs")
    @classmethod
    def _are_public(cls, cidrs: list[Cidr]) -> list[Cidr]:
        if private := [str(cidr) for cidr in cidrs if isinstance(cidr, IPv4Network) and _is_private(cidr)]:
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
    def _have_unreserved_names(
        cls, profiles: dict[str, list[FargateSelector]]
    ) -> dict[str, list[FargateSelector]]:
        for name in profiles:
            if name in (COREDNS.namespace, KARPENTER.namespace):
                raise ValueError(f"rename {name}: the platform has a profile of that name")
            if name.startswith("eks"):
                raise ValueError(f"rename {name}: EKS reserves names that start with eks")
        return profiles

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        for access in self.access:
            if access.role_arn in self.admin_role_arns:
                raise ValueError(
                    f"remove {access.role_arn} from admin_role_arns or from access: "
                    "an administrator may do everything, whatever access says"
                )
        for name, addon in self.addons.items():
            if addon.after_chart and addon.after_chart not in self.charts:
                raise ValueError(
                    f"addons.{name}.after_chart names {addon.after_chart}, which is not in charts: "
                    "add that chart, or correct the name"
                )
        return self
