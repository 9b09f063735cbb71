"""The vault, keys and secrets that a cluster's agents rely on, and the grants to use them."""

from collections.abc import Mapping, Sequence

from aws_cdk import CfnOutput, RemovalPolicy, Stack, Token
from aws_cdk import aws_iam as iam
from aws_cdk import aws_kms as kms
from aws_cdk import aws_secretsmanager as secretsmanager
from constructs import Construct

from etcd_agent.common.accounts import require_own_account
from etcd_agent.common.encryption import EncryptionKey, adopt_key
from etcd_agent.common.grants import READ_AND_WRITE, grant_key, grant_secrets
from etcd_agent.nag import acknowledge, wildcard
from etcd_agent.resources import outputs
from etcd_agent.resources.replica import SNAPSHOTS, VaultReplica
from etcd_agent.resources.vault import VaultBucket

# The agent and the commands also read old object versions, to check that the record is the newest one and to
# recover deleted objects.
LIST_OBJECTS = ("s3:ListBucket", "s3:ListBucketVersions")
READ_OBJECTS = ("s3:GetObject", "s3:GetObjectVersion")
WRITE_OBJECTS = ("s3:PutObject", "s3:AbortMultipartUpload")


class Backing(Construct):
    """Deploys the vault, the CA key, a secret for each client, and a key that encrypts the vault and secrets.

    The vault and both keys are retained when the stack is deleted, but not when its creation is rolled back.
    If the caller passes `encryption_key`, the construct creates no encryption key. Anyone who may sign with
    the CA key can impersonate any client or member.
    """

    def __init__(
        self,
        scope: Construct,
        id: str,
        *,
        clients: Sequence[str],
        encryption_key: kms.IKey | None = None,
        replica: VaultReplica | None = None,
        lock_days: int | None = None,
    ) -> None:
        super().__init__(scope, id)
        self.replica = replica
        if encryption_key:
            adopt_key(scope, encryption_key)
        self.encryption_key = encryption_key or EncryptionKey(
            self,
            "EncryptionKey",
            description=f"Encrypts the backups and client secrets of {self.node.path}",
            removal_policy=RemovalPolicy.RETAIN_ON_UPDATE_OR_DELETE,
        )
        vault = VaultBucket(self, "Vault", key=self.encryption_key, replica=replica, lock_days=lock_days)
        self.bucket, self.replication = vault.bucket, vault.replication
        self.ca_key = kms.Key(
            self,
            "CaKey",
            description=f"Signs the certificates of {self.node.path}",
            key_spec=kms.KeySpec.ECC_NIST_P256,
            key_usage=kms.KeyUsage.SIGN_VERIFY,
            removal_policy=RemovalPolicy.RETAIN_ON_UPDATE_OR_DELETE,
        )
        self.secrets = {client: self._secret(client) for client in clients}

    def grant_agent(self, role: iam.IRole) -> None:
        """Gives the members' role, which must be in this stack, only the permissions that the agent uses."""
        objects = self.bucket.arn_for_objects("*")
        statements = [
            iam.PolicyStatement(
                actions=[*READ_OBJECTS, *WRITE_OBJECTS, "s3:DeleteObject"], resources=[objects]
            ),
            iam.PolicyStatement(actions=list(LIST_OBJECTS), resources=[self.bucket.bucket_arn]),
            iam.PolicyStatement(actions=["kms:Sign", "kms:GetPublicKey"], resources=[self.ca_key.key_arn]),
        ]
        policy = iam.ManagedPolicy(self, "AgentPolicy", statements=statements)
        grant_key(policy, self.encryption_key, *READ_AND_WRITE, through=["s3", "secretsmanager"])
        if self.secrets:
            policy.add_statements(
                iam.PolicyStatement(
                    actions=["secretsmanager:GetSecretValue", "secretsmanager:PutSecretValue"],
                    resources=[secret.secret_arn for secret in self.secrets.values()],
                )
            )
        wildcards = [wildcard(self, objects)]
        if self.replication:
            snapshots = self.bucket.arn_for_objects(f"{SNAPSHOTS}*")
            policy.add_statements(iam.PolicyStatement(actions=["s3:PutObjectTagging"], resources=[snapshots]))
            wildcards.append(wildcard(self, snapshots))
            # The agent must not write before S3 has permission to replicate, because S3 never retries an
            # object whose replication was denied.
            policy.node.add_dependency(self.replication.policy)
        role.add_managed_policy(policy)
        acknowledge(policy, *wildcards, reason="The agent names the vault's objects as it writes them.")

    def grant_client(self, grantee: iam.IGrantable, client: str) -> secretsmanager.ISecret:
        """Lets `grantee`, in any stack of this account, read `client`'s secret, and returns the secret."""
        secret = declared_secret(self, self.secrets, client)
        grant_secrets(grantee, secret, key=self.encryption_key)
        return secret

    def grant_operate(self, grantee: iam.IGrantable) -> iam.Grant:
        """Lets `grantee` run every `etcd-eks-platform` command, and so read and replace all data."""
        require_own_account(
            self,
            grantee,
            cure="call grant_operate on a role here, and let the grantee assume it",
        )

        def allow(*actions: str, on: str) -> iam.Grant:
            return iam.Grant.add_to_principal(grantee=grantee, actions=list(actions), resource_arns=[on])

        objects = self.bucket.arn_for_objects("*")
        grant = (
            allow("cloudformation:DescribeStacks", on=_stack_arn(self))
            .combine(allow(*LIST_OBJECTS, on=self.bucket.bucket_arn))
            .combine(allow(*READ_OBJECTS, *WRITE_OBJECTS, on=objects))
            .combine(grant_key(grantee, self.encryption_key, *READ_AND_WRITE, through=["s3"]))
        )
        if self.replica:
            grant = (
                grant.combine(allow("cloudformation:DescribeStacks", on=_stack_arn(self.replica)))
                .combine(allow(*LIST_OBJECTS, on=self.replica.bucket_arn))
                .combine(allow(*READ_OBJECTS, on=f"{self.replica.bucket_arn}/*"))
                .combine(self.replica.grant_key(grantee, "kms:Decrypt"))
            )
        if secrets := self.secrets.values():
            return grant.combine(grant_secrets(grantee, *secrets, key=self.encryption_key))
        return grant

    def add_outputs(self, cluster: str, others: Mapping[str, str]) -> None:
        """Adds stack outputs for the vault, each client's secret and `others`, which is {label: value}."""
        if Token.is_unresolved(cluster):  # An output's description cannot contain a token.
            cluster = self.node.path
        secrets = {outputs.SECRET + client: secret.secret_arn for client, secret in self.secrets.items()}
        scope = Construct(self, "Output")
        for what, value in {outputs.VAULT: self.bucket.bucket_name, **secrets, **others}.items():
            CfnOutput(scope, what.title(), value=value, description=outputs.description(what, cluster))

    def _secret(self, client: str) -> secretsmanager.ISecret:
        # The secret is created without a value, so that no stack update can overwrite the certificate that
        # the leader stores in it. Until the leader has stored one, GetSecretValue fails with
        # ResourceNotFoundException.
        resource = secretsmanager.CfnSecret(
            self,
            f"Client-{client}",
            description=f"The certificate of the etcd client {client}",
            kms_key_id=self.encryption_key.key_arn,
        )
        resource.apply_removal_policy(RemovalPolicy.DESTROY)
        acknowledge(
            resource,
            "SMG4",
            "SecretsManagerRotationEnabled",
            reason="The etcd leader replaces the key and certificate when a third of their life has passed.",
        )
        return secretsmanager.Secret.from_secret_complete_arn(resource, "Secret", resource.ref)


def _stack_arn(scope: Construct) -> str:
    stack = Stack.of(scope)
    return stack.format_arn(service="cloudformation", resource="stack", resource_name=f"{stack.stack_name}/*")


def declared_secret(
    scope: Construct, secrets: Mapping[str, secretsmanager.ISecret], client: str
) -> secretsmanager.ISecret:
    if client not in secrets:
        raise ValueError(
            f"{scope.node.path} has no client {client!r}: add it to `clients`, now {list(secrets)}"
        )
    return secrets[client]
