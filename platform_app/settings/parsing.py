"""Parses the settings' YAML by their schema, so that `1.30` stays text where a setting is text."""

import re
from typing import Any

import yaml

from platform_app.settings.schema import Schema, child

# These limits on values and nesting are needed because YAML aliases can expand a small file into a huge one.
MOST_VALUES = 50_000
DEEPEST = 50
TAG = "tag:yaml.org,2002:"
USER_DATA = "userData"
# Matches a version such as 1.30, which would become 1.3 if it were read as a number.
VERSION_ENDING_IN_ZERO = re.compile(r"[1-9]\d*\.[1-9]\d*0")
NO_CHARACTER = "an escape stands for no Unicode character: correct it, or use single quotes"


def parse(source: str | bytes, schema: Schema) -> Any:
    """Returns the values in `source`, with the types that `schema` asks for. Raises yaml.YAMLError."""
    loader = _Loader(source)
    try:
        node = loader.get_single_node()
        return loader.construct_document(loader.with_types(node, schema, depth=0)) if node else {}
    except RecursionError:
        raise yaml.YAMLError(f"it is nested more than {DEEPEST} deep") from None
    except (ValueError, OverflowError):  # PyYAML passes the number in a \U escape to chr() unchecked.
        raise yaml.MarkedYAMLError(problem=NO_CHARACTER, problem_mark=loader.get_mark()) from None


class _Loader(yaml.SafeLoader):
    value_count = 0

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        """Constructs a value, and turns the various errors of PyYAML's constructors into a YAMLError."""
        try:
            value = super().construct_object(node, deep)
            if isinstance(value, int):
                # Python parses a hexadecimal number of any length, but raises ValueError when it prints a
                # huge number. Provoke that error here, where the line is known.
                repr(value)
            return value
        except (ValueError, LookupError, ArithmeticError):
            kind = node.tag.removeprefix(TAG)
            raise _error(node, f"the value does not fit its !!tag, {kind}: correct it, or quote it") from None

    def construct_scalar(self, node: yaml.ScalarNode | yaml.MappingNode) -> str:
        """Returns a scalar's text, with each pair of JSON-style surrogate escapes joined into a character.

        A lone surrogate is refused, because a template cannot hold it.
        """
        try:
            return str(super().construct_scalar(node)).encode("utf-16", "surrogatepass").decode("utf-16")
        except UnicodeDecodeError:
            raise _error(node, NO_CHARACTER) from None

    def with_types(self, node: yaml.Node, schema: Schema, depth: int) -> yaml.Node:
        """Returns a copy of `node` whose scalars have the types that `schema` asks for."""
        self.value_count += 1
        if self.value_count > MOST_VALUES or depth > DEEPEST:
            raise _error(
                node, f"it holds more than {MOST_VALUES} values, or is nested more than {DEEPEST} deep"
            )
        if isinstance(node, yaml.MappingNode):
            return yaml.MappingNode(node.tag, self._typed_pairs(node, schema, depth + 1), node.start_mark)
        if isinstance(node, yaml.SequenceNode):
            items = [self.with_types(item, child(schema, 0), depth + 1) for item in node.value]
            return yaml.SequenceNode(node.tag, items, node.start_mark)
        kind = node.tag.removeprefix(TAG)
        takes_anything = schema.get("type") == "object" and not child(schema, "")
        # YAML reads a section whose lines are all commented out as null. Treat that section as empty.
        if kind == "null" and ("properties" in schema or takes_anything):
            return yaml.MappingNode(TAG + "map", [])
        # The schema is empty inside Helm values. PyYAML reads 12:30 as the base-60 number 750, unlike Helm.
        if kind in ("int", "float") and ":" in node.value and not schema:
            return _text(node)
        if kind == "float" and not schema and VERSION_ENDING_IN_ZERO.fullmatch(node.value):
            return _text(node)
        # Integer settings are passed on as text too: pydantic reads 010 as ten, and PyYAML as octal eight.
        wants_text = schema.get("type") in ("string", "integer")
        if kind == "timestamp" or (kind in ("int", "float", "bool") and wants_text):
            return _text(node)
        return node

    def _typed_pairs(
        self, node: yaml.MappingNode, schema: Schema, depth: int
    ) -> list[tuple[yaml.Node, yaml.Node]]:
        """Returns a mapping's keys as text and its values with their types. Refuses a repeated key."""
        pairs = {}
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise _error(key, "a key must be a plain name")
            if key.value in pairs:
                raise _error(key, f"{key.value} appears twice: keep one")
            if key.tag == TAG + "merge":
                inner = {"items": schema} if isinstance(value, yaml.SequenceNode) else schema
                pairs[key.value] = (key, self.with_types(value, inner, depth))
            elif key.value == USER_DATA and _is_folded(key, value):
                raise _error(key, f"write `{USER_DATA}: |`, or YAML joins its lines and drops those with #")
            else:
                pairs[key.value] = (_text(key), self.with_types(value, child(schema, key.value), depth))
        return list(pairs.values())


def _is_folded(key: yaml.Node, value: yaml.Node) -> bool:
    """Returns whether `value` is unquoted text that runs past its key's line. YAML joins such lines."""
    is_plain = isinstance(value, yaml.ScalarNode) and not value.style
    return is_plain and value.end_mark.line > key.start_mark.line


def _text(node: yaml.Node) -> yaml.ScalarNode:
    return yaml.ScalarNode(TAG + "str", node.value, node.start_mark)


def _error(node: yaml.Node, problem: str) -> yaml.YAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark)
