"""The results that a check can yield. A check that yields nothing has passed."""

from collections.abc import Iterator
from dataclasses import dataclass

from platform_app.cli.deploying.not_made import NotMade, aws_errors_as_not_made


@dataclass(frozen=True)
class Problem:
    """A finding that would make the deployment fail, with the way to fix it."""

    what: str
    cure: str


@dataclass(frozen=True)
class Caution:
    """A finding that the user should know of, although the deployment can succeed."""

    what: str
    cure: str


Result = Problem | Caution | NotMade
Results = Iterator[Result]


def attempt(results: Results) -> Results:
    """Yields `results`. If they raise NotMade or an AWS error, yields a NotMade as the last result.

    A check wraps each of its independent parts in this function, so that a failed call to AWS ends only that
    part.
    """
    try:
        with aws_errors_as_not_made():
            yield from results
    except NotMade as reason:
        yield reason
