"""Formats times, sizes, tables, keys and values for the commands' text output."""

import shlex
import sys
from collections.abc import Sequence
from datetime import UTC, datetime


def moment(milliseconds: float) -> str:
    """Formats milliseconds since 1970 as a UTC time, rounded up to a whole second.

    Rounding up lets a user select a backup by giving its printed time to `--time`.
    """
    seconds_rounded_up = -(-milliseconds // 1000)
    return datetime.fromtimestamp(seconds_rounded_up, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def mebibytes(size: int) -> str:
    return f"{size / 2**20:,.1f} MiB"


def warn(problem: str) -> None:
    print(f"Warning: {problem}.", file=sys.stderr)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def table(rows: Sequence[Sequence[object]]) -> None:
    widths = [max(len(str(cell)) for cell in column) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(str(cell).ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())


def escaped(data: bytes) -> str:
    """Returns a key or a value as text that is safe for a terminal, with unprintable bytes escaped."""
    text = data.decode(errors="surrogateescape").replace("\\", "\\\\")
    return text if text.isprintable() else "".join(map(_escaped_character, text))


def _escaped_character(character: str) -> str:
    if character.isprintable():
        return character
    hexadecimal = "".join(f"\\x{byte:02x}" for byte in character.encode(errors="surrogateescape"))
    return {"\n": "\\n", "\t": "\\t"}.get(character, hexadecimal)


def shell_word(data: bytes) -> str:
    """Quotes a key as one shell word, for a command line that the user can paste."""
    if (text := data.decode(errors="surrogateescape")).isprintable():
        return shlex.quote(text)
    return "$'" + escaped(data).replace("'", "\\'") + "'"
