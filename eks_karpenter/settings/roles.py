"""The settings of the IAM role of an add-on's or a chart's service account."""

import json
import re
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from eks_karpenter.settings import placeholders
from etcd_agent.common.settings import Section
from etcd_agent.common.tokens import OR_TOKEN
from etcd_agent.common.values import DNS_LABEL, Text, matching

MAX_POLICY_CHARACTERS = 6144
MAX_POLICIES = 8
"""The most managed policies that a role's settings may name.

IAM attaches 10 to a role. The statements become one policy, and an add-on's built-in role may add another.
"""


def _plain(text: str) -> str:
    """Refuses text that looks like a CDK token or a CloudFormation dynamic reference."""
    if re.search(r"[$#]\{Token\[|\{\{resolve:", text):
        raise ValueError("CDK or CloudFormation would replace part of this text: write the value itself")
    return text


def _policy_text(text: str) -> str:
    if "${AWS::" in text:
        raise ValueError(
            "write ${platform.region}, ${platform.account} or ${platform.partition} for ${AWS::...}"
        )
    placeholders.refuse_unknown(text)
    if "role_arn" in placeholders.used_in(text):
        raise ValueError("a role's policy cannot name the role: use ${aws:PrincipalArn}")
    return text


def _condition_key(key: str) -> str:
    if placeholders.used_in(key) - {"cluster_name"}:
        raise ValueError("the only placeholder that a key can hold is ${platform.cluster_name}")
    return key


Plain = Annotated[Text, AfterValidator(_plain)]
PolicyText = Annotated[Plain, AfterValidator(_policy_text)]
# `*` and `s3:*` are refused, because cdk-nag's NIST, HIPAA and PCI packs forbid them.
Action = Annotated[
    Text,
    matching(r"[a-z0-9-]+:[A-Za-z][A-Za-z0-9*?]*", "an action such as s3:GetObject or s3:Get*, but not s3:*"),
]
Resource = Annotated[
    Plain, matching(r"\*|arn:([^:]*:){4}.+", "an ARN or *"), OR_TOKEN, AfterValidator(_policy_text)
]
Operator = Annotated[Text, matching(r"(\w+:)?\w+", "an IAM operator such as StringEquals")]
ConditionKey = Annotated[PolicyText, AfterValidator(_condition_key)]
ConditionValues = Annotated[
    list[Annotated[Plain, OR_TOKEN, AfterValidator(_policy_text)]],
    BeforeValidator(lambda value: value if isinstance(value, list) else [value]),
]
Reason = Annotated[PolicyText, matching(r"(?s)\s*\S.*", "a sentence that says why this is needed")]
PolicyName = Annotated[
    Text,
    matching(r"[-\w+=,.@]+(/[-\w+=,.@]+)*", "a name with its path, such as service-role/AWSLambdaRole"),
]
PolicyArn = Annotated[
    Text,
    matching(
        r"arn:aws[-a-z]*:iam::\d{12}:policy/[-\w+=,.@/]+",
        "the ARN of a policy in your account; name AWS's own in aws_policies",
    ),
    OR_TOKEN,
]
ServiceAccountName = Annotated[
    Text, matching(rf"{DNS_LABEL}(\.{DNS_LABEL})*", "the name of a service account")
]


class Statement(Section):
    """One statement of an IAM policy, which allows actions on resources."""

    actions: list[Action] = Field(min_length=1)
    """The actions to allow."""
    resources: list[Resource] = Field(min_length=1)
    """The resources' ARNs, or `*`."""
    conditions: dict[Operator, dict[ConditionKey, ConditionValues]] = Field(default={})
    """IAM's `Condition` block."""
    reason: Reason | None = None
    """Why the statement needs a `*`, for cdk-nag."""

    @model_validator(mode="after")
    def _explains_wildcards(self) -> Self:
        wildcards = [item for item in self.actions + self.resources if "*" in item]
        if wildcards and not self.reason:
            raise ValueError(f"add a `reason` that says why it needs {wildcards[0]}: cdk-nag asks for one")
        # cdk-nag names a wildcard's finding after the ARN. The VPC's id would appear there as a stack export
        # that does not exist yet, so the finding could not be acknowledged.
        if "vpc_id" in placeholders.used_in(wildcards):
            raise ValueError("remove the * from the ARN that holds ${platform.vpc_id}, or use a condition")
        return self


class Role(Section):
    """An IAM role that one Kubernetes service account assumes through IRSA."""

    service_account: ServiceAccountName
    """The service account that may assume the role."""
    statements: list[Statement] = Field(default=[])
    """What the role may do."""
    aws_policies: dict[PolicyName, Reason] = Field(default={})
    """AWS managed policies by name, each with a reason for cdk-nag."""
    policy_arns: list[PolicyArn] = Field(default=[])
    """Your own managed policies."""

    def policy_document(self) -> dict[str, Any]:
        """Returns the statements as an IAM policy document, with placeholders unfilled."""
        statements = [
            {"Effect": "Allow", "Action": statement.actions, "Resource": statement.resources}
            | ({"Condition": statement.conditions} if statement.conditions else {})
            for statement in self.statements
        ]
        return {"Version": "2012-10-17", "Statement": statements}

    @model_validator(mode="after")
    def _fits_iam(self) -> Self:
        if len(self.aws_policies) + len(self.policy_arns) > MAX_POLICIES:
            raise ValueError(f"IAM attaches only so many policies to a role: name {MAX_POLICIES} at most")
        document = self.policy_document()
        if not all(character <= "\xff" for character in json.dumps(document, ensure_ascii=False)):
            raise ValueError("IAM takes only Latin-1 text in a policy: write ? for any other character")
        if len(placeholders.largest_json(document)) > MAX_POLICY_CHARACTERS:
            raise ValueError(
                f"the statements may exceed IAM's {MAX_POLICY_CHARACTERS} characters: "
                "move some to a policy of your own, and name it in policy_arns"
            )
        return self
