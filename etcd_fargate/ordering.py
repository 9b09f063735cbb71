"""Dependencies that ECS needs and that CloudFormation cannot infer from references."""

from collections.abc import Sequence

from aws_cdk import CfnResource
from aws_cdk import aws_ec2 as ec2
from aws_cdk import aws_ecs as ecs
from constructs import IConstruct


def add_capacity_providers(cluster: ecs.Cluster, *, after: IConstruct) -> None:
    """Attaches Fargate's providers once `after`, a slow resource, has been created after the cluster.

    An account's first cluster makes ECS create its service-linked role. Attaching a provider fails until IAM
    has spread that role, and a template cannot create a role that may already exist.
    """
    providers = ecs.CfnClusterCapacityProviderAssociations(
        cluster,
        cluster.node.id,  # The id that ecs.Cluster would give it.
        cluster=cluster.cluster_name,
        capacity_providers=["FARGATE", "FARGATE_SPOT"],
        default_capacity_provider_strategy=[],
    )
    _resource(after).add_resource_dependency(_resource(cluster))
    providers.add_resource_dependency(_resource(after))


def keep_until_tasks_stop(
    cluster: ecs.Cluster,
    group: ec2.SecurityGroup,
    *,
    roles: Sequence[IConstruct],
    subnets: Sequence[ec2.ISubnet],
) -> None:
    """Has CloudFormation delete the group's present rules, the roles and the routes after the last task.

    A service counts as deleted while its tasks still stop, and the last of them saves its disk to S3. But ECS
    refuses to delete a cluster with tasks, and EC2 a security group with network interfaces.
    """
    for child in group.node.find_all():
        if isinstance(child, CfnResource):
            _resource(cluster).add_resource_dependency(child)
    for role in roles:
        _resource(group).add_resource_dependency(_resource(role))
    _resource(group).node.add_dependency(*(subnet.internet_connectivity_established for subnet in subnets))


def _resource(construct: IConstruct) -> CfnResource:
    """Only the construct's own resource: children that users add to it later could make a cycle."""
    resource = construct.node.default_child
    assert isinstance(resource, CfnResource)
    return resource
