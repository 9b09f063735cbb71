"""What the settings models expect at each key."""

from collections.abc import Iterator
from typing import Any

from platform_app.settings.model import Settings

Schema = dict[str, Any]
ROOT: Schema = Settings.model_json_schema()


def child(schema: Schema, key: str | int) -> Schema:
    """Empty where anything goes, as inside Helm values, and where the key is unknown."""
    if "properties" in schema:
        return _resolve(schema["properties"].get(key, {}))
    patterned = next(iter(schema.get("patternProperties", {}).values()), None)
    inner = schema.get("items") or patterned or schema.get("additionalProperties")
    return _resolve(inner) if isinstance(inner, dict) else {}


def is_optional(schema: Schema, key: str) -> bool:
    """Whether `null` unsets the key."""
    return {"type": "null"} in schema.get("properties", {}).get(key, {}).get("anyOf", ())


def at(path: tuple[str | int, ...]) -> Schema:
    schema = ROOT
    for key in path:
        schema = child(schema, key)
    return schema


def dotted_keys(schema: Schema = ROOT, prefix: str = "") -> Iterator[str]:
    """Every dotted key that reaches a setting or a section."""
    for key in schema.get("properties", {}):
        yield prefix + key
        yield from dotted_keys(child(schema, key), f"{prefix}{key}.")


def _resolve(schema: Schema) -> Schema:
    if "$ref" in schema:
        return _resolve(ROOT["$defs"][schema["$ref"].rpartition("/")[2]])
    options = [option for option in schema.get("anyOf", ()) if option.get("type") != "null"]
    return _resolve(options[0]) if len(options) == 1 else schema
