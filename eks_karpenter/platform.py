"""The construct that assembles the EKS platform and orders the creation and deletion of its parts."""

import re
from typing import cast

from aws_cdk import Annotations, Stack
from aws_cdk import aws_ec2 as ec2
from aws_cdk import aws_eks_v2 as eks
from constructs import Construct

from eks_karpenter.cluster.access import attach_node_policies
from eks_karpenter.cluster.control_plane import WORKLOAD_SUBNETS, ControlPlane
from eks_karpenter.cluster.coredns import autoscaler_profile, coredns_values
from eks_karpenter.cluster.fargate import Fargate
from eks_karpenter.cluster.helm import install
from eks_karpenter.karpenter.controller import Karpenter
from eks_karpenter.karpenter.inflate import INFLATE
from eks_karpenter.karpenter.node_pools import NodePools
from eks_karpenter.settings.addons import POD_IDENTITY_AGENT
from eks_karpenter.settings.capacity import without_nodes
from eks_karpenter.settings.charts import COREDNS
from eks_karpenter.settings.model import MAX_NAME_LENGTH, EksSettings
from eks_karpenter.workloads.addon_order import order_addons
from eks_karpenter.workloads.addons import Addons
from eks_karpenter.workloads.manifests import Manifests
from eks_karpenter.workloads.user_charts import UserCharts
from etcd_agent.common.guards import Guard, Guards, fixed, network_guards
from etcd_agent.common.settings import require_enabled
from etcd_agent.common.subnets import selected_subnets


class EksPlatform(Construct):
    """Deploys an EKS cluster called `name`, with CoreDNS and Karpenter on Fargate.

    The cluster has no EC2 nodes until a pod needs one. All pods and nodes run in the VPC's private subnets
    with egress, and share the cluster security group. The control plane's network interfaces use the same
    subnets, unless `control_plane_subnets` is given. With `deletion_protection`, EKS refuses to delete the
    cluster.

    Make a workload in the same stack depend on `node_pools`, so that the workload is deleted before its
    nodes. Make it depend on `addons`, `charts` or `manifests` if it needs what they install.
    """

    def __init__(
        self,
        scope: Construct,
        id: str,
        *,
        name: str,
        vpc: ec2.IVpc,
        settings: EksSettings | None = None,
        control_plane_subnets: ec2.SubnetSelection | None = None,
        deletion_protection: bool = False,
    ) -> None:
        super().__init__(scope, id)
        settings = settings or EksSettings()
        require_enabled(settings.enabled, self.node.path)
        # The name becomes part of IAM condition keys, so it must be plain text and not a CDK token.
        if len(name) > MAX_NAME_LENGTH or not re.fullmatch(r"[A-Za-z0-9][-\w]*", name, re.ASCII):
            raise ValueError(f"name: {name!r} is not up to {MAX_NAME_LENGTH} letters, digits, '-' and '_'")

        Guards(self, _guards(settings, vpc, control_plane_subnets))
        control_plane = ControlPlane(
            self,
            "ControlPlane",
            name=name,
            vpc=vpc,
            settings=settings,
            subnets=control_plane_subnets,
            deletion_protection=deletion_protection,
        )
        self.cluster = control_plane.cluster
        # The cast is for mypy: the Python stub of eks.Cluster lacks an optional member of ICluster.
        cluster = cast(eks.ICluster, self.cluster)
        fargate = Fargate(
            self,
            "Fargate",
            cluster=self.cluster,
            cluster_name=name,
            extra_profiles=autoscaler_profile(settings) | settings.fargate_profiles,
            log_group=control_plane.fargate_logs,
        )

        stack = Stack.of(self)
        # These values fill the `${platform.<key>}` placeholders in the settings.
        facts = {
            "cluster_name": name,
            "region": stack.region,
            "account": stack.account,
            "partition": stack.partition,
            "vpc_id": vpc.vpc_id,
        }
        dns = install(self, cluster, COREDNS, coredns_values(settings), facts)
        dns.node.add_dependency(fargate.logging, *control_plane.addons.values())
        self.karpenter = Karpenter(
            self, "Karpenter", cluster=cluster, cluster_name=name, settings=settings, dns=dns, facts=facts
        )
        attach_node_policies(self.karpenter.node_role, settings.node_policy_arns)
        self.node_pools = NodePools(
            self,
            "NodePools",
            cluster=cluster,
            cluster_name=name,
            karpenter=self.karpenter,
            pools=settings.deployed_pools,
        )

        inflate = eks.KubernetesManifest(self, "Inflate", cluster=cluster, manifest=[INFLATE], overwrite=True)
        inflate.node.add_dependency(self.node_pools)

        self.addons = Addons(
            self,
            "Addons",
            cluster=cluster,
            addons=settings.addons,
            built_in=control_plane.addons,
            facts=facts,
        )
        self.addons.node.add_dependency(self.karpenter.chart, self.node_pools)
        # Unless the settings list the Pod Identity agent, CDK adds its own when a ServiceAccount needs it.
        # EKS refuses a second agent, so `doctor` reports a switch between CDK's agent and a listed one.
        self.cluster.listed_pod_identity_agent = self.addons.added.get(POD_IDENTITY_AGENT)
        self.charts = UserCharts(self, "Charts", cluster=cluster, charts=settings.charts, facts=facts)
        self.charts.node.add_dependency(self.karpenter.chart, self.node_pools)
        order_addons(self.addons, self.charts, settings)
        self.manifests = Manifests(self, "Manifests", cluster=cluster, files=settings.manifests, facts=facts)
        self.manifests.node.add_dependency(self.karpenter.chart, self.node_pools, self.addons, self.charts)
        if stranded := list(without_nodes(settings)):
            Annotations.of(self).add_warning_v2(
                "eks-karpenter:noNodes",
                f"No node pool takes the pods of {', '.join(stranded)}: add a pool without taints to "
                "eks.node_pools, or give the pods tolerations for one that is there.",
            )


def _guards(settings: EksSettings, vpc: ec2.IVpc, control_plane: ec2.SubnetSelection | None) -> list[Guard]:
    """Returns the guards that refuse a change to the cluster's VPC, subnets or service range."""
    workloads = selected_subnets(vpc, WORKLOAD_SUBNETS)
    subnets = selected_subnets(vpc, control_plane) if control_plane else workloads
    return [
        *network_guards(vpc, workloads),
        *fixed(
            "network.control_plane_subnet_ids",
            *sorted(subnet.subnet_id for subnet in subnets),
            harm="EKS keeps a control plane in the zones that it was created in.",
        ),
        *fixed("eks.service_cidr", settings.service_cidr, harm="That needs a new, empty EKS cluster."),
    ]
