"""Attaches the caller's security groups to the members' tasks, in addition to the cluster's own group."""

from collections.abc import Iterator, Sequence
from typing import Any, cast

import jsii
from aws_cdk import Annotations, Stack
from aws_cdk import aws_ec2 as ec2
from aws_cdk import aws_ecs as ecs
from constructs import IValidation

from etcd_agent.runtime.names import PEER_PORT

# ECS allows a task five security groups, and the cluster's own group takes one of the five.
MAX_EXTRA_GROUPS = 4


def attach_groups(
    service: ecs.FargateService, members: ec2.ISecurityGroup, groups: Sequence[ec2.ISecurityGroup]
) -> None:
    """Attaches `groups` to the service's tasks, and makes synth fail if a group opens the peer port.

    The groups are written straight into the template. If they were in `service.connections`, CDK would add
    the rules that are meant for the members to the caller's groups too.
    """
    ids = list(dict.fromkeys(group.security_group_id for group in groups))
    if len(ids) > MAX_EXTRA_GROUPS:
        raise ValueError(
            f"{service.node.path}: ECS has room for only {MAX_EXTRA_GROUPS} more security_groups"
        )
    cast(ecs.CfnService, service.node.default_child).add_property_override(
        "NetworkConfiguration.AwsvpcConfiguration.SecurityGroups", [members.security_group_id, *ids]
    )
    for group in groups:
        service.node.add_validation(_PeerPortStaysClosed(group))
        if not ec2.SecurityGroup.is_owned_resource(group):
            Annotations.of(service).add_warning_v2(
                "etcd-fargate:importedSecurityGroup",
                f"The security group {group.node.path} is imported, so synth cannot see its rules. They "
                f"apply to the members too: check that none admits TCP port {PEER_PORT}, which is for Raft.",
            )


@jsii.implements(IValidation)
class _PeerPortStaysClosed:
    """A validation that fails if a security group has an ingress rule for etcd's peer port.

    CDK runs it at synth, so it also sees rules that are added after the cluster's construct is created.
    """

    def __init__(self, group: ec2.ISecurityGroup) -> None:
        self._group = group

    def validate(self) -> list[str]:
        if not any(map(_opens_peer_port, _ingress_rules(self._group))):
            return []
        return [
            f"{self._group.node.path} is in security_groups, and has a rule that would open the members' "
            f"peer port, TCP {PEER_PORT}: narrow that rule, or leave the group out"
        ]


def _ingress_rules(group: ec2.ISecurityGroup) -> Iterator[dict[str, Any]]:
    if isinstance(resource := group.node.default_child, ec2.CfnSecurityGroup):
        yield from Stack.of(group).resolve(resource.security_group_ingress) or []
    # If a rule's source is another security group, CDK creates the rule as a separate resource, possibly in
    # that other group's stack. So search the whole app.
    for rule in group.node.root.node.find_all():
        if isinstance(rule, ec2.CfnSecurityGroupIngress) and rule.group_id == group.security_group_id:
            yield {"ipProtocol": rule.ip_protocol, "fromPort": rule.from_port, "toPort": rule.to_port}


def _opens_peer_port(rule: dict[str, Any]) -> bool:
    """Returns whether the rule admits the peer port. A port range that is a CDK token is assumed not to."""
    match rule:
        case {"ipProtocol": "tcp" | "6", "fromPort": int(first), "toPort": int(last)}:
            return 0 <= first <= PEER_PORT <= last
    return bool(rule["ipProtocol"] == "-1")  # In EC2, "-1" means every protocol and port.
