"""Dependencies that ECS needs and that CloudFormation cannot infer from references."""

from collections.abc import Sequence

from aws_cdk import CfnResource
from aws_cdk import aws_ec2 as ec2
from aws_cdk import aws_ecs as ecs
from constructs import IConstruct


def add_capacity_providers(cluster: ecs.Cluster, *, after: IConstruct) -> None:
    """Attaches Fargate's capacity providers to the ECS cluster, after a delay.

    ECS creates its service-linked role along with an account's first cluster, and attaching a provider fails
    until that role has propagated through IAM. The template cannot create the role, which may already exist.
    To gain time, CloudFormation creates the cluster, then the slow resource `after`, and then the attachment.
    """
    providers = ecs.CfnClusterCapacityProviderAssociations(
        cluster,
        cluster.node.id,  # ecs.Cluster uses the same construct id when it creates this resource.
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
    """Makes CloudFormation keep the group's rules, the roles and the routes until the last task has stopped.

    CloudFormation considers a service deleted while its tasks are still stopping, but the last task needs
    these resources to upload its disk to S3. Two other deletions do wait for the tasks: ECS refuses to delete
    a cluster that has tasks, and EC2 refuses to delete a security group that has network interfaces. So the
    rules are deleted after the cluster, and the roles and routes after the group.

    CloudFormation may still delete three things early: rules that are added to the group after this call, the
    members' permission to describe and stop tasks, and any permission that a user adds to the members' role.
    """
    for child in group.node.find_all():
        if isinstance(child, CfnResource):
            _resource(cluster).add_resource_dependency(child)
    for role in roles:
        _resource(group).add_resource_dependency(_resource(role))
    _resource(group).node.add_dependency(*(subnet.internet_connectivity_established for subnet in subnets))


def _resource(construct: IConstruct) -> CfnResource:
    """Returns the construct's main CloudFormation resource.

    A dependency on the whole construct would include any children that users add later, which could create a
    cycle.
    """
    resource = construct.node.default_child
    assert isinstance(resource, CfnResource)
    return resource
