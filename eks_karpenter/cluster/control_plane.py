"""The EKS control plane, who may reach it, and the handler that applies manifests to it."""

from typing import cast

from aws_cdk import Annotations, RemovalPolicy
from aws_cdk import aws_ec2 as ec2
from aws_cdk import aws_eks_v2 as eks
from aws_cdk import aws_logs as logs
from constructs import Construct

from eks_karpenter.cluster.access import grant_roles
from eks_karpenter.cluster.kubectl import finish_provider, kubectl_layer, wrap_handler
from eks_karpenter.settings import EksSettings
from eks_karpenter.settings.addons import BUILT_IN_ADDONS
from etcd_agent.common.encryption import EncryptionKey
from etcd_agent.common.ranges import allow_ranges
from etcd_agent.common.subnets import selected_subnets
from etcd_agent.nag import acknowledge, aws_policies

HTTPS_PORT = 443
WORKLOAD_SUBNETS = ec2.SubnetSelection(subnet_type=ec2.SubnetType.PRIVATE_WITH_EGRESS)
"""The subnets of nodes, Fargate pods and the kubectl handler, which all download from the internet."""


class Cluster(eks.Cluster):
    """A cluster that reuses the Pod Identity agent from the settings.

    CDK would otherwise add its own agent for a ServiceAccount that needs one, and EKS refuses a second agent.
    """

    listed_pod_identity_agent: eks.IAddon | None = None
    """The Pod Identity agent's add-on, if `eks.addons` lists it."""

    @property
    def eks_pod_identity_agent(self) -> eks.IAddon | None:
        return self.listed_pod_identity_agent or super().eks_pod_identity_agent


class ControlPlane(Construct):
    """Deploys a cluster without nodes or DNS, and a KMS key that encrypts its Secrets and logs."""

    def __init__(
        self,
        scope: Construct,
        id: str,
        *,
        name: str,
        vpc: ec2.IVpc,
        settings: EksSettings,
        subnets: ec2.SubnetSelection | None,
        deletion_protection: bool,
    ) -> None:
        super().__init__(scope, id)
        # Pin these feature flags, so that the template does not depend on the flags of the enclosing app.
        self.node.set_context("@aws-cdk/aws-eks:useNativeOidcProvider", True)
        self.node.set_context("@aws-cdk/aws-lambda:useCdkManagedLogGroup", False)

        key = EncryptionKey(
            self,
            "Key",
            description=f"Secrets and logs of the EKS cluster {name}",
            # Everything that the key encrypts is deleted with the cluster.
            removal_policy=RemovalPolicy.DESTROY,
        )

        def log_group(id: str, group_name: str | None) -> logs.CfnLogGroup:
            days = settings.log_retention_days
            return logs.CfnLogGroup(
                self, id, log_group_name=group_name, kms_key_id=key.key_arn, retention_in_days=days
            )

        self.fargate_logs = log_group("FargateLogs", f"/aws/eks/{name}/fargate")

        endpoint = ec2.SecurityGroup(
            self, "Endpoint", vpc=vpc, description="Private Kubernetes API endpoint", allow_all_outbound=False
        )
        allow_ranges(endpoint, settings.private_cidrs, HTTPS_PORT, "Kubernetes API")

        self.cluster = Cluster(
            self,
            "Cluster",
            cluster_name=name,
            version=eks.KubernetesVersion.of(settings.version),
            vpc=vpc,
            vpc_subnets=[WORKLOAD_SUBNETS],
            security_group=endpoint,
            endpoint_access=(
                eks.EndpointAccess.PUBLIC_AND_PRIVATE.only_from(*map(str, settings.public_cidrs))
                if settings.public_cidrs
                else eks.EndpointAccess.PRIVATE
            ),
            service_ipv4_cidr=str(settings.service_cidr),
            secrets_encryption_key=key,
            cluster_logging=list(eks.ClusterLoggingTypes),
            # NODEGROUP with a capacity of 0 turns off EKS Auto Mode, CDK's default, and adds no nodes.
            default_capacity_type=eks.DefaultCapacityType.NODEGROUP,
            default_capacity=0,
            # EKS's default add-ons include a `kube-dns` Service, which the CoreDNS chart could not adopt.
            bootstrap_self_managed_addons=False,
            bootstrap_cluster_creator_admin_permissions=False,
            kubectl_provider_options=eks.KubectlProviderOptions(
                kubectl_layer=kubectl_layer(self, settings.version)
            ),
        )
        acknowledge(
            self.cluster.node.find_child("Role"),
            *aws_policies("AmazonEKSClusterPolicy"),
            reason="AWS keeps this policy in step with what the EKS control plane needs.",
        )
        finish_provider(self.cluster, log_group_name=log_group("KubectlLogs", None).ref)
        wrap_handler(self.cluster)
        resource = cast(eks.CfnCluster, self.cluster.node.default_child)
        # Write DeletionProtection even when it is false. The property has no default, so removing it from the
        # template might leave the protection on.
        resource.deletion_protection = deletion_protection
        # Create the control plane's log group before the cluster. Otherwise EKS creates the group itself,
        # with unlimited retention and without the KMS key.
        resource.node.add_dependency(log_group("Logs", f"/aws/eks/{name}/cluster"))
        if subnets:
            # Override the subnets here instead of passing `vpc_subnets`. CDK would put the kubectl handler in
            # those subnets too, and they may have no route to the internet.
            resource.add_property_override(
                "ResourcesVpcConfig.SubnetIds",
                [subnet.subnet_id for subnet in selected_subnets(vpc, subnets)],
            )

        self.addons = {
            addon: eks.Addon(self, addon, cluster=cast(eks.ICluster, self.cluster), addon_name=addon)
            for addon in BUILT_IN_ADDONS
        }
        grant_roles(self.cluster, settings)
        self._warn_if_locked_out(settings)

    def _warn_if_locked_out(self, settings: EksSettings) -> None:
        if not settings.admin_role_arns:
            Annotations.of(self).add_warning_v2(
                "eks-karpenter:noAdministrator",
                "Nobody can administer this cluster: add your role to eks.admin_role_arns.",
            )
        if not settings.public_cidrs and not settings.private_cidrs:
            Annotations.of(self).add_warning_v2(
                "eks-karpenter:unreachable",
                "Nobody can reach this cluster's API from outside the cluster: add your address to "
                "eks.public_cidrs, or your VPN's range to eks.private_cidrs.",
            )
