"""The DNS names by which clients find the members."""

from typing import cast

from aws_cdk import Duration
from aws_cdk import aws_ec2 as ec2
from aws_cdk import aws_servicediscovery as cloudmap
from constructs import Construct

from etcd_agent.runtime.names import CLIENT_PORT

TTL = 10


class Discovery(Construct):
    """A private namespace with `members`, which ECS fills, and the SRV name that etcd's clients ask for."""

    def __init__(self, scope: Construct, id: str, *, vpc: ec2.IVpc, domain: str) -> None:
        super().__init__(scope, id)
        host = f"members.{domain}"
        self.endpoint = f"https://{host}:{CLIENT_PORT}"
        # After an SRV lookup, clients verify either the target, <task id>.members, or the bare domain.
        self.certificate_names = (host, f"*.{host}", domain)

        self.namespace = cloudmap.PrivateDnsNamespace(self, "Namespace", name=domain, vpc=vpc)
        # Resolvers remember "no such name" for as long as the SOA record's TTL.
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
        # CDK has no record type for A and SRV together.
        cast(cloudmap.CfnService, self.members.node.default_child).add_property_override(
            "DnsConfig.DnsRecords", [{"Type": kind, "TTL": TTL} for kind in ("A", "SRV")]
        )
        # An ECS service fills only one registry, so this name is an alias.
        cloudmap.Service(
            self,
            "ClientSrv",
            namespace=self.namespace,
            name="_etcd-client-ssl._tcp",
            dns_record_type=cloudmap.DnsRecordType.CNAME,
            dns_ttl=Duration.seconds(TTL),
            routing_policy=cloudmap.RoutingPolicy.WEIGHTED,
        ).register_cname_instance("Members", instance_id="members", instance_cname=host)
