"""Checks and fills placeholders such as `${platform.region}`, whose values only the stack knows."""

import json
import re
from collections.abc import Mapping
from typing import Any

from eks_karpenter.settings.literal import literal_json
from eks_karpenter.settings.values import leaves
from etcd_agent.common.spelling import closest
from etcd_agent.common.tokens import TokenText

LONGEST = {
    "cluster_name": 100,
    "region": 20,
    "account": 12,
    "partition": 12,
    "vpc_id": 21,
    "role_arn": 108,
}
"""Maps each placeholder's name to the greatest length of its value, in characters."""
MAX_BYTES = 400_000
"""The size limit of a chart's values or of the manifests, as they stand in the template.

An update sends both the old and the new values to a Lambda function, whose payload is limited to 1 MB.
"""

_PLACEHOLDER = re.compile(r"\$\{platform\.([^}\"]*)\}")
# Matches a placeholder in the output of literal_json, which escapes the { unless the string holds a token.
_PLACEHOLDER_IN_JSON = re.compile(r"\$(?:\\u007b|\{)platform\.(\w+)\}")


def used_in(value: Any) -> set[str]:
    """Returns the names of the placeholders anywhere in `value`."""
    return set(_PLACEHOLDER.findall(json.dumps(value)))


def refuse_unknown(value: Any) -> None:
    if unknown := used_in(value) - LONGEST.keys():
        name = min(unknown)
        meant = closest(name, LONGEST) or " or ".join(LONGEST)
        raise ValueError(f"${{platform.{name}}} stands for nothing: use {meant} after the dot")


def check(value: Any) -> None:
    """Raises ValueError if `value` cannot go into a template."""
    refuse_unknown(value)
    try:
        json.dumps(value, allow_nan=False)
    except ValueError:
        raise ValueError("JSON has no .inf or .nan: put it in quotes") from None
    check_size(value)


def check_without_role(value: Any) -> None:
    """Does what `check` does, and also refuses `${platform.role_arn}`, for values that have no role."""
    check(value)
    if "role_arn" in used_in(value):
        raise ValueError(
            "remove ${platform.role_arn}: it stands for a chart's `role`, and there is none here"
        )


def check_size(value: Any) -> None:
    # The JSON is stored as a string inside the template, so it is encoded a second time.
    size = len(json.dumps(largest_json(value)))
    if size > MAX_BYTES:
        raise ValueError(f"these take {size} bytes in the template: keep them under {MAX_BYTES}")


def filled_with(filler: str, text: str) -> str:
    return _PLACEHOLDER.sub(filler, text)


def to_json(value: Any, facts: Mapping[str, str]) -> str:
    """Returns `value` as JSON, with its placeholders filled from `facts`.

    CDK tokens that the app passed on purpose still resolve. All other text is deployed as it is written.
    """
    references = [leaf for leaf in leaves(value) if isinstance(leaf, TokenText)]
    return _PLACEHOLDER_IN_JSON.sub(lambda name: facts[name[1]], literal_json(value, references))


def largest_json(value: Any) -> str:
    """Returns `value` as JSON with every placeholder at its greatest length, for checking size limits."""
    return to_json(value, {name: "x" * length for name, length in LONGEST.items()})
