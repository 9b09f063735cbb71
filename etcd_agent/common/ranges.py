"""Opens a port to the address ranges that a setting lists."""

from collections.abc import Iterable

from aws_cdk import aws_ec2 as ec2

from etcd_agent.common.tokens import is_token
from etcd_agent.common.values import Cidr
from etcd_agent.nag import acknowledge


def allow_ranges(group: ec2.SecurityGroup, cidrs: Iterable[Cidr], port: int, description: str) -> None:
    for cidr in cidrs:
        group.add_ingress_rule(ec2.Peer.ipv4(str(cidr)), ec2.Port.tcp(port), description)
        if is_token(cidr):
            acknowledge(
                group.node.find_child("Resource"),
                "EC23",
                "EC2RestrictedCommonPorts",
                "EC2RestrictedSSH",
                reason="The settings give a range that only the deployment knows, so cdk-nag cannot read it.",
            )
