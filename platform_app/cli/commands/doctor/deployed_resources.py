"""Looks up the resources that the platform's stacks have already deployed, even if the synth failed."""

from typing import Any

from platform_app.cli.commands.doctor.deployment import Deployment
from platform_app.cli.commands.doctor.stack_lookup import stack_named

# Each pair is the `part` and the `kind` to pass to `deployed_resources`.
CLUSTER = ("eks", "AWS::EKS::Cluster")
CONTIV_NODES = ("contiv", "AWS::EKS::Nodegroup")
ETCD_SERVICE = ("etcd", "AWS::ECS::Service")
LOAD_BALANCER = ("etcd", "AWS::ElasticLoadBalancingV2::LoadBalancer")
NAMESPACE = ("etcd", "AWS::ServiceDiscovery::PrivateDnsNamespace")


def deployed_resources(deployment: Deployment, part: str, kind: str) -> dict[str, dict[str, Any]]:
    """Maps physical id to properties for each `kind` resource in the deployed stack `<name>-<part>`."""
    deployed = deployment.deployed(stack_named(deployment, part))
    if not deployed:
        return {}
    return {
        deployed.physical_ids[logical_id]: properties
        for logical_id, properties in deployed.template.resources(kind).items()
        if logical_id in deployed.physical_ids
    }
