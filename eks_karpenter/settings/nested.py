"""Reads Helm values, specs and manifests, in which any level may be missing or of the wrong type."""

from typing import Any


def at(value: Any, *path: str) -> Any:
    """Returns the value at `path`, or None if there is none."""
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def dig(value: Any, *path: str) -> Any:
    """Returns the value at `path`, or an empty mapping if that value is missing or falsy."""
    return at(value, *path) or {}


def items(value: Any, key: str) -> list[Any]:
    """Returns the list under `key`, or an empty list if there is none."""
    inner = at(value, key)
    return inner if isinstance(inner, list) else []


def mapping(value: Any, *path: str) -> dict[str, Any]:
    """Returns the mapping at `path`, or an empty one. Null values are left out, because Helm removes them."""
    inner = at(value, *path)
    return {key: item for key, item in inner.items() if item is not None} if isinstance(inner, dict) else {}
