"""Loads the settings in layers: the defaults, a YAML file, sections in CDK's context, and single keys."""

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
from platform_app.settings.parsing import USER_DATA, parse
from platform_app.settings.problems import SettingsError, describe

DEFAULT_FILE = "settings.yaml"
LARGEST_FILE = 256 * 1024
"""The size limit of a settings file, in bytes."""
# Matches the context keys that are read as settings. CDK's own keys do not match, because they have a colon
# or a hyphen before their first dot.
SETTING_KEY = re.compile(r"\w+(\..*)?")
# A context key counts as a misspelled setting if difflib rates the two names at least this similar.
MIN_SIMILARITY = 0.75
BOUNDARY = "@aws-cdk/core:permissionsBoundary"
# Matches the `com/` in a Kubernetes key such as example.com/team, to refuse a `-c` key that would split it.
DOMAIN_END = re.compile(r"(aws|com|dev|io|net|org|sh)/")
# Matches a lone UTF-16 surrogate, which cannot be encoded as UTF-8.
SURROGATE = re.compile("[\ud800-\udfff]")

Values = dict[str, Any]


def default_file(context: Mapping[str, Any]) -> dict[str, str]:
    """Returns the context that makes the app read settings.yaml, if it exists and no other file is named."""
    present = [name for name in (DEFAULT_FILE, "settings.yml") if os.path.lexists(name)]
    return {"settings": present[0]} if present and "settings" not in context else {}


def load(context: Mapping[str, Any], *, extended: bool = False) -> Settings:
    """Returns the validated settings, or raises a SettingsError that lists every problem.

    `extended` means that the user's app passed an extension to `main`. Such an app may have context keys of
    its own, so keys that resemble no setting are ignored.
    """
    given = {key: value for key, value in context.items() if SETTING_KEY.fullmatch(key)}
    if extended:
        given = {key: value for key, value in given.items() if _resembles_a_setting(key)}
    if garbled := [key for key in given if _has_surrogate([key, given[key]])]:
        raise SettingsError(*(f"{key}: is not Unicode text: type it again" for key in garbled))
    values = _read(str(given.pop("settings"))) if "settings" in given else {}
    unreadable = []
    # Keys with more dots are applied later, so that a single key overrides its section.
    for key in sorted(given, key=lambda key: key.count(".")):
        try:
            values = deep_merge(values, _layer(key, given[key]))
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
    return bool(difflib.get_close_matches(key.partition(".")[0].lower(), names, cutoff=MIN_SIMILARITY))


def _names_a_policy(boundary: object) -> bool:
    """Returns whether the context's permissions boundary is a mapping with a policy's name or ARN.

    CDK silently ignores any other value, such as the text that `-c` gives, and the roles get no boundary.
    """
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
    """Returns `values` with the paths in `eks.manifests` resolved against the settings file's `folder`.

    Paths given with `-c eks.manifests=` do not pass through here, and stay relative to cdk.json's folder.
    """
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
    """Returns one context key as nested settings: `etcd.members=5` becomes `{"etcd": {"members": "5"}}`."""
    path: tuple[str, ...] = ()
    expected = schema.ROOT
    while key:
        # A map of strings, such as tags or labels, has no deeper level. The rest of the key is then one name,
        # even if it has dots.
        is_last = "properties" not in expected and schema.child(expected, key).get("type") == "string"
        if is_last:
            part, key = key, ""
        else:
            part, _, key = key.partition(".")
        # Refuse a key such as a.io/b inside Helm values or Karpenter's specs. They have no schema, so the
        # key's dots would be read as nesting.
        if not expected and DOMAIN_END.match(key):
            raise yaml.YAMLError("-c would split this name at its dots: give its mapping, as in ={a.io/b: c}")
        optional = schema.is_optional(expected, part)
        path = (*path, part)
        expected = schema.child(expected, part)
    if optional and value == "null":
        value = None
    elif isinstance(value, str) and path[-1] != USER_DATA:
        value = _from_text(value, expected)
    for part in reversed(path[1:]):
        value = {part: value}
    return {path[0]: value}


def _from_text(text: str, expected: schema.Schema) -> Any:
    """Converts the text that `-c` gives to what the setting expects: a comma-separated list, or YAML."""
    if expected.get("type") == "array" and not text.lstrip().startswith("["):
        return [item.strip() for item in text.split(",") if item.strip()]
    if expected.get("type") == "string" or not text:
        return text
    return parse(text, expected)


def _with_cli_environment(values: Values) -> Values:
    """Returns `values` with an account and a region filled in, if they are needed to look a VPC up.

    The CDK CLI passes the account and the region of its credentials in environment variables.
    """
    network = values.get("network")
    if not (isinstance(network, dict) and network.get("vpc_id")):
        return values
    unset = [key for key in ("account", "region") if values.get(key) is None]
    return values | {key: os.environ.get(f"CDK_DEFAULT_{key.upper()}") for key in unset}


def _validate(values: Values) -> tuple[Settings, list[str]]:
    """Returns the settings and their problems.

    Invalid values are removed from `values` until the rest is valid, so that the same run can also report the
    conflicts among the remaining settings.
    """
    problems: list[str] = []
    invalid_keys: set[str] = set()
    while True:
        try:
            settings = Settings.model_validate(values)
            break
        except ValidationError as error:
            # Only the first round's errors are reported. Removing an invalid value can cause further errors.
            problems = problems or [describe(detail) for detail in error.errors()]
            for detail in error.errors():
                invalid_keys.add(_remove(values, [str(part) for part in detail["loc"][:2]]))
    return settings, problems + [
        f"{keys[0]}: {message}"
        for keys, message in conflicts(settings)
        if not any(key in invalid_keys or key.partition(".")[0] in invalid_keys for key in keys)
    ]


def _remove(values: Values, path: list[str]) -> str:
    """Removes the key at `path`, or its whole section if the key is not there. Returns what it removed."""
    section = values.get(path[0])
    if len(path) == 2 and isinstance(section, dict) and path[1] in section:
        values[path[0]] = {key: value for key, value in section.items() if key != path[1]}
        return ".".join(path)
    values.pop(path[0], None)
    return path[0]
