"""CDK's tokens in settings. A token stands for a value that only the deployment knows. Never imports CDK."""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from pydantic import ValidatorFunctionWrapHandler, WrapValidator

NEEDED_AT_SYNTH = "has to be known at synth: give the value itself, not a CDK token"
TEXT_TOKEN = re.compile(r"\$\{Token\[[-\w:.]+\]\}")
_LIST_TOKEN = re.compile(r"#\{Token\[[-\w:.]+\]\}")
# CDK writes a number token as a float in this range.
_NUMBER_TOKENS = (-1.8882e289, -1.8881e289)
_is_plain = ContextVar("is_plain", default=False)


@contextmanager
def plain_text() -> Iterator[None]:
    """For checking settings from a file or the context, whose text is never a token, however it looks."""
    before = _is_plain.set(True)
    try:
        yield
    finally:
        _is_plain.reset(before)


class TokenText(str):
    """A setting's text that held a token when it was given. Any other text stays as it is written."""


def text_tokens(text: str) -> list[str]:
    """The tokens in `text` that this app has made. Text that only looks like a token stays text."""
    return [token for token in TEXT_TOKEN.findall(text) if _is_known("reverse_string", token)]


def is_token(value: object) -> bool:
    """Whether `value` is a token of any kind, or text with a token in it."""
    if isinstance(value, str):
        is_list = bool(_LIST_TOKEN.fullmatch(value)) and _is_known("reverse_list", [value])
        return is_list or bool(text_tokens(value))
    if isinstance(value, float):
        return _NUMBER_TOKENS[0] < value < _NUMBER_TOKENS[1] and _is_known("reverse_number", value)
    return hasattr(type(value), "creation_stack")  # Every IResolvable has this property.


def known_at_synth(text: str) -> str:
    if is_token(text):
        raise ValueError(NEEDED_AT_SYNTH)
    return text


def _is_known(lookup: str, encoded: object) -> bool:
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
"""Lets text with a token skip the checks before this one. It is for a value that is only passed on."""
OR_NUMBER_TOKEN = WrapValidator(_pass_number_token)
