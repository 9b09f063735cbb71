"""Reads YAML as its author meant it: `1.30` and `012345678901` stay text where a setting is text."""

import re
from typing import Any

import yaml

from platform_app.settings.schema import Schema, child

# Aliases can make a small file stand for a huge one.
MOST_VALUES = 50_000
DEEPEST = 50
TAG = "tag:yaml.org,2002:"
SCRIPT = "userData"
# As a number, a version such as 1.30 would become 1.3.
VERSION_ENDING_IN_ZERO = re.compile(r"[1-9]\d*\.[1-9]\d*0")
NO_CHARACTER = "an escape stands for no Unicode character: correct it, or use single quotes"


def parse(source: str | bytes, schema: Schema) -> Any:
    """Raises yaml.YAMLError."""
    loader = _Loader(source)
    try:
        node = loader.get_single_node()
        return loader.construct_document(loader.expected(node, schema, depth=0)) if node else {}
    except RecursionError:
        raise yaml.YAMLError(f"it is nested more than {DEEPEST} deep") from None
    except (ValueError, OverflowError):  # The scanner gives chr() whatever number follows \U.
        raise yaml.MarkedYAMLError(problem=NO_CHARACTER, problem_mark=loader.get_mark()) from None


class _Loader(yaml.SafeLoader):
    values = 0

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        """PyYAML's constructors fail in a different way for each type."""
        try:
            value = super().construct_object(node, deep)
            if isinstance(value, int):
                repr(value)  # Python reads a hexadecimal number of any length, but will not print one.
            return value
        except (ValueError, LookupError, ArithmeticError):
            kind = node.tag.removeprefix(TAG)
            raise _error(node, f"the value does not fit its !!tag, {kind}: correct it, or quote it") from None

    def construct_scalar(self, node: yaml.ScalarNode | yaml.MappingNode) -> str:
        """Joins the surrogate pairs that JSON writes. Half of one could be put in no template."""
        try:
            return str(super().construct_scalar(node)).encode("utf-16", "surrogatepass").decode("utf-16")
        except UnicodeDecodeError:
            raise _error(node, NO_CHARACTER) from None

    def expected(self, node: yaml.Node, schema: Schema, depth: int) -> yaml.Node:
        """A copy of `node` whose scalars have the types that `schema` asks for."""
        self.values += 1
        if self.values > MOST_VALUES or depth > DEEPEST:
            raise _error(
                node, f"it holds more than {MOST_VALUES} values, or is nested more than {DEEPEST} deep"
            )
        if isinstance(node, yaml.MappingNode):
            return yaml.MappingNode(node.tag, self._pairs(node, schema, depth + 1), node.start_mark)
        if isinstance(node, yaml.SequenceNode):
            items = [self.expected(item, child(schema, 0), depth + 1) for item in node.value]
            return yaml.SequenceNode(node.tag, items, node.start_mark)
        kind = node.tag.removeprefix(TAG)
        takes_anything = schema.get("type") == "object" and not child(schema, "")
        if kind == "null" and ("properties" in schema or takes_anything):  # All its lines are commented out.
            return yaml.MappingNode(TAG + "map", [])
        if kind in ("int", "float") and ":" in node.value and not schema:  # Helm does not read 12:30 as 750.
            return _text(node)
        if kind == "float" and not schema and VERSION_ENDING_IN_ZERO.fullmatch(node.value):
            return _text(node)
        # Whole numbers are left to pydantic too, for which 010 is ten and not eight.
        if kind == "timestamp" or (
            kind in ("int", "float", "bool") and schema.get("type") in ("string", "integer")
        ):
            return _text(node)
        return node

    def _pairs(self, node: yaml.MappingNode, schema: Schema, depth: int) -> list[tuple[yaml.Node, yaml.Node]]:
        pairs = {}
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise _error(key, "a key must be a plain name")
            if key.value in pairs:
                raise _error(key, f"{key.value} appears twice: keep one")
            if key.tag == TAG + "merge":
                inner = {"items": schema} if isinstance(value, yaml.SequenceNode) else schema
                pairs[key.value] = (key, self.expected(value, inner, depth))
            elif key.value == SCRIPT and _is_folded(key, value):
                raise _error(key, f"write `{SCRIPT}: |`, or YAML joins its lines and drops those with #")
            else:
                pairs[key.value] = (_text(key), self.expected(value, child(schema, key.value), depth))
        return list(pairs.values())


def _is_folded(key: yaml.Node, value: yaml.Node) -> bool:
    is_plain = isinstance(value, yaml.ScalarNode) and not value.style
    return is_plain and value.end_mark.line > key.start_mark.line


def _text(node: yaml.Node) -> yaml.ScalarNode:
    return yaml.ScalarNode(TAG + "str", node.value, node.start_mark)


def _error(node: yaml.Node, problem: str) -> yaml.YAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark)
