"""Karpenter's NodePools, each with an EC2NodeClass of its own."""

from typing import Any, cast

from aws_cdk import Annotations, CfnResource, Stack
from aws_cdk import aws_eks_v2 as eks
from constructs import Construct

from eks_karpenter.cluster.control_plane import WORKLOAD_SUBNETS
from eks_karpenter.karpenter.controller import Karpenter
from eks_karpenter.karpenter.device_plugin import device_plugin
from eks_karpenter.settings import NodePool
from eks_karpenter.settings.literal import literal_json
from eks_karpenter.settings.pools import specs

MAX_LABEL_LENGTH = 63


class NodePools(Construct):
    """Deploys a NodePool and an EC2NodeClass for each pool, and NVIDIA's device plugin where needed.

    Nodes have encrypted disks and require IMDSv2. The default hop limit keeps pods that are not on the host
    network from reaching the metadata service.
    """

    def __init__(
        self,
        scope: Construct,
        id: str,
        *,
        cluster: eks.ICluster,
        cluster_name: str,
        karpenter: Karpenter,
        pools: dict[str, NodePool],
    ) -> None:
        super().__init__(scope, id)
        subnet_ids = cluster.vpc.select_subnets(subnet_type=WORKLOAD_SUBNETS.subnet_type).subnet_ids
        profile = karpenter.instance_profile.ref
        security_group = cluster.cluster_security_group_id
        stack_tags = Stack.of(self).tags.tag_values()
        placement = {
            "instanceProfile": profile,
            # Select subnets and the security group by id instead of by tag. An existing VPC has no discovery
            # tags, and the template cannot tag the security group that EKS creates.
            "subnetSelectorTerms": [{"id": subnet_id} for subnet_id in subnet_ids],
            "securityGroupSelectorTerms": [{"id": security_group}],
            # CloudFormation does not launch the nodes, so it cannot pass them the stack's tags.
            "tags": {**stack_tags, "karpenter.sh/discovery": cluster_name},
        }
        references = [*subnet_ids, security_group, profile, *stack_tags.values()]

        # Each object gets its own construct, so that CloudFormation deletes the object when its pool is
        # removed. The pruning in CDK's kubectl handler would skip Kubernetes custom resources.
        def apply(id: str, manifest: dict[str, Any]) -> eks.KubernetesManifest:
            applied = eks.KubernetesManifest(
                self, id, cluster=cluster, manifest=[], overwrite=True, prune=False
            )
            resource = cast(CfnResource, applied.node.default_child)
            resource.add_property_override("Manifest", literal_json([manifest], references))
            return applied

        self.node.add_dependency(karpenter.chart)
        gpu_pools = []
        for name, pool in pools.items():
            # Karpenter's CRD forbids adding `replicas` to an existing NodePool or removing it. A static pool
            # therefore has a different name and id, so that switching replaces the NodePool.
            id = f"StaticPool-{name}" if pool.is_static else f"Pool-{name}"
            pool_name = f"{name}.static" if pool.is_static else name
            if len(pool_name) > MAX_LABEL_LENGTH:
                Annotations.of(self).add_error(
                    f"eks.node_pools.{name}: shorten the name: {pool_name} must fit a label's "
                    f"{MAX_LABEL_LENGTH} characters"
                )
            node_class = _object(
                "karpenter.k8s.aws/v1", "EC2NodeClass", name, specs.node_class(pool, placement)
            )
            node_pool = _object("karpenter.sh/v1", "NodePool", pool_name, specs.node_pool(pool, name))
            applied_class = apply(f"Class-{name}", node_class)
            apply(id, node_pool).node.add_dependency(applied_class)
            if pool.needs_device_plugin:
                gpu_pools.append(pool_name)
        if gpu_pools:
            apply("DevicePlugin", device_plugin(gpu_pools))


def _object(api_version: str, kind: str, name: str, spec: specs.Spec) -> dict[str, Any]:
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec}
