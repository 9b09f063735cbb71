"""Detects grants that cross accounts or regions, for which the grantee's own IAM policy is not enough."""

import re

from aws_cdk import Annotations, Stack, Token
from aws_cdk import aws_iam as iam
from constructs import Construct

SET_ACCOUNT = "set `account` in the settings, or in the `env` of your own stack"


def account_of(grantee: iam.IGrantable) -> str | None:
    """Returns the grantee's account id, or None if the account is not known at synth."""
    principal = grantee.grant_principal
    account = principal.principal_account
    if isinstance(principal, iam.ArnPrincipal) and (in_arn := re.search(r":(\d{12}):", principal.arn)):
        account = in_arn[1]
    return None if account is None or Token.is_unresolved(account) else account


def is_foreign(scope: Construct, account: str | None) -> bool:
    """Returns whether `account` differs from the account of `scope`. It is False if either is unknown."""
    own = Stack.of(scope).account
    return account not in (None, own) and not Token.is_unresolved(own) and not Token.is_unresolved(account)


def require_own_account(scope: Construct, grantee: iam.IGrantable, *, cure: str) -> None:
    """Raises ValueError if `grantee` is in another account, or is an `ArnPrincipal`, which has no policy.

    Adds a warning if the grantee's account is known at synth, but the account of `scope` is not.
    """
    own, account = Stack.of(scope).account, account_of(grantee)
    if is_foreign(scope, account):
        raise ValueError(f"{scope.node.path} is in account {own}, and the grantee in {account}: {cure}")
    if isinstance(grantee, iam.ArnPrincipal):
        raise ValueError(
            f"{scope.node.path} grants access in its own account by adding to a role's policy, and an "
            "ArnPrincipal has no policy: pass the role, or iam.Role.from_role_arn(...)"
        )
    if account and Token.is_unresolved(own):
        Annotations.of(scope).add_warning_v2(
            "etcd-agent:accountNotSet",
            f"A grant to a role of account {account} works only if this stack is deployed there. "
            f"To have synth check that, {SET_ACCOUNT}.",
        )


def require_own_region(scope: Construct, region: str, what: str) -> None:
    own = Stack.of(scope).region
    if region != own and not (Token.is_unresolved(region) or Token.is_unresolved(own)):
        raise ValueError(f"{scope.node.path} is in {own}, and its {what} in {region}: pass one in {own}")
