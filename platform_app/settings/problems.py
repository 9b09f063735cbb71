"""Turns pydantic's validation errors into one plain line for each key."""

import reprlib

from pydantic_core import ErrorDetails

from etcd_agent.common.spelling import closest
from platform_app.settings import schema

# Plain messages that replace pydantic's, by the type of the error.
WANTED = {
    "model_type": "must be a section of `key: value` lines",
    "dict_type": "must be a section of `key: value` lines",
    "list_type": "must be a list, such as [a, b]",
    "tuple_type": "must be a list, such as [a, b]",
    "string_type": "must be text",
    "int_parsing": "must be a whole number",
    "bool_parsing": "must be true or false",
    "ip_v4_network": "must be an IPv4 range that starts at its first address, such as 10.0.0.0/16",
}
_brief = reprlib.Repr()
_brief.maxstring = 80


class SettingsError(Exception):
    def __init__(self, *problems: str) -> None:
        super().__init__("\n  ".join(["These settings cannot be used:", *problems]))
        self.problems = problems


def describe(error: ErrorDetails) -> str:
    """Returns a line with the error's dotted key, what is wrong, and the value that was given."""
    path = tuple(part for part in error["loc"] if part != "[key]")
    key = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in path).removeprefix(".")
    if error["type"] == "extra_forbidden":
        return f"{key}: no such setting. {_suggestion(path)}{_pool_spec_hint(path)}"
    message = WANTED.get(error["type"]) or error["msg"].removeprefix("Value error, ")
    value = error["input"]
    if isinstance(value, dict | list | tuple) or repr(value) in message:
        return f"{key}: {message}"
    return f"{key}: {message} (got {'nothing' if value is None else _brief.repr(value)})"


def _pool_spec_hint(path: tuple[str | int, ...]) -> str:
    is_pool = "pool_spec" in schema.at(path[:-1]).get("properties", ())
    if is_pool:
        return " Karpenter's other fields go in pool_spec or class_spec: see docs/node-pools.md."
    return ""


def _suggestion(path: tuple[str | int, ...]) -> str:
    """Returns a sentence that suggests which setting an unknown key was meant to be."""
    name = str(path[-1])
    siblings = list(schema.at(path[:-1]).get("properties", ()))
    if "." in name:
        return "In a file or a section, nest the parts instead of joining them with dots."
    if f"{name}s" in siblings:
        return f"Did you mean {name}s?"
    if elsewhere := [key for key in schema.dotted_keys() if key.rpartition(".")[2] == name]:
        places = [key if "." in key else f"{key}, at the top level" for key in elsewhere]
        return f"Did you mean {' or '.join(places)}?"
    if meant := closest(name, siblings):
        return f"Did you mean {meant}?"
    return f"Choose from {', '.join(siblings)}."
