"""S3 replication from a vault to its replica."""

from aws_cdk import Duration, Stack
from aws_cdk import aws_cloudwatch as cloudwatch
from aws_cdk import aws_iam as iam
from aws_cdk import aws_kms as kms
from aws_cdk import aws_s3 as s3
from constructs import Construct

from etcd_agent.common.grants import grant_bucket_key
from etcd_agent.nag import acknowledge, wildcard
from etcd_agent.resources.replica import VaultReplica

RULE_ID = "replica"


class Replication(Construct):
    """Deploys the rule and role with which S3 replicates new objects and their tags, but not deletions."""

    def __init__(
        self, scope: Construct, id: str, *, bucket: s3.Bucket, key: kms.IKey, replica: VaultReplica
    ) -> None:
        super().__init__(scope, id)
        stack = Stack.of(self)
        stack.add_stack_dependency(Stack.of(replica))
        role = iam.Role(self, "Role", assumed_by=iam.ServicePrincipal("s3.amazonaws.com"))
        resource = bucket.node.default_child
        assert isinstance(resource, s3.CfnBucket)
        resource.replication_configuration = s3.CfnBucket.ReplicationConfigurationProperty(
            role=role.role_arn, rules=[_rule(replica)]
        )
        # S3 publishes this metric in the vault's region, and its other replication metrics in the replica's.
        self.failures = cloudwatch.Metric(
            namespace="AWS/S3",
            metric_name="OperationsFailedReplication",
            dimensions_map={
                "SourceBucket": bucket.bucket_name,
                "DestinationBucket": replica.bucket_name,
                "RuleId": RULE_ID,
            },
            period=Duration.minutes(1),
        )

        originals, copies = bucket.arn_for_objects("*"), f"{replica.bucket_arn}/*"
        statements = [
            iam.PolicyStatement(
                actions=["s3:GetReplicationConfiguration", "s3:ListBucket"], resources=[bucket.bucket_arn]
            ),
            iam.PolicyStatement(
                actions=[
                    "s3:GetObjectVersionForReplication",
                    "s3:GetObjectVersionAcl",
                    "s3:GetObjectVersionTagging",
                    # Object Lock needs these two actions. They are always granted, because some copies fail
                    # if the lock is turned on before the role has them.
                    "s3:GetObjectRetention",
                    "s3:GetObjectLegalHold",
                ],
                resources=[originals],
            ),
            iam.PolicyStatement(actions=["s3:ReplicateObject", "s3:ReplicateTags"], resources=[copies]),
        ]
        # The policy attaches itself to the role. If the role listed the policy, there would be a cycle: the
        # policy refers to the bucket, and the bucket refers to the role.
        self.policy = iam.ManagedPolicy(self, "Policy", roles=[role], statements=statements)
        grant_bucket_key(
            self.policy, "kms:Decrypt", key_arn=key.key_arn, bucket_arn=bucket.bucket_arn, region=stack.region
        )
        # S3 needs kms:Decrypt on the replica's key too, because S3 verifies a Bucket Key before using it.
        replica.grant_key(self.policy, "kms:Encrypt", "kms:GenerateDataKey", "kms:Decrypt")
        acknowledge(
            self.policy,
            wildcard(self, originals),
            wildcard(self, copies),
            reason="S3 copies every object of the vault, and the agent names them as it writes them.",
        )


def _rule(replica: VaultReplica) -> s3.CfnBucket.ReplicationRuleProperty:
    return s3.CfnBucket.ReplicationRuleProperty(
        id=RULE_ID,
        status="Enabled",
        priority=0,
        # The empty filter matches every object. Without a filter, S3 would treat the rule as version 1 of its
        # replication schema, which always replicates delete markers.
        filter=s3.CfnBucket.ReplicationRuleFilterProperty(prefix=""),
        delete_marker_replication=s3.CfnBucket.DeleteMarkerReplicationProperty(status="Disabled"),
        source_selection_criteria=s3.CfnBucket.SourceSelectionCriteriaProperty(
            sse_kms_encrypted_objects=s3.CfnBucket.SseKmsEncryptedObjectsProperty(status="Enabled")
        ),
        destination=s3.CfnBucket.ReplicationDestinationProperty(
            bucket=replica.bucket_arn,
            metrics=s3.CfnBucket.MetricsProperty(status="Enabled"),
            encryption_configuration=s3.CfnBucket.EncryptionConfigurationProperty(
                replica_kms_key_id=replica.key_arn
            ),
        ),
    )
