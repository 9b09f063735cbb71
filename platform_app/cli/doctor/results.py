"""What a check can find. A check that yields none of these has passed."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from botocore.exceptions import BotoCoreError, ClientError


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


class NotMade(Exception):
    """The check, or a part of it, could not be made. Raise it to end the check, or yield it to go on."""


Result = Problem | Caution | NotMade
Results = Iterator[Result]


@contextmanager
def asking_aws() -> Iterator[None]:
    """Turns any failure of a call to AWS into NotMade."""
    try:
        yield
    except ClientError as error:
        details = error.response.get("Error", {})
        answer = ": ".join(filter(None, [details.get("Code"), details.get("Message")]))
        raise NotMade(f"AWS answered {error.operation_name} with {answer.rstrip('.')}.") from error
    except BotoCoreError as error:
        raise NotMade(f"{str(error).rstrip('.')}.") from error


def attempt(results: Results) -> Results:
    """Keeps what a check found before it had to end. Wrap a part of a check in it, and the rest goes on."""
    try:
        with asking_aws():
            yield from results
    except NotMade as reason:
        yield reason
