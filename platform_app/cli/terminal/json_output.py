"""JSON output for etcd's keys and values. The output is plain ASCII, so it is safe on a terminal."""

import base64
import json
from collections.abc import Iterable, Mapping


def lossless(name: str, data: bytes) -> dict[str, str]:
    """Returns `data` as the JSON field `name`, or as `<name>_base64` if the bytes are not UTF-8."""
    try:
        return {name: data.decode()}
    except UnicodeDecodeError:
        return {f"{name}_base64": base64.b64encode(data).decode()}


def print_list(rows: Iterable[Mapping[str, object]]) -> None:
    """Prints a JSON array with one row on each line, without holding all the rows in memory."""
    separator = "["
    for row in rows:
        print(f"{separator}\n  {json.dumps(row)}", end="")
        separator = ","
    print("[]" if separator == "[" else "\n]")
