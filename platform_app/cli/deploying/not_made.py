"""Lets `init` and `doctor` carry on when a call to AWS fails, as when the user lacks a permission."""

from collections.abc import Iterator
from contextlib import contextmanager

from botocore.exceptions import BotoCoreError, ClientError


class NotMade(Exception):
    """The reason why a check, or a part of a check, could not be made.

    A check raises NotMade to stop, or yields it as a result to report the reason and continue.
    """


@contextmanager
def aws_errors_as_not_made() -> Iterator[None]:
    """Turns any failure of a call to AWS into NotMade."""
    try:
        yield
    except ClientError as error:
        details = error.response.get("Error", {})
        answer = ": ".join(filter(None, [details.get("Code"), details.get("Message")]))
        raise NotMade(f"AWS answered {error.operation_name} with {answer.rstrip('.')}.") from error
    except BotoCoreError as error:
        raise NotMade(f"{str(error).rstrip('.')}.") from error
