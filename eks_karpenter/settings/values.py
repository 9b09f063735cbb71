"""Kinds of value that several parts of the section take."""

from typing import Annotated

from pydantic import JsonValue

from etcd_agent.values import DNS_LABEL, Text, matching

LABEL_TEXT = r"[A-Za-z0-9]([-\w.]{0,61}[A-Za-z0-9])?"
LABEL_KEY = rf"((?=[^/]{{1,253}}/){DNS_LABEL}(\.{DNS_LABEL})*/)?{LABEL_TEXT}"

Values = dict[str, JsonValue]
Name = Annotated[Text, matching(DNS_LABEL, "a name of up to 63 lower-case letters, digits and inner dashes")]
LabelKey = Annotated[Text, matching(LABEL_KEY, "a Kubernetes key such as team or example.com/team")]
LabelValue = Annotated[
    Text, matching(f"({LABEL_TEXT})?", "a value of up to 63 letters, digits and inner '-', '_' or '.'")
]
