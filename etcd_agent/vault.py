"""The bucket that holds a cluster's record, snapshots and change log."""

from aws_cdk import Duration, RemovalPolicy
from aws_cdk import aws_kms as kms
from aws_cdk import aws_s3 as s3
from constructs import Construct

from etcd_agent.nag import acknowledge


class Vault(Construct):
    """A versioned bucket, and one for its access logs. Both outlive the stack.

    The rollback of their creation deletes them only if they are empty: nothing here ever empties them.
    """

    def __init__(self, scope: Construct, id: str, *, key: kms.IKey) -> None:
        super().__init__(scope, id)
        access_logs = s3.Bucket(
            self,
            "AccessLogs",
            encryption=s3.BucketEncryption.S3_MANAGED,
            block_public_access=s3.BlockPublicAccess.BLOCK_ALL,
            enforce_ssl=True,
            versioned=True,
            lifecycle_rules=[
                s3.LifecycleRule(expiration=Duration.days(90), noncurrent_version_expiration=Duration.days(1))
            ],
            removal_policy=RemovalPolicy.RETAIN_ON_UPDATE_OR_DELETE,
        )
        self.bucket = s3.Bucket(
            self,
            "Bucket",
            encryption_key=key,
            bucket_key_enabled=True,
            block_public_access=s3.BlockPublicAccess.BLOCK_ALL,
            enforce_ssl=True,
            versioned=True,
            server_access_logs_bucket=access_logs,
            # Only the agent deletes backups: a cluster stopped for a year must still have its last one.
            lifecycle_rules=[
                s3.LifecycleRule(
                    noncurrent_version_expiration=Duration.days(7),
                    expired_object_delete_marker=True,
                    abort_incomplete_multipart_upload_after=Duration.days(1),
                )
            ],
            removal_policy=RemovalPolicy.RETAIN_ON_UPDATE_OR_DELETE,
        )
        acknowledge(
            access_logs, "S3DefaultEncryptionKMS", reason="S3 delivers access logs only to SSE-S3 buckets."
        )
        acknowledge(
            access_logs,
            "S3BucketReplicationEnabled",
            reason="Nothing is recovered from access logs, and they expire after 90 days.",
        )
        acknowledge(
            self.bucket,
            "S3BucketReplicationEnabled",
            reason="The cluster lives in one region, and its record must have one copy for conditional "
            "writes to decide anything. `etcd-eks-platform export` makes a copy to keep elsewhere.",
        )
