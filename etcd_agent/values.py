"""Kinds of value that settings share, with errors that say what is wanted."""

import re
from collections import Counter
from typing import Annotated, TypeVar

from pydantic import AfterValidator, BeforeValidator

from etcd_agent.runtime.etcd.versions import parse

T = TypeVar("T")


def matching(pattern: str, wanted: str) -> AfterValidator:
    def check(value: str) -> str:
        if not re.fullmatch(pattern, value, re.ASCII):
            raise ValueError(f"must be {wanted}")
        return value

    return AfterValidator(check)


def one_of(*choices: int) -> AfterValidator:
    """Unlike Literal, it lets pydantic convert the text that `-c` gives."""

    def check(value: int) -> int:
        if value not in choices:
            raise ValueError(f"must be one of {', '.join(map(str, choices))}")
        return value

    return AfterValidator(check)


def unique(values: tuple[T, ...]) -> tuple[T, ...]:
    if repeated := [value for value, count in Counter(values).items() if count > 1]:
        raise ValueError(f"lists {repeated[0]} more than once")
    return values


def recoverable(version: str) -> str:
    """Before 3.5.10 etcdutl cannot raise revisions, and before 3.5.16 a watch can miss a deletion."""
    if parse(version) < (3, 5, 16):
        raise ValueError("must be 3.5.16 or later: backups of an earlier etcd cannot be trusted")
    return version


def _not_boolean(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("must be a number")
    return value


Number = Annotated[int, BeforeValidator(_not_boolean)]
# The periods that CloudWatch Logs accepts.
_UP_TO_A_YEAR = (1, 3, 5, 7, 14, 30, 60, 90, 120, 150, 180, 365)
LogDays = Annotated[Number, one_of(*_UP_TO_A_YEAR, 400, 545, 731, 1096, 1827, 2192, 2557, 2922, 3288, 3653)]
