"""The cluster's half of a grant to a role of another account. The role's own policy is the other half."""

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
    """Does nothing for a grantee of the cluster's own account."""
    account, stack = account_of(grantee), Stack.of(cluster)
    if account not in allowed_accounts:
        require_own_account(cluster, grantee, cure="add that to `etcd.allowed_accounts`")
    elif Token.is_unresolved(stack.account):
        raise ValueError(f"{cluster.node.path} cannot tell if {account} is another account: {SET_ACCOUNT}")
    if not is_foreign(cluster, account):
        return

    # As a principal, the role would have to exist first, and would lose the grant if it were made anew.
    owner, role = iam.AccountPrincipal(account), {"aws:PrincipalArn": _role_arn(grantee)}
    _policy(secret).add_statements(
        iam.PolicyStatement(
            principals=[owner], actions=list(READ_SECRET), resources=["*"], conditions={"ArnEquals": role}
        )
    )
    # Naming the secret here would be a cycle. Secrets Manager decrypts only what its policy lets out.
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
    several = isinstance(grantee, iam.AccountPrincipal | iam.Policy | iam.ManagedPolicy | iam.Group)
    arns = [] if several else grantee.grant_principal.policy_fragment.principal_json.get("AWS", [])
    if len(arns) != 1 or re.search(r":root$|:sts::|[*?]", arns[0]):
        raise ValueError(
            f"a secret can be granted to one role of account {account_of(grantee)} at a time: "
            "pass that role, or iam.ArnPrincipal(<its ARN in IAM, with its path>)"
        )
    return arns[0]


def _policy(secret: secretsmanager.ISecret) -> iam.PolicyDocument:
    """A secret can have only one."""
    resource = cast(Construct, secret.node.scope)
    policy = resource.node.try_find_child("Policy")
    if not isinstance(policy, secretsmanager.ResourcePolicy):
        policy = secretsmanager.ResourcePolicy(resource, "Policy", secret=secret)
    return policy.document
