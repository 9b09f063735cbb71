"""Recognizes CDK tokens in settings. A token is a placeholder for a value that is known only at deployment.

This module never imports CDK, so that the command line can load the settings without it.

Tokens in settings have two limitations. If a resource's ARN contains both a `*` and a token from another
stack, the user must acknowledge cdk-nag's finding about it. To put a number token in a string, the user must
convert the token with `Token.as_string`.
"""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from pydantic import ValidatorFunctionWrapHandler, WrapValidator

NEEDED_AT_SYNTH = "has to be known at synth: give the value itself, not a CDK token"
TEXT_TOKEN = re.compile(r"\$\{Token\[[-\w:.]+\]\}")
_LIST_TOKEN = re.compile(r"#\{Token\[[-\w:.]+\]\}")
# CDK encodes a number token as a float between these two values.
_NUMBER_TOKEN_MIN = -1.8882e289
_NUMBER_TOKEN_MAX = -1.8881e289
_is_plain = ContextVar("is_plain", default=False)


@contextmanager
def plain_text() -> Iterator[None]:
    """Turns token recognition off inside the `with` block.

    Use it to validate settings from a file or from CDK's context. Their text is never a token, even if it
    looks like one.
    """
    before = _is_plain.set(True)
    try:
        yield
    finally:
        _is_plain.reset(before)


class TokenText(str):
    """Marks a setting's string as containing a real CDK token.

    Code that writes settings into a manifest resolves tokens only in marked strings, and keeps all other
    strings literal.
    """


def text_tokens(text: str) -> list[str]:
    """Returns the tokens in `text` that this app created, and ignores text that only looks like a token."""
    return [token for token in TEXT_TOKEN.findall(text) if _is_known("reverse_string", token)]


def is_token(value: object) -> bool:
    """Returns whether `value` is a token of any kind, or a string that contains a token."""
    if isinstance(value, str):
        is_list = bool(_LIST_TOKEN.fullmatch(value)) and _is_known("reverse_list", [value])
        return is_list or bool(text_tokens(value))
    if isinstance(value, float):
        return _NUMBER_TOKEN_MIN < value < _NUMBER_TOKEN_MAX and _is_known("reverse_number", value)
    return hasattr(type(value), "creation_stack")  # Every IResolvable has this property.


def known_at_synth(text: str) -> str:
    if is_token(text):
        raise ValueError(NEEDED_AT_SYNTH)
    return text


def _is_known(lookup: str, encoded: object) -> bool:
    """Returns whether CDK created the token `encoded`. `lookup` names the `Tokenization` method to ask."""
    cdk = sys.modules.get("aws_cdk")  # A program that has not loaded CDK has no tokens.
    try:
        return (
            cdk is not None and not _is_plain.get() and getattr(cdk.Tokenization, lookup)(encoded) is not None
        )
    except RuntimeError:
        return False


def _pass_token(value: object, check: ValidatorFunctionWrapHandler) -> object:
    return TokenText(value) if isinstance(value, str) and text_tokens(value) else check(value)


def _pass_number_token(value: object, check: ValidatorFunctionWrapHandler) -> object:
    return value if isinstance(value, float) and is_token(value) else check(value)


OR_TOKEN = WrapValidator(_pass_token)
"""Lets a string that contains a token skip the validators that precede this one in `Annotated`.

Use it for a setting that synth only copies into a template.
"""
OR_NUMBER_TOKEN = WrapValidator(_pass_number_token)
"""Lets a number token skip the validators that precede this one in `Annotated`."""
