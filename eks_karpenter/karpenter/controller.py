"""Karpenter's controller on Fargate, and the IAM role of the nodes that it launches."""

from typing import Any, cast

from aws_cdk import RemovalPolicy, Stack
from aws_cdk import aws_eks_v2 as eks
from aws_cdk import aws_iam as iam
from constructs import Construct, IDependable

from eks_karpenter.cluster.helm import install
from eks_karpenter.karpenter import controller_policy
from eks_karpenter.karpenter.interruptions import Interruptions
from eks_karpenter.settings import EksSettings, NodePool
from eks_karpenter.settings.charts import KARPENTER, KARPENTER_CRDS, merge, resources
from eks_karpenter.settings.karpenter_values import uses_zonal_shift
from eks_karpenter.settings.nested import at
from etcd_agent.common.eks_roles import irsa_trust_policy, node_role
from etcd_agent.nag import acknowledge, wildcard

SERVICE_ACCOUNT = "karpenter"


class Karpenter(Construct):
    """Deploys Karpenter's charts, its interruption queue, and the IAM roles of the controller and nodes.

    `chart` depends on everything that the controller needs to terminate a node, so CloudFormation deletes
    none of those resources while the controller still runs.
    """

    def __init__(
        self,
        scope: Construct,
        id: str,
        *,
        cluster: eks.ICluster,
        cluster_name: str,
        settings: EksSettings,
        dns: IDependable,
        facts: dict[str, str],
    ) -> None:
        super().__init__(scope, id)
        self.node_role = node_role(self, "NodeRole")
        self.instance_profile = iam.CfnInstanceProfile(
            self, "InstanceProfile", roles=[self.node_role.role_name]
        )
        node_access = eks.CfnAccessEntry(
            self,
            "NodeAccess",
            cluster_name=cluster.cluster_name,
            principal_arn=self.node_role.role_arn,
            type="EC2_LINUX",
        )
        interruptions = Interruptions(self, "Interruptions")
        pools = list(settings.node_pools.values())
        role = self._controller_role(cluster, cluster_name, interruptions.queue.queue_arn, pools)

        queue = interruptions.queue.queue_name
        facts = facts | {"endpoint": cluster.cluster_endpoint, "queue": queue, "role_arn": role.attr_arn}
        size = {"cpu": "1", "memory": "1536Mi"}
        values = {
            "settings": {
                "clusterName": cluster_name,
                "clusterEndpoint": "${platform.endpoint}",
                "interruptionQueue": "${platform.queue}",
            },
            "serviceAccount": {
                "name": SERVICE_ACCOUNT,
                "annotations": {"eks.amazonaws.com/role-arn": "${platform.role_arn}"},
            },
            # Bypass CoreDNS, because Karpenter must be able to launch nodes while cluster DNS is down.
            "dnsPolicy": "Default",
            "controller": {
                "resources": resources(size, at(settings.karpenter_values, "controller", "resources")),
                # Fargate has no instance metadata service from which the controller could read the region.
                "env": [{"name": "AWS_REGION", "value": "${platform.region}"}],
            },
        }
        if any(pool.is_static for pool in pools):
            values = merge(values, {"settings": {"featureGates": {"staticCapacity": True}}})
        if uses_zonal_shift(settings.karpenter_values):
            # The controller does not start unless the cluster is registered for zonal shift.
            resource = cast(eks.CfnCluster, cluster.node.default_child)
            resource.zonal_shift_config = eks.CfnCluster.ZonalShiftConfigProperty(enabled=True)
        flow_schemas = eks.KubernetesManifest(
            self, "FlowSchemas", cluster=cluster, manifest=_flow_schemas(), overwrite=True
        )
        # Install the separate CRD chart first. Helm never upgrades the CRDs that the main chart brings, and
        # the CRD chart cannot adopt CRDs that the main chart has already created.
        crds = install(self, cluster, KARPENTER_CRDS, {}, facts)
        self.chart = install(self, cluster, KARPENTER, merge(values, settings.karpenter_values), facts)
        # The chart waits for `dns` because the controller reads the address of the `kube-dns` Service only
        # once, at startup.
        self.chart.node.add_dependency(
            dns, crds, flow_schemas, interruptions.delivery, node_access, self.instance_profile
        )

        if settings.create_spot_role:
            spot_role = iam.CfnServiceLinkedRole(self, "SpotRole", aws_service_name="spot.amazonaws.com")
            # An account has only one Spot service-linked role, and anything else that launches Spot instances
            # there comes to rely on it.
            spot_role.apply_removal_policy(RemovalPolicy.RETAIN)
            self.chart.node.add_dependency(spot_role)

    def _controller_role(
        self, cluster: eks.ICluster, cluster_name: str, queue_arn: str, pools: list[NodePool]
    ) -> iam.CfnRole:
        lifecycle = self._policy(
            "NodeLifecycle",
            controller_policy.node_lifecycle(cluster_name),
            why_wildcards="EC2 chooses the ids. It can create, tag or delete only with this cluster's tags.",
        )
        integrations = self._policy(
            "Integrations",
            controller_policy.integrations(
                cluster_arn=cluster.cluster_arn, node_role_arn=self.node_role.role_arn, queue_arn=queue_arn
            ),
            why_wildcards="Read-only calls that take no resource, read AWS's AMI parameters, or look for "
            "instance profiles to clean up.",
        )
        policies = [lifecycle, integrations]
        if statements := controller_policy.node_classes(pools):
            policies.append(iam.CfnManagedPolicy(self, "NodeClasses", policy_document=_document(statements)))
        trust = irsa_trust_policy(cluster, namespace=KARPENTER.namespace, name=SERVICE_ACCOUNT)
        return iam.CfnRole(
            self,
            "ControllerRole",
            assume_role_policy_document=Stack.of(self).to_json_string(trust),
            managed_policy_arns=[policy.ref for policy in policies],
        )

    def _policy(
        self, id: str, statements: list[controller_policy.Statement], *, why_wildcards: str
    ) -> iam.CfnManagedPolicy:
        policy = iam.CfnManagedPolicy(self, id, policy_document=_document(statements))
        arns = {arn for statement in statements for arn in statement["Resource"] if "*" in arn}
        acknowledge(policy, *(wildcard(self, arn) for arn in sorted(arns)), reason=why_wildcards)
        return policy


def _document(statements: list[controller_policy.Statement]) -> dict[str, Any]:
    return {"Version": "2012-10-17", "Statement": statements}


def _flow_schemas() -> list[dict[str, Any]]:
    """Returns FlowSchemas that give Karpenter the API server priority of controllers in kube-system."""
    account = {"name": SERVICE_ACCOUNT, "namespace": KARPENTER.namespace}
    anything = {"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"], "namespaces": ["*"]}
    leases = {
        "apiGroups": ["coordination.k8s.io"],
        "resources": ["leases"],
        "verbs": ["get", "create", "update"],
    }
    # Each priority level maps to its FlowSchema's matching precedence and to the requests that it covers.
    levels: dict[str, tuple[int, dict[str, Any]]] = {
        "leader-election": (200, {"resourceRules": [anything | leases]}),
        "workload-high": (
            1000,
            {
                "resourceRules": [{**anything, "clusterScope": True}],
                "nonResourceRules": [{"nonResourceURLs": ["*"], "verbs": ["*"]}],
            },
        ),
    }
    return [
        {
            "apiVersion": "flowcontrol.apiserver.k8s.io/v1",
            "kind": "FlowSchema",
            "metadata": {"name": f"karpenter-{level}"},
            "spec": {
                "priorityLevelConfiguration": {"name": level},
                "matchingPrecedence": precedence,
                "distinguisherMethod": {"type": "ByUser"},
                "rules": [{"subjects": [{"kind": "ServiceAccount", "serviceAccount": account}], **requests}],
            },
        }
        for level, (precedence, requests) in levels.items()
    ]
