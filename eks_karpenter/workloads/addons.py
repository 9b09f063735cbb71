"""EKS add-ons."""

from collections.abc import Mapping
from typing import cast

from aws_cdk import aws_eks_v2 as eks
from constructs import Construct

from eks_karpenter.settings import placeholders
from eks_karpenter.settings.addons import EBS_DRIVER, KNOWN_ROLES, Addon, AddonRole
from eks_karpenter.workloads.service_role import ServiceRole

# The default StorageClass, which is applied with the EBS driver. EKS marks no class as the default, and the
# class that the driver can create does not encrypt its volumes.
STORAGE_CLASS = {
    "apiVersion": "storage.k8s.io/v1",
    "kind": "StorageClass",
    "metadata": {"name": "ebs-gp3", "annotations": {"storageclass.kubernetes.io/is-default-class": "true"}},
    "provisioner": "ebs.csi.aws.com",
    "parameters": {"type": "gp3", "encrypted": "true"},
    # Create a volume only once its pod has a node, so that Karpenter is free to choose the zone.
    "volumeBindingMode": "WaitForFirstConsumer",
    "allowVolumeExpansion": True,
}


class Addons(Construct):
    """Deploys the EKS add-ons in `addons`, with their IAM roles.

    The add-ons in `built_in` exist in every cluster, so this construct only configures them. A built-in
    add-on that is removed from the settings keeps its version and configuration. `added` holds the other
    add-ons, by name.
    """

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
                # Delete the add-on's pods with the add-on. Preserved pods would run without their IAM role,
                # and could block a node's drain.
                addon = eks.Addon(self, name, cluster=cluster, addon_name=name, preserve_on_delete=False)
                self.added[name] = addon
            resource = cast(eks.CfnAddon, addon.node.default_child)
            resource.addon_version = settings.version
            # Write the configuration even when it is empty, because CloudFormation keeps the old values if
            # the property is removed.
            resource.configuration_values = placeholders.to_json(settings.configuration, facts)
            # Without OVERWRITE, an update fails if anyone has edited the add-on with kubectl.
            resource.resolve_conflicts = "OVERWRITE"
            if role := _role(name, settings):
                resource.service_account_role_arn = ServiceRole(
                    addon, "Role", cluster=cluster, namespace=role.namespace, settings=role, facts=facts
                ).arn
        if EBS_DRIVER in addons:
            eks.KubernetesManifest(
                self, "StorageClass", cluster=cluster, manifest=[STORAGE_CLASS], overwrite=True, prune=False
            )


def _role(name: str, settings: Addon) -> AddonRole | None:
    """Returns the add-on's role from the settings, merged with the role that it is known to need."""
    if name not in KNOWN_ROLES:
        return settings.role
    known = KNOWN_ROLES[name]
    configured = settings.role or AddonRole()
    return configured.model_copy(
        update={
            "service_account": configured.service_account or known.service_account,
            "aws_policies": known.aws_policies | configured.aws_policies,
        }
    )
