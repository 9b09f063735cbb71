"""Synth warnings about settings that can be deployed but are risky."""

from collections.abc import Sequence

from aws_cdk import Annotations
from aws_cdk import aws_ec2 as ec2
from constructs import Construct

from etcd_agent.runtime.etcd.versions import parse
from etcd_fargate.settings import EtcdSettings
from etcd_fargate.zones import one_per_zone

# With fewer zones than this, one zone always holds a majority of the voters, and its failure loses quorum.
ZONES = 3


def warn_of_version(scope: Construct, settings: EtcdSettings) -> None:
    if "version" not in settings.model_fields_set:
        Annotations.of(scope).add_warning_v2(
            "etcd-fargate:versionNotSet",
            f"etcd.version is not set, so it is {settings.version}. Set it to {settings.version} to keep "
            "that version, or to 3.7.2 for a new cluster. A running cluster upgrades one minor version at a "
            "time.",
        )
    elif parse(settings.version) < (3, 5, 18):
        Annotations.of(scope).add_warning_v2(
            "etcd-fargate:oldVersion",
            f"In etcd {settings.version} a watch can miss a deletion after a compaction, and backups rely "
            "on a watch. Set etcd.version to 3.5.36.",
        )


def warn_of_few_zones(scope: Construct, settings: EtcdSettings, subnets: Sequence[ec2.ISubnet]) -> None:
    zones = len(one_per_zone(subnets))
    if settings.members > 1 and zones < ZONES:
        Annotations.of(scope).add_warning_v2(
            "etcd-fargate:fewZones",
            f"The members' subnets span {zones} of the {ZONES} zones that they need to keep quorum when one "
            "fails. Choose more with vpc_subnets. A new ec2.Vpc has only two unless its stack has an env.",
        )


def warn_of_open_access(scope: Construct, settings: EtcdSettings) -> None:
    if settings.access and not settings.enforce_access:
        Annotations.of(scope).add_warning_v2(
            "etcd-fargate:sharedWithoutAccess",
            "etcd.access is not enforced, so each client can read and change every key and member. "
            "Remove etcd.enforce_access once the clients have their new secrets.",
        )
