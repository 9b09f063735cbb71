"""Parses the values of --time, --since and --until."""

import contextlib
import re
from argparse import ArgumentTypeError
from datetime import datetime

# Only these forms are accepted, because `datetime.fromisoformat` misreads others. For example, it reads
# 2020-01-31_09-15 as 09:00 in the zone -15:00.
UNAMBIGUOUS = re.compile(
    r"""
    (?P<local> \d{4}-\d\d-\d\d [T\ ] \d\d:\d\d (:\d\d ([.,]\d+)?)?
             | \d{8} T \d{6} )
    \ ?
    (?P<zone> Z | [+-] (0\d|1[0-4]) :? (00|30|45) )
    """,
    re.ASCII | re.VERBOSE,
)


def zoned_time(text: str) -> datetime:
    if match := UNAMBIGUOUS.fullmatch(text.upper()):
        with contextlib.suppress(ValueError):
            return datetime.fromisoformat(match["local"] + match["zone"])
    raise ArgumentTypeError(
        f"{text!r} is not a time with a zone: write it like 2027-01-31T09:30:00Z or 2027-01-31T10:30:00+01:00"
    )
