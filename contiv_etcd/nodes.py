"""The nodes that the members run on."""

from typing import cast

from aws_cdk import aws_ec2 as ec2
from aws_cdk import aws_eks_v2 as eks
from aws_cdk.aws_eks import CfnNodegroup
from constructs import Construct

from contiv_etcd.names import MEMBER, MEMBERS, Names
from contiv_etcd.settings import ContivSettings
from etcd_agent.common.eks_roles import node_role


class MemberNodes(Construct):
    """Deploys a managed node group of three tainted nodes for the members, spread over the VPC's zones.

    EKS gives the nodes the cluster's security group and an access entry. The nodes' IAM role has no access to
    the backups or the keys.
    """

    def __init__(
        self,
        scope: Construct,
        id: str,
        *,
        cluster: eks.ICluster,
        vpc: ec2.IVpc,
        settings: ContivSettings,
        kubernetes_version: str | None,
    ) -> None:
        super().__init__(scope, id)
        role = node_role(self, "Role")
        template = ec2.LaunchTemplate(
            self,
            "LaunchTemplate",
            # The instance type is set in the launch template, where a change causes a rolling update.
            # Changing it on the node group would replace all nodes at once.
            instance_type=ec2.InstanceType(settings.instance_type),
            user_data=ec2.UserData.custom(user_data(settings)),
            require_imdsv2=True,
            http_put_response_hop_limit=1,
            block_devices=[
                ec2.BlockDevice(
                    device_name="/dev/xvda",
                    volume=ec2.BlockDeviceVolume.ebs(
                        settings.disk_gib, encrypted=True, volume_type=ec2.EbsDeviceVolumeType.GP3
                    ),
                )
            ],
        )
        _tag(template, settings.node_tags)
        label = Names(settings.kubernetes_name).members
        subnets = vpc.select_subnets(subnet_type=ec2.SubnetType.PRIVATE_WITH_EGRESS, one_per_az=True)
        # Use CfnNodegroup because CDK's Nodegroup construct cannot set the Kubernetes version. Without a
        # version, the nodes are not upgraded with the cluster.
        group = CfnNodegroup(
            self,
            "Group",
            cluster_name=cluster.cluster_name,
            version=kubernetes_version,
            node_role=role.role_arn,
            subnets=subnets.subnet_ids[:MEMBERS],
            ami_type="AL2023_x86_64_STANDARD",
            capacity_type="ON_DEMAND",
            launch_template=CfnNodegroup.LaunchTemplateSpecificationProperty(
                id=template.launch_template_id, version=template.latest_version_number
            ),
            scaling_config=CfnNodegroup.ScalingConfigProperty(
                min_size=MEMBERS, desired_size=MEMBERS, max_size=MEMBERS
            ),
            update_config=CfnNodegroup.UpdateConfigProperty(max_unavailable=1),
            # Let EKS replace a failed node, because the agents keep a NotReady node's member in etcd until
            # the node is deleted.
            node_repair_config=CfnNodegroup.NodeRepairConfigProperty(
                enabled=True, max_parallel_nodes_repaired_count=1
            ),
            labels={label: MEMBER},
            taints=[CfnNodegroup.TaintProperty(key=label, value=MEMBER, effect="NO_SCHEDULE")],
        )
        group.node.add_dependency(subnets.internet_connectivity_established)


def _tag(template: ec2.LaunchTemplate, tags: dict[str, str]) -> None:
    """Tags the launch template, its instances and its volumes with `tags` instead of the stack's tags.

    A change to the stack's tags would otherwise change both the node group's tags and its launch template,
    and EKS refuses to update the two at once.
    """
    tags = {"Name": template.node.path} | tags
    # Sort the tags, because a change of order would create a new template version and replace the nodes.
    listed = [{"Key": key, "Value": tags[key]} for key in sorted(tags, key=str.casefold)]
    resource = cast(ec2.CfnLaunchTemplate, template.node.default_child)
    for path, kinds in {
        "LaunchTemplateData.TagSpecifications": ("instance", "volume"),
        "TagSpecifications": ("launch-template",),
    }.items():
        resource.add_property_override(path, [{"ResourceType": kind, "Tags": listed} for kind in kinds])


def user_data(settings: ContivSettings) -> str:
    """Returns the user data that creates etcd's user, group and folders on a member node.

    It is a MIME multipart document because EKS adds its own part. The values need no shell quoting, because
    the settings' types allow no character that a shell would interpret.
    """
    folders = f"{settings.data_dir} {settings.conf_dir}"
    return f"""\
MIME-Version: 1.0
Content-Type: multipart/mixed; boundary="//"

--//
Content-Type: text/x-shellscript; charset="us-ascii"

#!/bin/bash
set -euo pipefail
groupadd --system --non-unique --gid {settings.gid} {settings.group}
useradd --system --non-unique --uid {settings.uid} --gid {settings.group} \\
  --no-create-home --home-dir {settings.data_dir} --shell /bin/false {settings.user}
install --directory --owner {settings.uid} --group {settings.gid} --mode 0700 {folders}
chcon --recursive system_u:object_r:svirt_sandbox_file_t:s0 {folders}

--//--
"""
