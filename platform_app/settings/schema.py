"""Looks up what the settings' JSON schema expects at each key."""

from collections.abc import Iterator
from typing import Any

from platform_app.settings.model import Settings

Schema = dict[str, Any]
ROOT: Schema = Settings.model_json_schema()


def child(schema: Schema, key: str | int) -> Schema:
    """Returns the schema of a section's key, a map's value or a list's item.

    The result is empty if the key is unknown, or if any value is allowed, as inside Helm values.
    """
    if "properties" in schema:
        return _resolve(schema["properties"].get(key, {}))
    patterned = next(iter(schema.get("patternProperties", {}).values()), None)
    inner = schema.get("items") or patterned or schema.get("additionalProperties")
    return _resolve(inner) if isinstance(inner, dict) else {}


def is_optional(schema: Schema, key: str) -> bool:
    """Returns whether `null` unsets the key."""
    return {"type": "null"} in schema.get("properties", {}).get(key, {}).get("anyOf", ())


def at(path: tuple[str | int, ...]) -> Schema:
    schema = ROOT
    for key in path:
        schema = child(schema, key)
    return schema


def dotted_keys(schema: Schema = ROOT, prefix: str = "") -> Iterator[str]:
    """Yields the dotted key of every setting and section, except those inside lists and maps."""
    for key in schema.get("properties", {}):
        yield prefix + key
        yield from dotted_keys(child(schema, key), f"{prefix}{key}.")


def _resolve(schema: Schema) -> Schema:
    """Follows a `$ref`, and reduces an optional type to the type itself."""
    if "$ref" in schema:
        return _resolve(ROOT["$defs"][schema["$ref"].rpartition("/")[2]])
    options = [option for option in schema.get("anyOf", ()) if option.get("type") != "null"]
    return _resolve(options[0]) if len(options) == 1 else schema
