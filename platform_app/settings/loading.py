"""Defaults, then a YAML file, then sections in CDK's context, then single keys."""

import difflib
import json
import os
import re
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from etcd_agent.common.merging import deep_merge
from etcd_agent.common.tokens import plain_text
from platform_app.settings import schema
from platform_app.settings.conflicts import conflicts
from platform_app.settings.model import Settings
from platform_app.settings.parsing import SCRIPT, parse
from platform_app.settings.problems import SettingsError, describe

DEFAULT_FILE = "settings.yaml"
LARGEST_FILE = 256 * 1024
# CDK's own context keys have a colon or a hyphen in their first part.
OURS = re.compile(r"\w+(\..*)?")
# A key that is this similar to a setting is taken for a misspelling of it.
SIMILAR = 0.75
BOUNDARY = "@aws-cdk/core:permissionsBoundary"
DOMAIN_END = re.compile(r"(aws|com|dev|io|net|org|sh)/")
SURROGATE = re.compile("[\ud800-\udfff]")

Values = dict[str, Any]


def default_file(context: Mapping[str, Any]) -> dict[str, str]:
    """The context to add, so that the app reads settings.yaml when no other file is named."""
    found = [name for name in (DEFAULT_FILE, "settings.yml") if os.path.lexists(name)]
    return {"settings": found[0]} if found and "settings" not in context else {}


def load(context: Mapping[str, Any], *, extended: bool = False) -> Settings:
    """Raises SettingsError, with every problem. An `extended` app may have context keys of its own."""
    ours = {key: value for key, value in context.items() if OURS.fullmatch(key)}
    if extended:
        ours = {key: value for key, value in ours.items() if _resembles_a_setting(key)}
    if garbled := [key for key in ours if _has_surrogate([key, ours[key]])]:
        raise SettingsError(*(f"{key}: is not Unicode text: type it again" for key in garbled))
    values = _read(str(ours.pop("settings"))) if "settings" in ours else {}
    unreadable = []
    for key in sorted(ours, key=lambda key: key.count(".")):
        try:
            values = deep_merge(values, _layer(key, ours[key]))
        except yaml.YAMLError as error:
            unreadable.append(f"{key}: {_one_line(error)}")
    with plain_text():
        settings, problems = _validate(_with_cli_environment(values))
    if BOUNDARY in context and not _names_a_policy(context[BOUNDARY]):
        problems.append(f'{BOUNDARY}: set it in cdk.json, not with -c, to {{"name": ...}} or {{"arn": ...}}')
    if unreadable or problems:
        raise SettingsError(*unreadable, *problems)
    return settings


def _resembles_a_setting(key: str) -> bool:
    names = ["settings", *Settings.model_fields]
    return bool(difflib.get_close_matches(key.partition(".")[0].lower(), names, cutoff=SIMILAR))


def _names_a_policy(boundary: object) -> bool:
    """CDK ignores any other value, such as the text that `-c` gives, and the roles then get no boundary."""
    return isinstance(boundary, dict) and bool(boundary.get("name") or boundary.get("arn"))


def _has_surrogate(value: object) -> bool:
    return bool(SURROGATE.search(json.dumps(value, ensure_ascii=False, default=str)))


def _read(name: str) -> Values:
    try:
        with Path(name).open("rb") as file:
            source = file.read(LARGEST_FILE + 1)
        if len(source) > LARGEST_FILE:
            raise SettingsError(f"settings: {name} is larger than the limit of {LARGEST_FILE // 1024} KiB")
        values = parse(source, schema.ROOT)
    except OSError as error:
        raise SettingsError(f"settings: cannot read {Path(name).absolute()}: {error.strerror}") from None
    except ValueError:
        raise SettingsError(f"settings: {name!r} cannot be a file's name") from None
    except yaml.YAMLError as error:
        raise SettingsError(f"settings: {name}: {_one_line(error)}") from None
    if not isinstance(values, dict):
        raise SettingsError(f"settings: {name} must hold `key: value` lines, such as `name: platform`")
    if not values:
        print(f"Warning: {name} holds no settings. The defaults deploy every stack.", file=sys.stderr)
    return _with_manifests_in(Path(name).parent, values)


def _with_manifests_in(folder: Path, values: Values) -> Values:
    """A settings file names its manifests relative to itself, wherever CDK runs."""
    match values:
        case {"eks": {"manifests": list(files)}}:
            paths = [str(folder / file) if isinstance(file, str) else file for file in files]
            return values | {"eks": values["eks"] | {"manifests": paths}}
    return values


def _one_line(error: yaml.YAMLError) -> str:
    if isinstance(error, yaml.reader.ReaderError):
        return f"not UTF-8 text, at position {error.position}"
    if isinstance(error, yaml.MarkedYAMLError) and (mark := error.problem_mark):
        problem = ", ".join(filter(None, [error.context, error.problem]))
        is_syntax = isinstance(error, yaml.scanner.ScannerError | yaml.parser.ParserError)
        cure = ". Check the indentation, and put text with *, @, { or `: ` in quotes" if is_syntax else ""
        return f"line {mark.line + 1}, column {mark.column + 1}: {problem}{cure}"
    return str(error)


def _layer(key: str, value: Any) -> Values:
    """`etcd.members`, `"5"` becomes `{"etcd": {"members": "5"}}`."""
    path: tuple[str, ...] = ()
    expected = schema.ROOT
    while key:
        # A map of text has no deeper level, so the dots in a tag's or a label's name are its own.
        is_last = "properties" not in expected and schema.child(expected, key).get("type") == "string"
        part, _, key = (key, "", "") if is_last else key.partition(".")
        if not expected and DOMAIN_END.match(key):
            raise yaml.YAMLError("the dots of a name are not levels: give its mapping, as in ={a.io/b: c}")
        optional = schema.is_optional(expected, part)
        path, expected = (*path, part), schema.child(expected, part)
    if optional and value == "null":
        value = None
    elif isinstance(value, str) and path[-1] != SCRIPT:
        value = _from_text(value, expected)
    for part in reversed(path[1:]):
        value = {part: value}
    return {path[0]: value}


def _from_text(text: str, expected: schema.Schema) -> Any:
    """`-c` gives only text."""
    if expected.get("type") == "array" and not text.lstrip().startswith("["):
        return [item.strip() for item in text.split(",") if item.strip()]
    return text if expected.get("type") == "string" or not text else parse(text, expected)


def _with_cli_environment(values: Values) -> Values:
    """Looking a VPC up needs an account and a region. The CDK CLI passes those of its credentials."""
    network = values.get("network")
    if not (isinstance(network, dict) and network.get("vpc_id")):
        return values
    unset = [key for key in ("account", "region") if values.get(key) is None]
    return values | {key: os.environ.get(f"CDK_DEFAULT_{key.upper()}") for key in unset}


def _validate(values: Values) -> tuple[Settings, list[str]]:
    """Sets wrong values aside, so that conflicts among the rest are reported in the same run."""
    problems: list[str] = []
    wrong: set[str] = set()
    while True:
        try:
            settings = Settings.model_validate(values)
            break
        except ValidationError as error:
            problems = problems or [describe(detail) for detail in error.errors()]
            for detail in error.errors():
                wrong.add(_set_aside(values, [str(part) for part in detail["loc"][:2]]))
    return settings, problems + [
        f"{keys[0]}: {message}"
        for keys, message in conflicts(settings)
        if not any(key in wrong or key.partition(".")[0] in wrong for key in keys)
    ]


def _set_aside(values: Values, path: list[str]) -> str:
    section = values.get(path[0])
    if len(path) == 2 and isinstance(section, dict) and path[1] in section:
        values[path[0]] = {key: value for key, value in section.items() if key != path[1]}
        return ".".join(path)
    values.pop(path[0], None)
    return path[0]
