"""The Kubernetes objects in the files that the settings list."""

from collections.abc import Mapping
from typing import cast

from aws_cdk import CustomResource
from aws_cdk import aws_eks_v2 as eks
from constructs import Construct

from eks_karpenter.settings import placeholders
from eks_karpenter.settings.manifests import RESOURCE_TYPE, read_manifests


class Manifests(Construct):
    """One resource holds every object, so renaming a file or moving an object to another deletes nothing."""

    def __init__(
        self, scope: Construct, id: str, *, cluster: eks.ICluster, files: list[str], facts: Mapping[str, str]
    ) -> None:
        super().__init__(scope, id)
        if not files:
            return
        CustomResource(
            self,
            "Resource",
            # Only our handler layer knows this type. With CDK's own type, a rollback to a function without
            # that code would delete every object, namespaces included.
            resource_type=RESOURCE_TYPE,
            service_token=cast(eks.IKubectlProvider, cluster.kubectl_provider).service_token,
            properties={
                "ClusterName": cluster.cluster_name,
                "Manifest": placeholders.to_json(read_manifests(files), facts),
            },
        )
