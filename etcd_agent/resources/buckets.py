"""The S3 bucket configuration that a vault and its replica share."""

from collections.abc import Sequence

from aws_cdk import Duration, RemovalPolicy
from aws_cdk import aws_iam as iam
from aws_cdk import aws_kms as kms
from aws_cdk import aws_s3 as s3
from constructs import Construct

from etcd_agent.nag import acknowledge

# How long a vault keeps the old version of an object that was overwritten or deleted.
OLD_VERSION_DAYS = 7


def backup_bucket(
    scope: Construct,
    *,
    key: kms.IKey,
    lock_days: int | None,
    old_version_days: int = OLD_VERSION_DAYS,
    expiry: Sequence[s3.LifecycleRule] = (),
) -> s3.Bucket:
    """Adds a versioned bucket and a bucket for its access logs to `scope`, and returns the versioned bucket.

    The bucket's policy lets nobody delete an object version, so only lifecycle rules remove versions. With
    `lock_days`, Object Lock also protects each version for that many days, even from lifecycle rules.

    Both buckets are retained when the stack is deleted. If the stack's creation is rolled back,
    CloudFormation deletes a bucket only if it is empty, and nothing in the stack empties a bucket.
    """
    access_logs = s3.Bucket(
        scope,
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
    acknowledge(
        access_logs, "S3DefaultEncryptionKMS", reason="S3 delivers access logs only to SSE-S3 buckets."
    )
    acknowledge(
        access_logs,
        "S3BucketReplicationEnabled",
        reason="Nothing is recovered from access logs, and they expire after 90 days.",
    )
    lock = s3.ObjectLockRetention.compliance(Duration.days(lock_days)) if lock_days else None
    bucket = s3.Bucket(
        scope,
        "Bucket",
        encryption_key=key,
        bucket_key_enabled=True,
        block_public_access=s3.BlockPublicAccess.BLOCK_ALL,
        enforce_ssl=True,
        versioned=True,
        object_lock_default_retention=lock,
        server_access_logs_bucket=access_logs,
        lifecycle_rules=[
            s3.LifecycleRule(
                noncurrent_version_expiration=Duration.days(old_version_days),
                expired_object_delete_marker=True,
                abort_incomplete_multipart_upload_after=Duration.days(1),
            ),
            *expiry,
        ],
        removal_policy=RemovalPolicy.RETAIN_ON_UPDATE_OR_DELETE,
    )
    bucket.add_to_resource_policy(
        iam.PolicyStatement(
            sid="KeepOldVersions",
            effect=iam.Effect.DENY,
            principals=[iam.AnyPrincipal()],
            actions=["s3:DeleteObjectVersion"],
            resources=[bucket.arn_for_objects("*")],
        )
    )
    for retained in (bucket, access_logs):
        assert retained.policy
        retained.policy.apply_removal_policy(RemovalPolicy.RETAIN_ON_UPDATE_OR_DELETE)
    return bucket
