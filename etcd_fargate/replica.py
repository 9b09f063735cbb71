"""The stack that keeps a copy of the vault in `etcd.replica_region`."""

from aws_cdk import Environment, Stack, Stage, Token
from constructs import Construct

from etcd_agent.common.guards import Guards, fixed
from etcd_agent.resources.replica import VaultReplica
from etcd_fargate.guards import lock_guards
from etcd_fargate.settings import EtcdSettings, replica_conflict


def add_replica(scope: Construct, *, name: str, region: str, settings: EtcdSettings) -> VaultReplica:
    """Creates the replica in a new stack, `<name>-replica`, with the account and tags of `scope`'s stack."""
    source = Stack.of(scope)
    if Token.is_unresolved(source.region):
        raise ValueError(f"{scope.node.path}: replica_region needs a stack whose `env` names its region")
    if Token.is_unresolved(name):
        raise ValueError(f"{scope.node.path}: replica_region names a stack after `name`: give plain text")
    if conflict := replica_conflict(source.region, region):
        raise ValueError(f"{scope.node.path}: replica_region {conflict}")
    stack = Stack(
        Stage.of(scope),
        f"{name}-replica",
        env=Environment(account=source.account, region=region),
        description=f"A copy of the backups of {name} in {source.region}",
        tags=source.tags.tag_values(),
    )
    harm = "The replica's stack would get a new, empty bucket, and the commands would not find the old one."
    Guards(stack, [*fixed("region", source.region, harm=harm), *lock_guards(settings)])
    # The construct id includes the cluster's region, so a cluster that is redeployed in another region gets a
    # new replica bucket. Otherwise S3 would copy the new cluster's vault over what may be the only backups
    # left.
    return VaultReplica(
        stack,
        f"Of-{source.region}",
        cluster=name,
        retention_days=settings.backup_retention_days,
        lock_days=settings.lock_days,
    )
