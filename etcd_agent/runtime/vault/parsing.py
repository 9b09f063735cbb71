"""Parses the vault's JSON objects, and distinguishes a damaged object from one in a newer format."""

from typing import TypeVar

from pydantic import BaseModel, ValidationError

from etcd_agent.runtime.errors import AgentError, Corrupt

Stored = TypeVar("Stored", bound=BaseModel)


class LaterFormat(AgentError):
    """The object is in a newer format than this code can read. It must not be treated as damaged."""


class Unreadable(AgentError):
    """An object is damaged. The message names the object and the cure."""


class FormatOnly(BaseModel, strict=True):
    format: int


def parse(model: type[Stored], body: bytes, name: str) -> Stored:
    """Returns the body as an instance of `model`, or raises LaterFormat or Corrupt.

    The error's message never quotes the body, which may hold users' data.
    """
    try:
        version = FormatOnly.model_validate_json(body).format
        if version > model.model_fields["format"].default:
            raise LaterFormat(f"{name} is in format {version}, of a later release: upgrade etcd-eks-platform")
        return model.model_validate_json(body)
    except ValidationError as error:
        path = error.errors()[0]["loc"]
        raise Corrupt(
            f"its field `{path[0]}` is missing or wrong" if path else "it is not a whole JSON object"
        ) from error


def parse_object(model: type[Stored], body: bytes, key: str, cure: str) -> Stored:
    """Parses as `parse` does, but reports damage as Unreadable, with the object's key and the cure.

    Use this for an object such as the record, for which no other object can substitute.
    """
    try:
        return parse(model, body, key)
    except Corrupt as error:
        raise Unreadable(f"{key} is damaged ({error}): {cure}") from error
