"""Suggests the name that a user probably meant."""

from collections.abc import Iterable
from difflib import get_close_matches


def closest(name: str, known: Iterable[str]) -> str | None:
    """Returns the known name that is most like `name`, ignoring case, or None if no name is similar."""
    by_lower_case = {each.lower(): each for each in sorted(known)}
    matches = get_close_matches(name.lower(), by_lower_case, n=1)
    return by_lower_case[matches[0]] if matches else None


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """Returns a suggestion to append to an error message, or an empty string if no known name is similar."""
    meant = closest(name, known)
    return f"; did you mean {meant}?" if meant else ""
