"""Holds an add-on's configuration to the JSON Schema that EKS gives for it."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

from etcd_agent.common.spelling import closest
from platform_app.cli.commands.doctor.results import Problem
from platform_app.cli.deploying.asking import NotMade

if TYPE_CHECKING:
    from jsonschema import ValidationError

TYPES = {
    "string": "text in quotes",
    "integer": "a whole number",
    "number": "a number",
    "boolean": "true or false",
    "array": "a list",
    "object": "a section of `key: value` lines",
}


def schema_problems(configuration: Any, schema: str, *, setting: str, addon: str) -> Iterator[Problem]:
    """`setting` is the configuration's path in the settings, and `addon` is a name with its version."""
    try:
        errors = _errors(configuration, json.loads(schema))
    except Exception as error:  # The schema is a vendor's, and the library has no one error for a bad one.
        raise NotMade(f"The schema that EKS gives for {addon} cannot be used here: {error}.") from error
    for each in errors:
        yield from _described(each, _path(setting, each.absolute_path), addon)


def _errors(configuration: Any, schema: Any) -> list["ValidationError"]:
    # These take long to import, and no other command needs them.
    from jsonschema import Draft201909Validator, exceptions, validators
    from referencing import Registry

    # EKS takes drafts up to 2019-09. Without a registry, the library would download a remote $ref.
    validator = validators.validator_for(schema, default=Draft201909Validator)(schema, registry=Registry())
    return [exceptions.best_match([error]) or error for error in validator.iter_errors(configuration)]


def _path(setting: str, parts: Iterable[str | int]) -> str:
    return setting + "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in parts)


def _described(error: Any, path: str, addon: str) -> Iterator[Problem]:
    if error.validator == "additionalProperties":
        known, patterns = error.schema.get("properties", {}), error.schema.get("patternProperties", {})
        for key in error.instance:
            if key not in known and not any(re.search(pattern, key) for pattern in patterns):
                yield Problem(f"{addon} has no setting {path}.{key}.", _suggestion(key, known))
    elif error.validator == "type":
        types = [error.validator_value] if isinstance(error.validator_value, str) else error.validator_value
        yield Problem(
            f"{addon} refuses {json.dumps(error.instance)} in {path}.",
            f"Make it {' or '.join(TYPES.get(each, each) for each in types)}.",
        )
    else:
        yield Problem(f"{addon} refuses {path}: {error.message}.", "Correct that setting.")


def _suggestion(key: str, known: Iterable[str]) -> str:
    if meant := closest(key, known):
        return f"Remove it, or rename it to {meant}."
    return f"Remove it, or choose from {', '.join(sorted(known))}." if known else "Remove it."
