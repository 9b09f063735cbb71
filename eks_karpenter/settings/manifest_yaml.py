"""Reads a manifest's YAML as kubectl does, where PyYAML alone would read it differently."""

import re
from typing import Any, BinaryIO

import yaml

_TAG = "tag:yaml.org,2002:"
# Maps a phrase in a PyYAML error to the advice that is added to the error.
_CURES = {r"character '\t'": "replace the tab with spaces", "duplicate anchor": "rename one of the two"}


def documents(file: BinaryIO) -> list[Any]:
    """Returns the file's non-empty YAML documents. Raises ValueError, with the line if that is known."""
    try:
        return [document for document in yaml.load_all(file, _Loader) if document is not None]
    except yaml.MarkedYAMLError as error:
        line = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        problem = ", ".join(filter(None, [error.context, error.problem]))
        cures = [cure for phrase, cure in _CURES.items() if phrase in problem]
        raise ValueError(line + ": ".join([problem, *cures])) from None
    except yaml.reader.ReaderError as error:
        raise ValueError(f"not UTF-8 text, at position {error.position}") from None
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


class _Loader(yaml.SafeLoader):
    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        """Reads each key as text, and refuses a repeated key.

        A repeated key usually means a missing `---`. PyYAML would keep the last value and lose an object.
        """
        node = super().compose_mapping_node(anchor)
        pairs = {}
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise _error(key, "a key must be a plain name: put text that starts with { or [ in quotes")
            if key.value in pairs:
                between = ", or put `---` between two objects" if key.start_mark.column == 0 else ""
                raise _error(key, f"{key.value} appears twice: keep one{between}")
            is_merge = key.tag == _TAG + "merge"
            pairs[key.value] = (key if is_merge else yaml.ScalarNode(_TAG + "str", key.value), value)
        node.value = list(pairs.values())
        return node

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        kind = node.tag.removeprefix(_TAG)
        # PyYAML gives special types to dates, `=`, `<<` and times such as 12:30. Kubernetes reads text.
        if kind in ("timestamp", "value", "merge") or (kind in ("int", "float") and ":" in node.value):
            return node.value
        if kind not in ("map", "seq", "str", "int", "float", "bool", "null"):
            raise _error(node, f"Kubernetes has no values of the type {kind}: remove the tag")
        try:
            return super().construct_object(node, deep)
        except (ValueError, LookupError):
            raise _error(node, f"the value is no {kind}: correct it, or put it in quotes") from None


# kubectl also reads 0o17 and 1e3 as numbers, which PyYAML would take for text.
_Loader.add_implicit_resolver(_TAG + "int", re.compile(r"0o[0-7]+$"), ["0"])
_Loader.add_implicit_resolver(
    _TAG + "float",
    re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]{1,2})?$"),
    list("-+.0123456789"),
)


def _error(node: yaml.Node, problem: str) -> yaml.YAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark)
