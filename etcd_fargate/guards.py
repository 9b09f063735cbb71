"""Guards that make CloudFormation refuse a harmful change to a cluster until the user confirms it."""

from collections.abc import Sequence

from aws_cdk import aws_ec2 as ec2

from etcd_agent.common.guards import Guard, fixed, network_guards, only_growing
from etcd_fargate.settings import EtcdSettings


def etcd_guards(settings: EtcdSettings, vpc: ec2.IVpc, subnets: Sequence[ec2.ISubnet]) -> list[Guard]:
    return [
        *network_guards(vpc, subnets),
        *fixed("etcd.namespace", settings.namespace, harm="The endpoint of every client would stop working."),
        *only_growing(
            "etcd.clients", settings.clients, harm="A client that is removed is shut out for good."
        ),
        *lock_guards(settings),
    ]


def lock_guards(settings: EtcdSettings) -> list[Guard]:
    return fixed(
        "etcd.lock_backups",
        f"{settings.lock_days}-days" if settings.lock_days else "off",
        harm="Nobody can delete a locked backup before its time, and S3 cannot turn Object Lock off again.",
    )
