"""What the platform's stacks have already deployed. It needs no synth."""

from typing import Any

from platform_app.cli.commands.doctor.deployment import Deployment
from platform_app.cli.commands.doctor.standing import by_name

CLUSTER = ("eks", "AWS::EKS::Cluster")
CONTIV_NODES = ("contiv", "AWS::EKS::Nodegroup")
ETCD_SERVICE = ("etcd", "AWS::ECS::Service")
LOAD_BALANCER = ("etcd", "AWS::ElasticLoadBalancingV2::LoadBalancer")
NAMESPACE = ("etcd", "AWS::ServiceDiscovery::PrivateDnsNamespace")


def in_place(deployment: Deployment, part: str, kind: str) -> dict[str, dict[str, Any]]:
    """The properties of each resource of one type that the stack `<name>-<part>` has, by physical id."""
    deployed = deployment.deployed(by_name(deployment, part))
    if not deployed:
        return {}
    return {
        deployed.physical_ids[logical_id]: properties
        for logical_id, properties in deployed.template.resources(kind).items()
        if logical_id in deployed.physical_ids
    }
