"""The Kubernetes objects in the files that the settings list."""

from collections.abc import Mapping
from typing import cast

from aws_cdk import CustomResource
from aws_cdk import aws_eks_v2 as eks
from constructs import Construct

from eks_karpenter.settings import placeholders
from eks_karpenter.settings.manifests import RESOURCE_TYPE, read_manifests


class Manifests(Construct):
    """Applies the objects in the files of `eks.manifests`.

    A single custom resource holds all the objects, so renaming a file, or moving an object to another file,
    deletes nothing.
    """

    def __init__(
        self, scope: Construct, id: str, *, cluster: eks.ICluster, files: list[str], facts: Mapping[str, str]
    ) -> None:
        super().__init__(scope, id)
        if not files:
            return
        CustomResource(
            self,
            "Resource",
            # Use a resource type that only the platform's handler layer accepts. A rollback can remove that
            # layer from the function. With CDK's own type, CDK's handler would then get the Delete request
            # and delete every object, including namespaces.
            resource_type=RESOURCE_TYPE,
            service_token=cast(eks.IKubectlProvider, cluster.kubectl_provider).service_token,
            properties={
                "ClusterName": cluster.cluster_name,
                "Manifest": placeholders.to_json(read_manifests(files), facts),
            },
        )
