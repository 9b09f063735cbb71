"""Keeps users' text as it is on its way through a template. Never imports CDK."""

import json
import re
from collections.abc import Iterable
from typing import Any

_JSON_STRING = re.compile(r'"(?:[^"\\]|\\.)*"')
# The last character of ${, #{ and {{, and the sign in CDK's number tokens. Besides tokens and dynamic
# references, that hides ${AWS::Region} from CDK's validator, which takes it for a forgotten Fn::Sub.
_REFERENCE_MARK = re.compile(r"(?<=[$#{])\{|(?<=\de)\+(?=289)")


def literal_json(value: Any, references: Iterable[str] = ()) -> str:
    """JSON in which CDK and CloudFormation find nothing to resolve, except in the strings in `references`."""
    resolved = set(map(json.dumps, references))

    def escape(string: re.Match[str]) -> str:
        if string[0] in resolved:
            return string[0]
        return _REFERENCE_MARK.sub(lambda mark: f"\\u{ord(mark[0]):04x}", string[0])

    return _JSON_STRING.sub(escape, json.dumps(value, separators=(",", ":")))
