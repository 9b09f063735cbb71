"""A question to AWS may go unanswered, as when the user lacks a permission."""

from collections.abc import Iterator
from contextlib import contextmanager

from botocore.exceptions import BotoCoreError, ClientError


class NotMade(Exception):
    """The check, or a part of it, could not be made. Raise it to end the check, or yield it to go on."""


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
