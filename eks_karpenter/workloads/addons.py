"""EKS add-ons."""

from collections.abc import Mapping
from typing import cast

from aws_cdk import aws_eks_v2 as eks
from constructs import Construct

from eks_karpenter.settings import placeholders
from eks_karpenter.settings.addons import EBS_DRIVER, KNOWN_ROLES, Addon, AddonRole
from eks_karpenter.workloads.service_role import ServiceRole

# EKS marks no class as the default, and the driver's own does not encrypt.
STORAGE_CLASS = {
    "apiVersion": "storage.k8s.io/v1",
    "kind": "StorageClass",
    "metadata": {"name": "ebs-gp3", "annotations": {"storageclass.kubernetes.io/is-default-class": "true"}},
    "provisioner": "ebs.csi.aws.com",
    "parameters": {"type": "gp3", "encrypted": "true"},
    "volumeBindingMode": "WaitForFirstConsumer",  # So that Karpenter chooses the zone.
    "allowVolumeExpansion": True,
}


class Addons(Construct):
    """The add-ons in `addons`. The cluster has those in `built_in` in any case: they are only configured."""

    def __init__(
        self,
        scope: Construct,
        id: str,
        *,
        cluster: eks.ICluster,
        addons: Mapping[str, Addon],
        built_in: Mapping[str, eks.Addon],
        facts: Mapping[str, str],
    ) -> None:
        super().__init__(scope, id)
        self.added: dict[str, eks.Addon] = {}
        for name, settings in addons.items():
            if name in built_in:
                addon = built_in[name]
            else:
                # Left behind, its pods would run without their role, and could hold up a node's drain.
                addon = eks.Addon(self, name, cluster=cluster, addon_name=name, preserve_on_delete=False)
                self.added[name] = addon
            resource = cast(eks.CfnAddon, addon.node.default_child)
            resource.addon_version = settings.version
            # Written even when empty: CloudFormation keeps the old values if the property is removed.
            resource.configuration_values = placeholders.to_json(settings.configuration, facts)
            resource.resolve_conflicts = "OVERWRITE"  # Otherwise any edit with kubectl fails the update.
            if role := _role(name, settings):
                resource.service_account_role_arn = ServiceRole(
                    addon, "Role", cluster=cluster, namespace=role.namespace, settings=role, facts=facts
                ).arn
        if EBS_DRIVER in addons:
            eks.KubernetesManifest(
                self, "StorageClass", cluster=cluster, manifest=[STORAGE_CLASS], overwrite=True, prune=False
            )


def _role(name: str, settings: Addon) -> AddonRole | None:
    if name not in KNOWN_ROLES:
        return settings.role
    known, theirs = KNOWN_ROLES[name], settings.role or AddonRole()
    return theirs.model_copy(
        update={
            "service_account": theirs.service_account or known.service_account,
            "aws_policies": known.aws_policies | theirs.aws_policies,
        }
    )
