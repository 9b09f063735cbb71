"""Validates an add-on's configuration against the JSON Schema that EKS publishes for the add-on."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

from etcd_agent.common.spelling import closest
from platform_app.cli.commands.doctor.results import Problem
from platform_app.cli.deploying.not_made import NotMade

if TYPE_CHECKING:
    from jsonschema import ValidationError

TYPE_DESCRIPTIONS = {
    "string": "text in quotes",
    "integer": "a whole number",
    "number": "a number",
    "boolean": "true or false",
    "array": "a list",
    "object": "a section of `key: value` lines",
}


def schema_problems(configuration: Any, schema: str, *, setting: str, addon: str) -> Iterator[Problem]:
    """Yields a Problem for each way in which the configuration violates the schema.

    The messages use `setting`, the configuration's path in the settings, and `addon`, the add-on's name and
    version.
    """
    try:
        errors = _errors(configuration, json.loads(schema))
    except Exception as error:
        # A vendor's schema may be invalid, and jsonschema has no single exception type for that.
        raise NotMade(f"The schema that EKS gives for {addon} cannot be used here: {error}.") from error
    for violation in errors:
        yield from _problems_for(violation, _path(setting, violation.absolute_path), addon)


def _errors(configuration: Any, schema: Any) -> list["ValidationError"]:
    # These libraries are imported here because they load slowly, and no other command needs them.
    from jsonschema import Draft201909Validator, exceptions, validators
    from referencing import Registry

    # EKS supports JSON Schema drafts up to 2019-09, so a schema that names no draft is read as that one. The
    # empty registry stops jsonschema from downloading a remote $ref.
    validator = validators.validator_for(schema, default=Draft201909Validator)(schema, registry=Registry())
    return [exceptions.best_match([error]) or error for error in validator.iter_errors(configuration)]


def _path(setting: str, parts: Iterable[str | int]) -> str:
    return setting + "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in parts)


def _problems_for(error: Any, path: str, addon: str) -> Iterator[Problem]:
    if error.validator == "additionalProperties":
        known, patterns = error.schema.get("properties", {}), error.schema.get("patternProperties", {})
        for key in error.instance:
            if key not in known and not any(re.search(pattern, key) for pattern in patterns):
                yield Problem(f"{addon} has no setting {path}.{key}.", _suggestion(key, known))
    elif error.validator == "type":
        types = [error.validator_value] if isinstance(error.validator_value, str) else error.validator_value
        yield Problem(
            f"{addon} refuses {json.dumps(error.instance)} in {path}.",
            f"Make it {' or '.join(TYPE_DESCRIPTIONS.get(name, name) for name in types)}.",
        )
    else:
        yield Problem(f"{addon} refuses {path}: {error.message}.", "Correct that setting.")


def _suggestion(key: str, known: Iterable[str]) -> str:
    if meant := closest(key, known):
        return f"Remove it, or rename it to {meant}."
    return f"Remove it, or choose from {', '.join(sorted(known))}." if known else "Remove it."
