"""JSON that holds keys and values. It is plain ASCII, so it is safe on a terminal."""

import base64
import json
from collections.abc import Iterable, Mapping


def lossless(name: str, data: bytes) -> dict[str, str]:
    """The field `name` if the bytes are UTF-8, and otherwise `name_base64`."""
    try:
        return {name: data.decode()}
    except UnicodeDecodeError:
        return {f"{name}_base64": base64.b64encode(data).decode()}


def print_list(rows: Iterable[Mapping[str, object]]) -> None:
    """Prints each row as it comes, on a line of its own."""
    before = "["
    for row in rows:
        print(f"{before}\n  {json.dumps(row)}", end="")
        before = ","
    print("[]" if before == "[" else "\n]")
