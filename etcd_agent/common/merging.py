"""Merges nested mappings, such as layers of settings or of Helm values."""

from typing import Any


def deep_merge(base: Any, override: Any, *, lists_by_name: bool = False) -> Any:
    """Returns `base` with `override` merged into it.

    Mappings merge key by key. Any other value in `override`, even None, replaces the value in `base`.

    With `lists_by_name`, two lists whose items all have a `name`, such as `env`, also merge. An item in
    `override` then replaces the item of the same name.
    """
    if isinstance(base, dict) and isinstance(override, dict):
        return base | {
            key: deep_merge(base.get(key), value, lists_by_name=lists_by_name)
            for key, value in override.items()
        }
    if lists_by_name and _has_named_items(base) and _has_named_items(override):
        replaced = {item["name"] for item in override}
        return [item for item in base if item["name"] not in replaced] + override
    return override


def _has_named_items(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, dict) and "name" in item for item in value)
