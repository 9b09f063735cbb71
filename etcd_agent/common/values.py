"""Types and validators that several settings share. Their errors say what a valid value looks like."""

import re
from collections import Counter
from collections.abc import Sequence
from ipaddress import IPv4Network
from typing import Annotated, TypeVar

from pydantic import AfterValidator, BeforeValidator, Field, GetPydanticSchema

from etcd_agent.common.tokens import OR_NUMBER_TOKEN, OR_TOKEN
from etcd_agent.runtime.etcd.versions import parse

T = TypeVar("T")
DNS_LABEL = r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?"
REGION = r"[a-z]{2,4}(-[a-z]+){1,2}-\d{1,2}"
TAG_TEXT = r"(?u:[\w .:/=+@-])"


def matching(pattern: str, wanted: str) -> AfterValidator:
    def check(value: str) -> str:
        if not re.fullmatch(pattern, value, re.ASCII):
            raise ValueError(f"must be {wanted}")
        return value

    return AfterValidator(check)


def one_of(*choices: int | str) -> AfterValidator:
    """Returns a validator that accepts only `choices`.

    `Literal[1, 3]` would refuse the string "3" that a `-c` option gives. This validator runs after pydantic
    has converted the string to a number.
    """

    def check(value: T) -> T:
        if value not in choices:
            raise ValueError(f"must be one of {', '.join(map(str, choices))}")
        return value

    return AfterValidator(check)


def no_keys_like(pattern: str, reason: str) -> AfterValidator:
    def check(values: dict[str, T]) -> dict[str, T]:
        if keys := [key for key in values if re.match(pattern, key)]:
            raise ValueError(f"remove {', '.join(keys)}: {reason}")
        return values

    return AfterValidator(check)


def unique(values: tuple[T, ...]) -> tuple[T, ...]:
    if repeated := [value for value, count in Counter(values).items() if count > 1]:
        raise ValueError(f"lists {repeated[0]} more than once")
    return values


def not_everyone(cidrs: Sequence[IPv4Network | str]) -> Sequence[IPv4Network | str]:
    if IPv4Network("0.0.0.0/0") in cidrs:
        raise ValueError("0.0.0.0/0 is everyone: name the ranges that need it")
    return cidrs


def recoverable(version: str) -> str:
    """Returns `version`, or raises ValueError if backups of that etcd version cannot be trusted.

    Before etcd 3.5.10, etcdutl cannot bump the revision in a restore. Before 3.5.16, a watch can miss a
    deletion, which the change log would then lack.
    """
    if parse(version) < (3, 5, 16):
        raise ValueError("must be 3.5.16 or later: backups of an earlier etcd cannot be trusted")
    return version


def _not_boolean(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("must be a number")
    return value


def _as_text(value: object) -> str:
    # Accept an integer too, because YAML reads an unquoted value such as `cpu: 1000` as a number.
    if isinstance(value, bool) or not isinstance(value, str | int):
        raise ValueError("must be text: put it in quotes")
    return str(value)


Text = Annotated[str, BeforeValidator(_as_text)]
Number = Annotated[int, BeforeValidator(_not_boolean)]
ShortName = Annotated[
    str,
    matching(
        r"[a-z]([a-z0-9-]{0,38}[a-z0-9])?",
        "up to 40 lower-case letters, digits and inner hyphens, a letter first",
    ),
]
Region = Annotated[str, matching(REGION, "a region, such as eu-west-1")]
Account = Annotated[str, matching(r"\d{12}", "the account's 12 digits")]
# A Cidr is a `str` only if it is a CDK token. Other values are validated against IPv4Network and not the
# union, because pydantic would report a mistake once for each type in the union.
Cidr = Annotated[IPv4Network | str, GetPydanticSchema(lambda _, schema_of: schema_of(IPv4Network)), OR_TOKEN]
Email = Annotated[str, matching(r"[\w.+'=-]+@[\w-]+(\.[\w-]+)+", "an email address"), OR_TOKEN]
Url = Annotated[str, matching(r"https?://[^\s#{}]{1,500}", "an http(s) address with no #fragment"), OR_TOKEN]
BackupDays = Annotated[Number, Field(ge=1, le=3650)]
DiskGib = Annotated[Number, Field(ge=20, le=16384)]
# LogDays allows only the retention periods, in days, that CloudWatch Logs accepts.
_UP_TO_A_YEAR = (1, 3, 5, 7, 14, 30, 60, 90, 120, 150, 180, 365)
LogDays = Annotated[
    Number, one_of(*_UP_TO_A_YEAR, 400, 545, 731, 1096, 1827, 2192, 2557, 2922, 3288, 3653), OR_NUMBER_TOKEN
]
TagKey = Annotated[str, matching(TAG_TEXT + "{1,128}", "up to 128 letters, digits, spaces and _.:/=+@-")]
TagValue = Annotated[str, matching(TAG_TEXT + "{1,256}", "up to 256 letters, digits, spaces and _.:/=+@-")]
TAG_RULES = (
    # AWS allows 50 tags on a resource. The limit leaves room for the tags that CDK and the network stack add.
    Field(max_length=40),
    no_keys_like(
        r"(?i:aws:|aws-cdk:|eks:)|kubernetes\.io/|karpenter\.sh/",
        "AWS and Kubernetes give such tags a meaning",
    ),
)
Tags = Annotated[dict[TagKey, TagValue], *TAG_RULES]
