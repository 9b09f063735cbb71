"""The VPC that every stack shares."""

from collections.abc import Sequence
from ipaddress import IPv4Network
from typing import Any

import jsii
from aws_cdk import Environment, Fn, RemovalPolicy, Stack, Tags
from aws_cdk import aws_ec2 as ec2
from aws_cdk import aws_iam as iam
from constructs import Construct

from etcd_agent.common.encryption import EncryptionKey
from etcd_agent.common.log_group import LogGroup
from etcd_agent.nag import acknowledge
from platform_app.settings.model import ZONES, NetworkSettings

# Each tier of subnets has a pair (bits, first). The VPC's range is cut into 2**bits equal blocks, and the
# tier's subnets begin at block number `first`. In 10.0.0.0/16, the private subnets start at 10.0.0.0/20, the
# public ones at 10.0.48.0/24 and the intra ones at 10.0.52.0/24.
PLAN = {"private": (4, 0), "public": (8, 48), "intra": (8, 52)}


@jsii.implements(ec2.IIpAddresses)
class SubnetPlan:
    """Allocates subnet ranges as `PLAN` says. CDK's own allocator cannot leave a gap between two tiers."""

    def __init__(self, cidr: IPv4Network) -> None:
        self._cidr = cidr

    def allocate_vpc_cidr(self) -> ec2.VpcIpamOptions:
        return ec2.VpcIpamOptions(cidr_block=str(self._cidr))

    def allocate_subnets_cidr(
        self, *, requested_subnets: Sequence[Any], vpc_cidr: str
    ) -> ec2.SubnetIpamOptions:
        free = {tier: iter(list(self._cidr.subnets(bits))[first:]) for tier, (bits, first) in PLAN.items()}
        return ec2.SubnetIpamOptions(
            allocated_subnets=[
                ec2.AllocatedSubnet(cidr=str(next(free[subnet.configuration.name])))
                for subnet in requested_subnets
            ]
        )


class NetworkStack(Stack):
    """Deploys a VPC with private, public and intra subnets in three zones, flow logs and an S3 endpoint.

    Intra subnets have no route to the internet. The EKS control plane uses them.
    """

    def __init__(
        self,
        scope: Construct,
        id: str,
        *,
        name: str,
        settings: NetworkSettings,
        env: Environment,
        tags: dict[str, str],
    ) -> None:
        self._zones = settings.zones
        super().__init__(scope, id, env=env, tags=tags, description="The shared VPC")
        self.vpc = ec2.Vpc(
            self,
            "Vpc",
            vpc_name=name,
            ip_addresses=SubnetPlan(settings.cidr),
            max_azs=ZONES,
            nat_gateways=settings.nat_gateways,
            subnet_configuration=[
                ec2.SubnetConfiguration(name="private", subnet_type=ec2.SubnetType.PRIVATE_WITH_EGRESS),
                ec2.SubnetConfiguration(
                    name="public", subnet_type=ec2.SubnetType.PUBLIC, map_public_ip_on_launch=False
                ),
                ec2.SubnetConfiguration(name="intra", subnet_type=ec2.SubnetType.PRIVATE_ISOLATED),
            ],
            restrict_default_security_group=True,
        )
        # With this endpoint, backups and image layers bypass the NAT gateway and its charge per gigabyte.
        self.vpc.add_gateway_endpoint("S3", service=ec2.GatewayVpcEndpointAwsService.S3)
        for subnet in self.vpc.public_subnets:
            Tags.of(subnet).add("kubernetes.io/role/elb", "1", include_resource_types=["AWS::EC2::Subnet"])
            acknowledge(
                subnet.node.find_child("DefaultRoute"),
                "VPCNoUnrestrictedRouteToIGW",
                reason="NAT gateways need it, and nothing here gets a public address by default.",
            )
        private_tags = {"kubernetes.io/role/internal-elb": "1", "karpenter.sh/discovery": name}
        for subnet in self.vpc.private_subnets:
            for key, value in private_tags.items():
                Tags.of(subnet).add(key, value, include_resource_types=["AWS::EC2::Subnet"])
        self._log_flows(settings.flow_log_retention_days)

    @property
    def availability_zones(self) -> list[str]:
        """Returns the zones in `network.zones`, or else the region's first three zones.

        CDK's own version gives only two zones if the stack names no account. If the stack names one, CDK
        looks the zones up, which needs credentials.
        """
        return list(self._zones or (Fn.select(index, Fn.get_azs()) for index in range(ZONES)))

    def _log_flows(self, days: int) -> None:
        key = EncryptionKey(
            self, "FlowLogKey", description="Encrypts VPC flow logs", removal_policy=RemovalPolicy.DESTROY
        )
        log_group = LogGroup(self, "FlowLogs", key=key, days=days, removal_policy=RemovalPolicy.DESTROY)
        role = iam.Role(
            self,
            "FlowLogRole",
            assumed_by=iam.ServicePrincipal(
                "vpc-flow-logs.amazonaws.com",
                conditions={"StringEquals": {"aws:SourceAccount": self.account}},
            ),
        )
        policy = iam.ManagedPolicy(self, "FlowLogPolicy")
        log_group.grant(policy, "logs:CreateLogStream", "logs:PutLogEvents", "logs:DescribeLogStreams")
        role.add_managed_policy(policy)
        self.vpc.add_flow_log(
            "FlowLog",
            destination=ec2.FlowLogDestination.to_cloud_watch_logs(log_group, role.without_policy_updates()),
        )
