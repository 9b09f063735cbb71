"""Separates expected errors from bugs, and describes both for the log."""

import traceback
from pathlib import Path

import grpc
from boto3.exceptions import Boto3Error
from botocore.exceptions import BotoCoreError, ClientError
from pydantic import ValidationError
from urllib3.exceptions import HTTPError

ROOT = Path(__file__).parent


class AgentError(Exception):
    """A failure that the agent itself detects. Its message must not quote an etcd key or value."""


class LostRace(AgentError):
    """Another agent acted first. That is routine while several start at once."""


class Corrupt(AgentError):
    """A file or an object is damaged."""


EXPECTED = (
    AgentError,
    OSError,
    ValidationError,
    grpc.RpcError,
    HTTPError,
    Boto3Error,
    BotoCoreError,
    ClientError,
)
GRPC_FAILURES = {
    grpc.StatusCode.UNAVAILABLE: "etcd is unavailable",
    grpc.StatusCode.DEADLINE_EXCEEDED: "etcd did not answer in time",
    grpc.StatusCode.CANCELLED: "the call to etcd was cancelled",
}


def describe(error: Exception) -> str:
    if not isinstance(error, EXPECTED):
        # Leave out an unexpected error's message, because it could quote a user's key or value.
        return type(error).__name__
    if isinstance(error, grpc.RpcError):
        return f"{GRPC_FAILURES.get(error.code(), 'etcd refused the call')}: {error.details()}"
    return f"{type(error).__name__}: {error}"


def details(error: Exception) -> dict[str, str]:
    """Returns an error's log fields. A bug also gets `bug_at`, the agent's last line in the traceback."""
    if isinstance(error, EXPECTED):
        return {"error": describe(error)}
    frames = traceback.extract_tb(error.__traceback__)
    last = [frame for frame in frames if Path(frame.filename).is_relative_to(ROOT)][-1]
    return {"error": describe(error), "bug_at": f"{Path(last.filename).relative_to(ROOT)}:{last.lineno}"}
