"""Names for values that hold tokens. A token's own text differs from one synth to the next."""

import json
import re

from aws_cdk import Reference, Stack, Tokenization
from constructs import Construct

from etcd_agent.common.tokens import TEXT_TOKEN


def stable_text(scope: Construct, text: str) -> str:
    """`text`, with each token replaced by what it refers to. It can go into a construct's id or a guard."""

    def name(token: re.Match[str]) -> str:
        value = Tokenization.reverse_complete_string(token[0])
        if isinstance(value, Reference):
            return f"{value.target.node.path}.{value.display_name}"
        return json.dumps(Stack.of(scope).resolve(token[0]), separators=(",", ":"))

    return TEXT_TOKEN.sub(name, text)
