"""The copy of a vault in another region."""

from aws_cdk import CfnOutput, Duration, Fn, RemovalPolicy, Stack
from aws_cdk import aws_iam as iam
from aws_cdk import aws_kms as kms
from aws_cdk import aws_s3 as s3
from constructs import Construct

from etcd_agent.common.grants import grant_bucket_key
from etcd_agent.nag import acknowledge
from etcd_agent.resources import outputs
from etcd_agent.resources.buckets import OLD_VERSION_DAYS, backup_bucket
from etcd_agent.runtime.names import NOTES, PRUNED_TAG

SNAPSHOTS = "snapshots/"
# The replica keeps backups this much longer than the retention period. A restore to the start of that period
# needs the last snapshot before it, and the change log since that snapshot.
MARGIN_DAYS = 2


class VaultReplica(Construct):
    """Deploys the replica's bucket, its key and its access log bucket. All three outlive the stack.

    Deletions in the vault are not replicated, so lifecycle rules prune the replica. A snapshot expires only
    if the agent has tagged it as pruned, so a stopped cluster keeps its last snapshots.

    Stacks in other regions can use `bucket_name`, `bucket_arn` and `key_arn`, and must be deployed after this
    stack.
    """

    def __init__(
        self, scope: Construct, id: str, *, cluster: str, retention_days: int, lock_days: int | None
    ) -> None:
        super().__init__(scope, id)
        self.key = kms.Key(
            self,
            "Key",
            description=f"Encrypts the replica of the backups of {cluster}",
            enable_key_rotation=True,
            removal_policy=RemovalPolicy.RETAIN_ON_UPDATE_OR_DELETE,
        )
        age = Duration.days(retention_days + MARGIN_DAYS)
        self.bucket = backup_bucket(
            self,
            key=self.key,
            lock_days=lock_days,
            old_version_days=max(retention_days, OLD_VERSION_DAYS),
            expiry=[
                s3.LifecycleRule(prefix="log/", expiration=age),
                s3.LifecycleRule(prefix="uploads/", expiration=age),
                s3.LifecycleRule(prefix=NOTES, expiration=Duration.days(1)),
                s3.LifecycleRule(prefix=SNAPSHOTS, tag_filters=PRUNED_TAG, expiration=age),
            ],
        )
        acknowledge(self.bucket, "S3BucketReplicationEnabled", reason="This bucket is the replica.")

        self.bucket_name = self._publish(outputs.VAULT, cluster, self.bucket.bucket_name)
        self.bucket_arn = f"arn:{Stack.of(self).partition}:s3:::{self.bucket_name}"
        self.key_arn = self._publish("Encryption key", cluster, self.key.key_arn)

    def grant_key(self, grantee: iam.IGrantable, *actions: str) -> iam.Grant:
        """Allows `actions` only when S3 calls KMS for this bucket."""
        return grant_bucket_key(
            grantee, *actions, key_arn=self.key_arn, bucket_arn=self.bucket_arn, region=Stack.of(self).region
        )

    def _publish(self, what: str, cluster: str, value: str) -> str:
        """Adds a stack output, and returns a reference to it that stacks in other regions can use.

        CDK's own cross-region references would need a fixed bucket name, or a flag on the reading stack.
        """
        stack = Stack.of(self)
        output = CfnOutput(self, what.title(), value=value, description=outputs.description(what, cluster))
        return Fn.get_stack_output(stack.stack_name, stack.resolve(output.logical_id), stack.region)
