"""The DNS names by which clients find the members."""

from typing import cast

from aws_cdk import Duration
from aws_cdk import aws_ec2 as ec2
from aws_cdk import aws_servicediscovery as cloudmap
from constructs import Construct

from etcd_agent.runtime.names import CLIENT_PORT

# The TTL of the DNS records, in seconds.
TTL = 10


class Discovery(Construct):
    """Deploys a private Cloud Map namespace with two names.

    ECS registers each task under `members`. `_etcd-client-ssl._tcp` is the SRV name that etcd's clients look
    up when they are given only the domain.
    """

    def __init__(self, scope: Construct, id: str, *, vpc: ec2.IVpc, domain: str) -> None:
        super().__init__(scope, id)
        host = f"members.{domain}"
        self.endpoint = f"https://{host}:{CLIENT_PORT}"
        # After an SRV lookup, a client checks the server's certificate against either the SRV target, which
        # is <task id>.members.<domain>, or the bare domain.
        self.certificate_names = (host, f"*.{host}", domain)

        self.namespace = cloudmap.PrivateDnsNamespace(self, "Namespace", name=domain, vpc=vpc)
        # Resolvers cache a "no such name" answer for the SOA record's TTL, so that TTL must be short too.
        cast(cloudmap.CfnPrivateDnsNamespace, self.namespace.node.default_child).add_property_override(
            "Properties.DnsProperties.SOA.TTL", TTL
        )
        self.members = cloudmap.Service(
            self,
            "Members",
            namespace=self.namespace,
            name="members",
            dns_record_type=cloudmap.DnsRecordType.SRV,
            routing_policy=cloudmap.RoutingPolicy.MULTIVALUE,
            custom_health_check=cloudmap.HealthCheckCustomConfig(failure_threshold=1),
        )
        # CDK's DnsRecordType cannot ask for both A and SRV records, so override the template.
        cast(cloudmap.CfnService, self.members.node.default_child).add_property_override(
            "DnsConfig.DnsRecords", [{"Type": kind, "TTL": TTL} for kind in ("A", "SRV")]
        )
        # An ECS service can register its tasks in only one Cloud Map service, so the SRV name is a CNAME to
        # `members`.
        cloudmap.Service(
            self,
            "ClientSrv",
            namespace=self.namespace,
            name="_etcd-client-ssl._tcp",
            dns_record_type=cloudmap.DnsRecordType.CNAME,
            dns_ttl=Duration.seconds(TTL),
            routing_policy=cloudmap.RoutingPolicy.WEIGHTED,
        ).register_cname_instance("Members", instance_id="members", instance_cname=host)
