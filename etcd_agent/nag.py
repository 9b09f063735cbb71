"""Helpers that acknowledge cdk-nag findings.

Each acknowledgement is attached to the construct that causes the finding, so it applies in any app that uses
the construct.
"""

import json
import re
from typing import Any

from aws_cdk import Acknowledgment, Stack, Validations
from constructs import IConstruct

# These three packs use the same names for their rules, such as IAMNoInlinePolicy. The AwsSolutions pack
# numbers its rules instead, as in IAM5.
NAMED_PACKS = ("NIST.800.53.R5", "HIPAA.Security", "PCI.DSS.321")
NUMBERED = re.compile(r"[A-Z]+\d+(\[.*\])?")


def acknowledge(construct: IConstruct, *rules: str, reason: str) -> None:
    """Acknowledges `rules` on `construct`, in every pack that has them.

    Name each rule without its pack, as in `SMG4`, `IAM5[Resource::*]` or `IAMNoInlinePolicy`.
    """
    Validations.of(construct).acknowledge(
        *(
            Acknowledgment(id=f"{pack}::{pack}-{rule}", reason=reason)
            for rule in rules
            for pack in (("AwsSolutions",) if NUMBERED.fullmatch(rule) else NAMED_PACKS)
        )
    )


def aws_policies(*names: str) -> list[str]:
    """Returns the ids of the findings that cdk-nag reports for a role with these AWS managed policies."""
    return [f"IAM4[Policy::arn:<AWS::Partition>:iam::aws:policy/{name}]" for name in names]


def wildcard(scope: IConstruct, arn: str) -> str:
    """Returns the id of the finding that cdk-nag reports for a policy in `scope` with the wildcard `arn`.

    `arn` may contain tokens that refer to resources of the same stack.
    """
    return f"IAM5[Resource::{_flatten(Stack.of(scope).resolve(arn))}]"


def _flatten(value: Any) -> str:
    """Returns a resolved CloudFormation value as cdk-nag writes it in the id of a finding."""
    match value:
        case {"Fn::Join": [separator, parts]}:
            return str(separator).join(map(_flatten, parts))
        case {"Fn::GetAtt": [name, attribute]}:
            return f"<{name}.{attribute}>"
        case {"Ref": name}:
            return f"<{name}>"
        case {"Fn::GetStackOutput": _}:
            return json.dumps(value, separators=(",", ":"))
    # cdk-nag writes a policy variable such as ${aws:userid} as <aws:userid>.
    return str(value).replace("${", "<").replace("}", ">")
