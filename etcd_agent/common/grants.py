"""Grants that change only the grantee's IAM policy.

CDK's own grant methods would also name the grantee in the key's policy. That creates a dependency cycle if
the key and the grantee are in different stacks.
"""

from collections.abc import Sequence

from aws_cdk import Stack, Token
from aws_cdk import aws_iam as iam
from aws_cdk import aws_kms as kms
from aws_cdk import aws_secretsmanager as secretsmanager

# The KMS actions that an AWS service calls to read and write data that is encrypted with a key.
READ_AND_WRITE = ("kms:Decrypt", "kms:GenerateDataKey")
READ_SECRET = ("secretsmanager:GetSecretValue", "secretsmanager:DescribeSecret")


def grant_key(grantee: iam.IGrantable, key: kms.IKey, *actions: str, through: Sequence[str]) -> iam.Grant:
    """Allows `actions` only when one of the services in `through` calls KMS for the grantee."""
    # Prefer the key's own region, because an imported key can be in another region than its stack.
    region = Stack.of(key).region if Token.is_unresolved(key.env.region) else key.env.region
    services = [f"{service}.{region}.amazonaws.com" for service in through]
    return iam.Grant.add_to_principal(
        grantee=grantee,
        actions=list(actions),
        resource_arns=[key.key_arn],
        conditions={"StringEquals": {"kms:ViaService": services}},
    )


def grant_bucket_key(
    grantee: iam.IGrantable, *actions: str, key_arn: str, bucket_arn: str, region: str
) -> iam.Grant:
    """Allows `actions` only when S3 calls KMS for one bucket. The bucket must have S3 Bucket Keys enabled."""
    return iam.Grant.add_to_principal(
        grantee=grantee,
        actions=list(actions),
        resource_arns=[key_arn],
        conditions={
            "StringEquals": {
                "kms:ViaService": f"s3.{region}.amazonaws.com",
                # With an S3 Bucket Key, the encryption context is the bucket's ARN and not the object's.
                "kms:EncryptionContext:aws:s3:arn": bucket_arn,
            }
        },
    )


def grant_secrets(grantee: iam.IGrantable, *secrets: secretsmanager.ISecret, key: kms.IKey) -> iam.Grant:
    return iam.Grant.add_to_principal(
        grantee=grantee,
        actions=list(READ_SECRET),
        resource_arns=[secret.secret_arn for secret in secrets],
    ).combine(grant_key(grantee, key, "kms:Decrypt", through=["secretsmanager"]))
