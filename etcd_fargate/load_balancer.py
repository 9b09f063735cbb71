"""The load balancer that gives the members a fixed address, and PrivateLink for other accounts."""

from collections.abc import Sequence

from aws_cdk import Duration, Stack
from aws_cdk import aws_ec2 as ec2
from aws_cdk import aws_elasticloadbalancingv2 as elb
from aws_cdk import aws_iam as iam
from constructs import Construct

from etcd_agent.nag import acknowledge
from etcd_agent.runtime.names import CLIENT_PORT, HEALTH_PORT
from etcd_fargate.zones import one_per_zone

# ECS replaces a task that fails this check. The check therefore asks the agent and not etcd, whose port is
# closed during a recovery. The container's health check gives a new task six minutes, but a load balancer's
# check has no start period. To wait as long, this check must fail ten times in a row, the most AWS allows.
HEALTH_CHECK = elb.HealthCheck(
    protocol=elb.Protocol.HTTP,
    port=str(HEALTH_PORT),
    interval=Duration.seconds(40),
    timeout=Duration.seconds(10),
    healthy_threshold_count=2,
    unhealthy_threshold_count=10,
)
# How long the load balancer drains a task before ECS sends SIGTERM. A deregistered target can still receive
# new connections for about this long. The delay has two costs. ECS reports a dead task as stopped up to this
# much later, which delays a recovery. A draining member also still serves and votes, so a deployment can have
# up to twice the usual number of voters.
DEREGISTRATION_SECONDS = 120
# A Spot task is killed two minutes after its interruption notice, and draining uses up part of that time.
# After this shorter delay, 90 seconds remain: 30 for a member to leave the cluster, and 60 more for the last
# member to upload its disk.
SPOT_DEREGISTRATION_SECONDS = 30


class LoadBalancer(Construct):
    """Deploys an internal Network Load Balancer that passes TLS through to the members.

    With `accounts`, it also deploys a PrivateLink endpoint service for those accounts. The load balancer is
    in the members' security group, so whoever may reach the members may reach the load balancer.
    """

    def __init__(
        self,
        scope: Construct,
        id: str,
        *,
        vpc: ec2.IVpc,
        subnets: Sequence[ec2.ISubnet],
        members: ec2.ISecurityGroup,
        accounts: Sequence[str],
        spot: bool,
    ) -> None:
        super().__init__(scope, id)
        members.connections.allow_internally(ec2.Port.tcp(HEALTH_PORT), "Health checks")
        self.balancer = elb.NetworkLoadBalancer(
            self,
            "Balancer",
            vpc=vpc,
            vpc_subnets=ec2.SubnetSelection(subnets=one_per_zone(subnets)),
            security_groups=[members],
            cross_zone_enabled=True,
            # PrivateLink traffic comes from addresses in other accounts' VPCs, for which the security group
            # has no rules.
            enforce_security_group_inbound_rules_on_private_link_traffic=False,
        )
        self.target_group = elb.NetworkTargetGroup(
            self,
            "Targets",
            vpc=vpc,
            port=CLIENT_PORT,
            target_type=elb.TargetType.IP,
            health_check=HEALTH_CHECK,
            deregistration_delay=Duration.seconds(
                SPOT_DEREGISTRATION_SECONDS if spot else DEREGISTRATION_SECONDS
            ),
            # Resetting connections after deregistration would fail the calls in flight. After SIGTERM, etcd
            # finishes those calls and then tells its clients to reconnect.
            connection_termination=False,
        )
        listener = self.balancer.add_listener(
            "Clients", port=CLIENT_PORT, default_target_groups=[self.target_group]
        )
        self.endpoint = f"https://{self.balancer.load_balancer_dns_name}:{CLIENT_PORT}"
        self.certificate_names = [self.balancer.load_balancer_dns_name]
        self.outputs = {"Load balancer": self.endpoint}
        self.endpoint_service = self._add_endpoint_service(accounts) if accounts else None

        acknowledge(
            self.balancer,
            "ELB2",
            "ELBLoggingEnabled",
            reason="A Network Load Balancer writes access logs only for listeners that end TLS.",
        )
        acknowledge(
            self.balancer,
            "ELBDeletionProtectionEnabled",
            reason="It holds no data, and CloudFormation could neither remove it nor roll its creation back.",
        )
        acknowledge(
            listener,
            "ELBv2ACMCertificateRequired",
            reason="TLS ends at etcd, which must see the client's certificate.",
        )

    def _add_endpoint_service(self, accounts: Sequence[str]) -> ec2.VpcEndpointService:
        service = ec2.VpcEndpointService(
            self,
            "EndpointService",
            vpc_endpoint_service_load_balancers=[self.balancer],
            allowed_principals=[iam.AccountPrincipal(account) for account in accounts],
            acceptance_required=False,
        )
        # A VPC endpoint's regional and zonal DNS names differ only in their first label, so one wildcard in
        # the members' certificates covers them all.
        stack = Stack.of(self)
        self.certificate_names.append(
            f"*.{service.vpc_endpoint_service_id}.{stack.region}.vpce.{stack.url_suffix}"
        )
        self.outputs["Endpoint service"] = service.vpc_endpoint_service_name
        return service
