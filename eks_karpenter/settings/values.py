"""The types of value that several parts of the `eks` section share."""

from collections.abc import Iterator
from typing import Annotated

from pydantic import AfterValidator, JsonValue

from etcd_agent.common.tokens import NEEDED_AT_SYNTH, TokenText, is_token, text_tokens
from etcd_agent.common.values import DNS_LABEL, Text, matching

LABEL_TEXT = r"[A-Za-z0-9]([-\w.]{0,61}[A-Za-z0-9])?"
LABEL_KEY = rf"((?=[^/]{{1,253}}/){DNS_LABEL}(\.{DNS_LABEL})*/)?{LABEL_TEXT}"


def leaves(value: object) -> Iterator[object]:
    """Yields every key and every scalar in `value`, at any depth."""
    if isinstance(value, dict):
        yield from leaves([*value.keys(), *value.values()])
    elif isinstance(value, list):
        for item in value:
            yield from leaves(item)
    else:
        yield value


def _without_tokens(values: JsonValue) -> JsonValue:
    if any(map(is_token, leaves(values))):
        raise ValueError(f"each value here {NEEDED_AT_SYNTH}")
    return values


def _mark_tokens(value: JsonValue) -> JsonValue:
    """Returns `value` with each string that holds a token wrapped as TokenText, so that it still resolves.

    Raises ValueError for a token that is a key or a whole list.
    """
    if isinstance(value, dict):
        if any(map(is_token, value)):
            raise ValueError(f"each key here {NEEDED_AT_SYNTH}")
        return {key: _mark_tokens(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_mark_tokens(item) for item in value]
    if isinstance(value, str) and is_token(value):
        if not text_tokens(value):
            raise ValueError(f"the length of each list here {NEEDED_AT_SYNTH}")
        return TokenText(value)
    return value


Values = Annotated[dict[str, JsonValue], AfterValidator(_without_tokens)]
"""A free-form mapping that synth reads, and that therefore cannot hold CDK tokens."""
PassedValues = Annotated[dict[str, JsonValue], AfterValidator(_mark_tokens)]
"""A free-form mapping that synth only passes on, and that may therefore hold CDK tokens."""
Name = Annotated[Text, matching(DNS_LABEL, "a name of up to 63 lower-case letters, digits and inner dashes")]
LabelKey = Annotated[Text, matching(LABEL_KEY, "a Kubernetes key such as team or example.com/team")]
LabelValue = Annotated[
    Text, matching(f"({LABEL_TEXT})?", "a value of up to 63 letters, digits and inner '-', '_' or '.'")
]
