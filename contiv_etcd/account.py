"""A service account, with its rights in Kubernetes and its role in AWS."""

import json
from typing import cast

from aws_cdk import aws_eks_v2 as eks
from aws_cdk import aws_iam as iam
from constructs import Construct

from contiv_etcd.names import NAMESPACE
from etcd_agent.common.eks_roles import irsa_trust_policy

RBAC = "rbac.authorization.k8s.io"


class Account(Construct):
    """Deploys a service account whose only right in Kubernetes is to list and watch nodes.

    Its pods assume the IAM role `role` through IRSA. The role has no permissions until the caller grants
    some.
    """

    def __init__(self, scope: Construct, id: str, *, cluster: eks.ICluster, name: str) -> None:
        super().__init__(scope, id)
        principal = iam.WebIdentityPrincipal(cluster.open_id_connect_provider.open_id_connect_provider_arn)
        self.role = iam.Role(self, "Role", assumed_by=principal)
        cast(iam.CfnRole, self.role.node.default_child).add_property_override(
            "AssumeRolePolicyDocument", json.dumps(irsa_trust_policy(cluster, namespace=NAMESPACE, name=name))
        )
        annotations = {"eks.amazonaws.com/role-arn": self.role.role_arn}
        eks.KubernetesManifest(
            self,
            "Manifest",
            cluster=cluster,
            manifest=[
                {
                    "apiVersion": "v1",
                    "kind": "ServiceAccount",
                    "metadata": {"name": name, "namespace": NAMESPACE, "annotations": annotations},
                },
                {
                    "apiVersion": f"{RBAC}/v1",
                    "kind": "ClusterRole",
                    "metadata": {"name": name},
                    "rules": [{"apiGroups": [""], "resources": ["nodes"], "verbs": ["list", "watch"]}],
                },
                {
                    "apiVersion": f"{RBAC}/v1",
                    "kind": "ClusterRoleBinding",
                    "metadata": {"name": name},
                    "roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", "name": name},
                    "subjects": [{"kind": "ServiceAccount", "name": name, "namespace": NAMESPACE}],
                },
            ],
        )
