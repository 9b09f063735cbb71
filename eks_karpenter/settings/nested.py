"""Reads Helm values, specs and manifests, in which any level may be missing or of the wrong type."""

from typing import Any


def at(value: Any, *path: str) -> Any:
    """The value at that path, or None."""
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def dig(value: Any, *path: str) -> Any:
    """The value at that path, or an empty mapping."""
    return at(value, *path) or {}


def items(value: Any, key: str) -> list[Any]:
    """The list under that key, or an empty one."""
    found = at(value, key)
    return found if isinstance(found, list) else []


def mapping(value: Any, *path: str) -> dict[str, Any]:
    """The mapping at that path without its nulls, which Helm removes, or an empty one."""
    found = at(value, *path)
    return {key: item for key, item in found.items() if item is not None} if isinstance(found, dict) else {}
