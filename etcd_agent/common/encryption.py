"""KMS keys for data at rest: creates a key, or checks a caller's key and extends its policy."""

import json

from aws_cdk import Annotations, ArnFormat, CfnDeletionPolicy, RemovalPolicy, Stack, Token
from aws_cdk import aws_iam as iam
from aws_cdk import aws_kms as kms
from constructs import Construct

from etcd_agent.common.accounts import is_foreign, require_own_region

USE_KEY = ("kms:Encrypt", "kms:Decrypt", "kms:ReEncrypt*", "kms:GenerateDataKey*", "kms:Describe*")
# CloudFormation deletes a key with its stack if the key has one of these deletion policies.
NOT_RETAINED = (None, CfnDeletionPolicy.DELETE)


class EncryptionKey(kms.Key):
    """A KMS key with automatic rotation, which the log groups of this account and region may also use."""

    def __init__(self, scope: Construct, id: str, *, description: str, removal_policy: RemovalPolicy) -> None:
        super().__init__(
            scope, id, description=description, enable_key_rotation=True, removal_policy=removal_policy
        )
        self.add_to_resource_policy(_logs_statement(Stack.of(self)))


def adopt_key(scope: Construct, key: kms.IKey) -> None:
    """Checks a caller's key, and extends the key's policy so that the cluster in `scope` can use it.

    The added statements name no resource of the cluster, because the key's stack would then depend on the
    cluster's stack.
    """
    if hasattr(key, "alias_name") or ":alias/" in key.key_arn:
        raise ValueError(
            f"{scope.node.path}: encryption_key is an alias, and an IAM policy cannot name a key by alias: "
            "pass the key itself, or kms.Key.from_lookup(..., alias_name=...)"
        )
    require_own_region(scope, key.env.region, "encryption_key")
    stack = Stack.of(scope)
    # The CfnKey is normally the key's default child, but `Key.from_cfn_key` makes it the key's parent.
    resource = key.node.default_child or key.node.scope
    if isinstance(resource, kms.CfnKey) and resource.key_spec not in (None, "SYMMETRIC_DEFAULT"):
        raise ValueError(
            f"{scope.node.path}: encryption_key is of the kind {resource.key_spec}: pass a symmetric one"
        )
    logs = _logs_statement(stack)
    is_imported = not key.add_to_resource_policy(logs).statement_added
    is_in_another_account = is_foreign(scope, key.env.account)
    if is_in_another_account and not is_imported:
        # Deploy the key's stack first. CDK adds no dependency between stacks of different accounts.
        stack.add_stack_dependency(Stack.of(key))
    # A key that this app creates in this account needs no further statement, because its default policy
    # trusts the account's IAM policies. Any other key must allow the cluster's account explicitly.
    if is_imported or is_in_another_account:
        add_to_key_policy(
            scope, key, logs, _account_statement(stack), warning="etcd-agent:importedKey", need="the cluster"
        )
    # An ARN that is a token may name another key in a later deployment. Fn::ImportValue is the exception,
    # because an export cannot change while a stack imports it.
    arn_can_change = (
        is_imported
        and Token.is_unresolved(key.key_arn)
        and "Fn::ImportValue" not in str(stack.resolve(key.key_arn))
    )
    if arn_can_change:
        Annotations.of(scope).add_warning_v2(
            "etcd-agent:keyCanChange",
            f"The ARN of {key.node.path} is known only at deployment, so no guard can refuse another key, "
            "with which the members could not read their backups. Write the ARN out, or import an export.",
        )
    if isinstance(resource, kms.CfnKey) and resource.cfn_options.deletion_policy in NOT_RETAINED:
        Annotations.of(scope).add_warning_v2(
            "etcd-agent:keyNotRetained",
            f"The backups outlive their stack, but {key.node.path} is deleted with its stack, and nobody "
            "could read the backups after that. Give the key RemovalPolicy.RETAIN.",
        )


def add_to_key_policy(
    scope: Construct, key: kms.IKey, *statements: iam.PolicyStatement, warning: str, need: str
) -> None:
    """Adds `statements` to the key's policy, or prints them in a warning if the key is imported.

    CDK cannot change an imported key's policy, and would drop the statements silently. `warning` is the
    warning's id, and `need` names what will not work without the statements.
    """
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
    """Turns a Ref or Fn::Join into plain text, such as <AWS::Region> for a stack without an `env`."""
    match value:
        case {"Ref": name}:
            return f"<{name}>"
        case {"Fn::Join": ["", list(parts)]}:
            return "".join(map(str, parts))
    return value


def _logs_statement(stack: Stack) -> iam.PolicyStatement:
    log_groups = stack.format_arn(
        service="logs", resource="log-group", resource_name="*", arn_format=ArnFormat.COLON_RESOURCE_NAME
    )
    return iam.PolicyStatement(
        principals=[iam.ServicePrincipal(f"logs.{stack.region}.amazonaws.com")],
        actions=list(USE_KEY),
        resources=["*"],
        conditions={"ArnLike": {"kms:EncryptionContext:aws:logs:arn": log_groups}},
    )


def _account_statement(stack: Stack) -> iam.PolicyStatement:
    """Returns a statement that lets the stack's account use the key, but only through four AWS services.

    The statement covers the roles of the members, clients, operators, S3 replication and CloudFormation.
    """
    services = [f"{name}.{stack.region}.amazonaws.com" for name in ("logs", "s3", "secretsmanager", "sns")]
    return iam.PolicyStatement(
        principals=[iam.AccountPrincipal(stack.account)],
        actions=list(USE_KEY),
        resources=["*"],
        conditions={"StringEquals": {"kms:ViaService": services}},
    )
