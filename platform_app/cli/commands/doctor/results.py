"""What a check can find. A check that yields none of these has passed."""

from collections.abc import Iterator
from dataclasses import dataclass

from platform_app.cli.deploying.asking import NotMade, asking_aws


@dataclass(frozen=True)
class Problem:
    """The deployment would fail."""

    what: str
    cure: str


@dataclass(frozen=True)
class Caution:
    """The deployment can succeed, but the user should know this."""

    what: str
    cure: str


Result = Problem | Caution | NotMade
Results = Iterator[Result]


def attempt(results: Results) -> Results:
    """Keeps what a check found before it had to end. Wrap a part of a check in it, and the rest goes on."""
    try:
        with asking_aws():
            yield from results
    except NotMade as reason:
        yield reason
