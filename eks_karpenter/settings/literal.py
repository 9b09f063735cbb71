"""Encodes users' text as JSON in which CDK and CloudFormation find no token or reference to resolve."""

import json
import re
from collections.abc import Iterable
from typing import Any

_JSON_STRING = re.compile(r'"(?:[^"\\]|\\.)*"')
# Matches the character to escape in text that looks like a CDK token or a dynamic reference: the last brace
# of ${, #{ and {{, and the plus sign in a number token's e+289. The escape also hides ${AWS::Region} from
# CDK's validator, which would report it as a forgotten Fn::Sub.
_REFERENCE_MARK = re.compile(r"(?<=[$#{])\{|(?<=\de)\+(?=289)")


def literal_json(value: Any, references: Iterable[str] = ()) -> str:
    """Returns `value` as JSON, with everything that looks like a token or a reference escaped.

    The strings in `references` are not escaped, so their tokens still resolve.
    """
    resolved = set(map(json.dumps, references))

    def escape(string: re.Match[str]) -> str:
        if string[0] in resolved:
            return string[0]
        return _REFERENCE_MARK.sub(lambda mark: f"\\u{ord(mark[0]):04x}", string[0])

    return _JSON_STRING.sub(escape, json.dumps(value, separators=(",", ":")))
