"""Shares a client's secret with a role in another account.

Access across accounts must be allowed on both sides. This module writes the resource policies of the secret
and its key. `grant_secrets` writes the role's own policy.
"""

import re
from collections.abc import Sequence
from typing import cast

from aws_cdk import Stack, Token
from aws_cdk import aws_iam as iam
from aws_cdk import aws_kms as kms
from aws_cdk import aws_secretsmanager as secretsmanager
from constructs import Construct

from etcd_agent.common.accounts import SET_ACCOUNT, account_of, is_foreign, require_own_account
from etcd_agent.common.encryption import add_to_key_policy
from etcd_agent.common.grants import READ_SECRET


def share_secret(
    cluster: Construct,
    secret: secretsmanager.ISecret,
    grantee: iam.IGrantable,
    *,
    key: kms.IKey,
    allowed_accounts: Sequence[str],
) -> None:
    """If `grantee` is in another account, adds it to the resource policies of `secret` and `key`.

    Raises ValueError if that account is not in `allowed_accounts`.
    """
    account, stack = account_of(grantee), Stack.of(cluster)
    if account not in allowed_accounts:
        require_own_account(cluster, grantee, cure="add that to `etcd.allowed_accounts`")
    elif Token.is_unresolved(stack.account):
        raise ValueError(f"{cluster.node.path} cannot tell if {account} is another account: {SET_ACCOUNT}")
    if not is_foreign(cluster, account):
        return

    # The statements name the account as their principal, and the role only in a condition. A role that is
    # named as the principal must already exist, and loses the grant if it is deleted and created again.
    owner = iam.AccountPrincipal(account)
    role = {"aws:PrincipalArn": _role_arn(grantee)}
    _policy(secret).add_statements(
        iam.PolicyStatement(
            principals=[owner], actions=list(READ_SECRET), resources=["*"], conditions={"ArnEquals": role}
        )
    )
    # The key's policy cannot name the secret, because the secret refers to the key and that would be a cycle.
    # The role still reads no other secret: it may decrypt only through Secrets Manager, which checks each
    # secret's own policy.
    through = {"kms:ViaService": f"secretsmanager.{stack.region}.amazonaws.com"}
    add_to_key_policy(
        cluster,
        key,
        iam.PolicyStatement(
            principals=[owner],
            actions=["kms:Decrypt"],
            resources=["*"],
            conditions={"ArnEquals": role, "StringEquals": through},
        ),
        warning="etcd-agent:importedKeyForOtherAccounts",
        need=f"the client in account {account}",
    )


def _role_arn(grantee: iam.IGrantable) -> str:
    """Returns the ARN of the grantee's role. Raises ValueError unless the grantee is exactly one role."""
    is_not_a_role = isinstance(grantee, iam.AccountPrincipal | iam.Policy | iam.ManagedPolicy | iam.Group)
    arns = [] if is_not_a_role else grantee.grant_principal.policy_fragment.principal_json.get("AWS", [])
    # The pattern rejects a whole account, an STS session and a wildcard.
    if len(arns) != 1 or re.search(r":root$|:sts::|[*?]", arns[0]):
        raise ValueError(
            f"a secret can be granted to one role of account {account_of(grantee)} at a time: "
            "pass that role, or iam.ArnPrincipal(<its ARN in IAM, with its path>)"
        )
    return arns[0]


def _policy(secret: secretsmanager.ISecret) -> iam.PolicyDocument:
    """Returns the secret's resource policy, and creates it on first use. A secret can have only one."""
    resource = cast(Construct, secret.node.scope)
    policy = resource.node.try_find_child("Policy")
    if not isinstance(policy, secretsmanager.ResourcePolicy):
        policy = secretsmanager.ResourcePolicy(resource, "Policy", secret=secret)
    return policy.document
