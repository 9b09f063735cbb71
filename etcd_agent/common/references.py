"""Stable names for values that contain CDK tokens, whose placeholder text can differ in each synth."""

import json
import re

from aws_cdk import Reference, Stack, Tokenization
from constructs import Construct

from etcd_agent.common.tokens import TEXT_TOKEN


def stable_text(scope: Construct, text: str) -> str:
    """Returns `text` with each token replaced by a name for what the token refers to.

    The result is the same in every synth, so it can be used in a construct id or a guard.
    """

    def name(token: re.Match[str]) -> str:
        value = Tokenization.reverse_complete_string(token[0])
        if isinstance(value, Reference):
            return f"{value.target.node.path}.{value.display_name}"
        return json.dumps(Stack.of(scope).resolve(token[0]), separators=(",", ":"))

    return TEXT_TOKEN.sub(name, text)
