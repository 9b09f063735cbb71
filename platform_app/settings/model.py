"""The model of all settings. It joins the three stack packages' sections with the app's own."""

from ipaddress import IPv4Network
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, field_validator

from contiv_etcd.settings import ContivSettings
from eks_karpenter.settings import EksSettings
from etcd_agent.common.settings import Section
from etcd_agent.common.values import (
    REGION,
    Account,
    LogDays,
    Number,
    Region,
    ShortName,
    Tags,
    matching,
    one_of,
    unique,
)
from etcd_fargate.settings import EtcdSettings

ZONES = 3
# AWS does not allow a VPC in these address ranges.
RESERVED = [IPv4Network(cidr) for cidr in ("0.0.0.0/8", "127.0.0.0/8", "169.254.0.0/16", "224.0.0.0/3")]

Zone = Annotated[str, matching(REGION + "[a-z]", "an availability zone, such as eu-west-1a")]
SubnetId = Annotated[
    str, matching(r"subnet-([0-9a-f]{8}|[0-9a-f]{17})", "a subnet's id, such as subnet-0a1b2c3d")
]
SubnetIds = Annotated[tuple[SubnetId, ...], AfterValidator(unique)]


class NetworkSettings(Section):
    """The settings of the VPC that the platform creates, or of the existing VPC that it uses."""

    vpc_id: (
        Annotated[str, matching(r"vpc-([0-9a-f]{8}|[0-9a-f]{17})", "a VPC's id, such as vpc-0a1b2c3d")] | None
    ) = None
    """An [existing VPC](network.md) to use. Only the next two keys then apply."""
    subnet_ids: SubnetIds = ()
    """Subnets of `vpc_id`, in three zones or more. Unset means all its private subnets."""
    control_plane_subnet_ids: SubnetIds = ()
    """Separate subnets of `vpc_id` for the EKS control plane, in two zones or more."""
    cidr: IPv4Network = IPv4Network("10.0.0.0/16")
    """The VPC's range, from /16 to /20."""
    nat_gateways: Annotated[Number, one_of(1, 2, 3)] = 1
    """1, 2 or 3. With fewer than 3, losing one zone can cut the others off from AWS's APIs."""
    zones: Annotated[tuple[Zone, ...], AfterValidator(unique)] = ()
    """Three availability zones. Unset means the region's first three."""
    flow_log_retention_days: LogDays = 14
    """How long flow logs are kept."""

    @field_validator("cidr")
    @classmethod
    def _holds_the_subnets(cls, cidr: IPv4Network) -> IPv4Network:
        if not 16 <= cidr.prefixlen <= 20:
            raise ValueError(
                "must be from /16, the largest VPC, to /20, the smallest that holds the nine subnets"
            )
        if any(cidr.overlaps(reserved) for reserved in RESERVED):
            raise ValueError("is a reserved range: use a private one, such as 10.0.0.0/16")
        return cidr

    @field_validator("zones")
    @classmethod
    def _three_of_one_region(cls, zones: tuple[str, ...]) -> tuple[str, ...]:
        if zones and (len(zones) != ZONES or len({zone[:-1] for zone in zones}) > 1):
            raise ValueError(f"must name exactly {ZONES} zones of one region")
        return zones


class ComplianceSettings(Section):
    packs: Annotated[tuple[Literal["nist-800-53-r5", "hipaa", "pci-dss"], ...], AfterValidator(unique)] = ()
    """Extra cdk-nag packs to enforce: `nist-800-53-r5`, `hipaa`, `pci-dss`."""


class Settings(Section):
    # `name` is limited to 40 characters because it goes into certificates' common names, which hold 64.
    name: ShortName = "platform"
    """The stacks' prefix and the EKS cluster's name."""
    account: Account | None = None
    """The only account that may be deployed to."""
    region: Region | None = None
    """The region. Unset means the credentials' default."""
    tags: Tags = Field(default={})
    """Tags for all resources except Contiv's nodes."""
    protect: bool = False
    """Turns on [termination and deletion protection](deploying.md#protection)."""
    network: NetworkSettings = NetworkSettings()
    etcd: EtcdSettings = EtcdSettings()
    eks: EksSettings = EksSettings()
    contiv: ContivSettings = ContivSettings()
    compliance: ComplianceSettings = ComplianceSettings()
