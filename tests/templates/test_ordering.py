"""Tests the order in which CloudFormation creates the Fargate etcd's resources.

CloudFormation deletes them in the reverse order.
"""

import graphlib
import json
import re

import pytest
from aws_cdk import Stack
from aws_cdk import aws_ec2 as ec2

from etcd_fargate import EtcdService, EtcdSettings
from tests.support.synth import assemble, new_app, resources


@pytest.fixture(scope="module", params=[False, True], ids=["plain", "load balancer"])
def template(request):
    """Returns a template with the VPC, etcd and a client in one stack, the hardest case for ordering."""
    stack = Stack(new_app(), "theirs")
    vpc = ec2.Vpc(stack, "Vpc")
    etcd = EtcdService(
        stack, "Etcd", name="shop", vpc=vpc, settings=EtcdSettings(load_balancer=request.param)
    )
    etcd.connections.allow_default_port_from(ec2.SecurityGroup(stack, "Client", vpc=vpc))
    etcd.service.cluster.grant_task_protection(etcd.role)
    return assemble(stack.node.root).templates["theirs"]


def dependencies(template):
    """Maps each logical id to the other logical ids that appear anywhere in its resource."""
    return {
        name: set(re.findall(r"\w+", json.dumps(resource))) & set(template["Resources"]) - {name}
        for name, resource in template["Resources"].items()
    }


def before(template, kind):
    """Returns all that the Etcd construct's only resource of this type depends on, directly or indirectly."""
    graph = dependencies(template)
    (found,) = [name for name in resources(template, kind) if name.startswith("Etcd")]
    earlier = set(graph[found])
    while more := {other for name in earlier for other in graph[name]} - earlier:
        earlier |= more
    return earlier


def named(template, *kinds, containing=""):
    found = {name for kind in kinds for name in resources(template, f"AWS::{kind}") if containing in name}
    assert found
    return found


def test_there_is_no_cycle(template):
    graphlib.TopologicalSorter(dependencies(template)).prepare()


def test_a_namespace_is_created_between_the_cluster_and_what_needs_the_service_linked_role(template):
    namespace, providers = "ServiceDiscovery::PrivateDnsNamespace", "ECS::ClusterCapacityProviderAssociations"
    assert named(template, "ECS::Cluster") <= before(template, f"AWS::{namespace}")
    assert named(template, namespace) <= before(template, f"AWS::{providers}")
    assert named(template, providers) <= before(template, "AWS::ECS::Service")


@pytest.mark.parametrize("kind", ["AWS::ECS::Cluster", "AWS::EC2::SecurityGroup"])
def test_what_the_last_save_needs_outlives_each_resource_that_waits_for_the_tasks(template, kind):
    assert before(template, kind) >= (
        named(template, "IAM::Role", containing="EtcdTask")
        | named(template, "IAM::ManagedPolicy", containing="AgentPolicy")
        | named(template, "IAM::ManagedPolicy", containing="ExecutionPolicy")
        | named(template, "EC2::Route", "EC2::NatGateway")
    )


def test_the_rules_between_members_outlive_the_cluster(template):
    rules = named(template, "EC2::SecurityGroupIngress", "EC2::SecurityGroupEgress", containing="theirsEtcd")
    assert len(rules) == 4 + 2 * len(resources(template, "AWS::ElasticLoadBalancingV2::TargetGroup"))
    assert rules <= before(template, "AWS::ECS::Cluster")


def test_tasks_start_only_once_they_have_every_policy(template):
    assert named(template, "IAM::ManagedPolicy") <= before(template, "AWS::ECS::Service")
