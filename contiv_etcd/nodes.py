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
    """A managed node group of three tainted nodes over the VPC's zones, prepared for the members.

    EKS gives the nodes the cluster's security group and an access entry. Their role reaches no backup or key.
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
            # Here, a new type is a rolling update. On the node group, it would replace all nodes at once.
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
        # The L2 has no Kubernetes version, without which the nodes stay behind when the cluster is upgraded.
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
            # The agents keep a NotReady node's member in etcd until the node is deleted.
            node_repair_config=CfnNodegroup.NodeRepairConfigProperty(
                enabled=True, max_parallel_nodes_repaired_count=1
            ),
            labels={label: MEMBER},
            taints=[CfnNodegroup.TaintProperty(key=label, value=MEMBER, effect="NO_SCHEDULE")],
        )
        group.node.add_dependency(subnets.internet_connectivity_established)


def _tag(template: ec2.LaunchTemplate, tags: dict[str, str]) -> None:
    """Keeps the stack's tags off it: EKS refuses to update a node group's tags and its template at once."""
    tags = {"Name": template.node.path} | tags
    # Sorted, because another order would be a new version of the template, and replace the nodes.
    listed = [{"Key": key, "Value": tags[key]} for key in sorted(tags, key=str.casefold)]
    resource = cast(ec2.CfnLaunchTemplate, template.node.default_child)
    for path, kinds in {
        "LaunchTemplateData.TagSpecifications": ("instance", "volume"),
        "TagSpecifications": ("launch-template",),
    }.items():
        resource.add_property_override(path, [{"ResourceType": kind, "Tags": listed} for kind in kinds])


def user_data(settings: ContivSettings) -> str:
    """MIME, because EKS adds its own part. The settings' types admit nothing that a shell would interpret."""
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
