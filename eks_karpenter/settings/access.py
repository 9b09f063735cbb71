"""The settings that say which IAM roles may use the cluster, and what its nodes may do in AWS."""

from typing import Annotated

from pydantic import AfterValidator, Field

from etcd_agent.common.settings import Section
from etcd_agent.common.tokens import OR_TOKEN
from etcd_agent.common.values import DNS_LABEL, Text, matching, one_of

ACCESS_POLICIES = {
    "view": "AmazonEKSViewPolicy",
    "edit": "AmazonEKSEditPolicy",
    "admin": "AmazonEKSAdminPolicy",
}
EVERY_NAMESPACE = "*"
MAX_NODE_POLICIES = 7
"""The most policies that the settings may add. IAM attaches 10 to a role, and every node needs three."""

_SSO_PATH = ":role/aws-reserved/sso.amazonaws.com/"


def _require_sso_path(arn: str) -> str:
    """Refuses the ARN of an IAM Identity Center role that lacks the role's path.

    The aws-auth ConfigMap needs these ARNs without the path, so users often have that form. An access entry
    refuses it.
    """
    name = arn.rpartition("/")[2]
    if name.startswith("AWSReservedSSO_") and _SSO_PATH not in arn:
        raise ValueError(
            f"EKS needs this role's path too, which starts with {_SSO_PATH.removeprefix(':role')}. "
            f"`aws iam get-role --role-name {name} --query Role.Arn` prints the whole ARN"
        )
    return arn


RoleArn = Annotated[
    Text,
    matching(
        r"arn:aws[-a-z]*:iam::\d{12}:role/(?!aws-service-role/)[-\w+=,.@/]+",
        "the ARN of an IAM role, such as arn:aws:iam::111122223333:role/Admin",
    ),
    AfterValidator(_require_sso_path),
    OR_TOKEN,
]
NodePolicyArn = Annotated[
    Text,
    matching(
        r"arn:aws[-a-z]*:iam::(\d{12}|aws):policy/[-\w+=,.@/]+",
        "the ARN of a managed policy, such as arn:aws:iam::aws:policy/AmazonSSMManagedInstanceCore",
    ),
    OR_TOKEN,
]
AccessNamespace = Annotated[
    Text,
    matching(
        rf"{DNS_LABEL}|([a-z0-9][-a-z0-9]{{0,61}})?\*",
        'a namespace, a prefix such as team-*, or "*" for the whole cluster',
    ),
]


class Access(Section):
    """The rights of one team's IAM role in the cluster."""

    role_arn: RoleArn
    """The team's IAM role."""
    policy: Annotated[Text, one_of(*ACCESS_POLICIES)]
    """`view`, `edit` or `admin`."""
    namespaces: list[AccessNamespace] = Field(min_length=1)
    """Namespaces, prefixes such as `team-*`, or `"*"` for the whole cluster."""
