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
# A restore to the start of the retention period needs the snapshot before it, and the log since.
MARGIN_DAYS = 2


class VaultReplica(Construct):
    """A bucket with its own key and access logs, all of which outlive the stack.

    No deletion reaches it from the vault, so lifecycle rules prune it. They spare the snapshots that the
    agent has not pruned, which keeps the last ones of a stopped cluster.
    `bucket_name`, `bucket_arn` and `key_arn` are for stacks in other regions, which are deployed later.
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
        """Adds an output, and returns the Fn::GetStackOutput that reads it.

        CDK's own references between regions need a fixed bucket name, or a flag on the stack that reads them.
        """
        stack = Stack.of(self)
        output = CfnOutput(self, what.title(), value=value, description=outputs.description(what, cluster))
        return Fn.get_stack_output(stack.stack_name, stack.resolve(output.logical_id), stack.region)
