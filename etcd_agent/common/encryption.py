"""Keys for data at rest: our own, and what the policy of a caller's key must allow."""

import json

from aws_cdk import Annotations, ArnFormat, CfnDeletionPolicy, RemovalPolicy, Stack, Token
from aws_cdk import aws_iam as iam
from aws_cdk import aws_kms as kms
from constructs import Construct

from etcd_agent.common.accounts import is_foreign, require_own_region

USE = ("kms:Encrypt", "kms:Decrypt", "kms:ReEncrypt*", "kms:GenerateDataKey*", "kms:Describe*")
DELETED = (None, CfnDeletionPolicy.DELETE)


class EncryptionKey(kms.Key):
    """A rotating key that this account's log groups may use too."""

    def __init__(self, scope: Construct, id: str, *, description: str, removal_policy: RemovalPolicy) -> None:
        super().__init__(
            scope, id, description=description, enable_key_rotation=True, removal_policy=removal_policy
        )
        self.add_to_resource_policy(_for_logs(Stack.of(self)))


def adopt_key(scope: Construct, key: kms.IKey) -> None:
    """Lets the cluster in `scope` use a caller's key.

    No statement names a resource of the cluster, because the key's stack would then depend on the cluster's.
    """
    if hasattr(key, "alias_name") or ":alias/" in key.key_arn:
        raise ValueError(
            f"{scope.node.path}: encryption_key is an alias, by which IAM cannot grant a key: "
            "pass the key itself, or kms.Key.from_lookup(..., alias_name=...)"
        )
    require_own_region(scope, key.env.region, "encryption_key")
    # A key from `Key.from_cfn_key` is the child of its resource.
    stack, resource = Stack.of(scope), key.node.default_child or key.node.scope
    if isinstance(resource, kms.CfnKey) and resource.key_spec not in (None, "SYMMETRIC_DEFAULT"):
        raise ValueError(
            f"{scope.node.path}: encryption_key is of the kind {resource.key_spec}: pass a symmetric one"
        )
    logs = _for_logs(stack)
    is_imported = not key.add_to_resource_policy(logs).statement_added
    is_elsewhere = is_foreign(scope, key.env.account)
    if is_elsewhere and not is_imported:  # CDK does not order the stacks of two accounts.
        stack.add_stack_dependency(Stack.of(key))
    # A key of this app and account trusts the account's IAM policies, unless its owner chose otherwise.
    if is_imported or is_elsewhere:
        add_to_key_policy(
            scope, key, logs, _for_account(stack), warning="etcd-agent:importedKey", need="the cluster"
        )
    if (
        is_imported
        and Token.is_unresolved(key.key_arn)
        and "Fn::ImportValue" not in str(stack.resolve(key.key_arn))
    ):
        Annotations.of(scope).add_warning_v2(
            "etcd-agent:keyCanChange",
            f"The ARN of {key.node.path} is known only at deployment, so no guard can refuse another key, "
            "with which the members could not read their backups. Write the ARN out, or import an export.",
        )
    if isinstance(resource, kms.CfnKey) and resource.cfn_options.deletion_policy in DELETED:
        Annotations.of(scope).add_warning_v2(
            "etcd-agent:keyNotRetained",
            f"The backups outlive their stack, but {key.node.path} is deleted with its own, and nobody could "
            "read them then. Give the key RemovalPolicy.RETAIN.",
        )


def add_to_key_policy(
    scope: Construct, key: kms.IKey, *statements: iam.PolicyStatement, warning: str, need: str
) -> None:
    """CDK silently ignores statements for an imported key, so this prints them in a warning."""
    missing = [each for each in statements if not key.add_to_resource_policy(each).statement_added]
    if missing:
        resolved = json.dumps(Stack.of(scope).resolve([each.to_statement_json() for each in missing]))
        text = json.dumps(json.loads(resolved, object_hook=_readable))
        Annotations.of(scope).add_warning_v2(
            warning,
            f"The key {key.node.path} is imported, so this app cannot change its policy. For {need} to work, "
            f"that policy must allow this: {text}",
        )


def _readable(value: dict[str, object]) -> object:
    """Writes what a stack without an `env` does not know as <AWS::Region> and the like."""
    match value:
        case {"Ref": name}:
            return f"<{name}>"
        case {"Fn::Join": ["", list(parts)]}:
            return "".join(map(str, parts))
    return value


def _for_logs(stack: Stack) -> iam.PolicyStatement:
    log_groups = stack.format_arn(
        service="logs", resource="log-group", resource_name="*", arn_format=ArnFormat.COLON_RESOURCE_NAME
    )
    return iam.PolicyStatement(
        principals=[iam.ServicePrincipal(f"logs.{stack.region}.amazonaws.com")],
        actions=list(USE),
        resources=["*"],
        conditions={"ArnLike": {"kms:EncryptionContext:aws:logs:arn": log_groups}},
    )


def _for_account(stack: Stack) -> iam.PolicyStatement:
    """For the roles of the members, clients, operators, S3's replication and CloudFormation."""
    services = [f"{name}.{stack.region}.amazonaws.com" for name in ("logs", "s3", "secretsmanager", "sns")]
    return iam.PolicyStatement(
        principals=[iam.AccountPrincipal(stack.account)],
        actions=list(USE),
        resources=["*"],
        conditions={"StringEquals": {"kms:ViaService": services}},
    )
