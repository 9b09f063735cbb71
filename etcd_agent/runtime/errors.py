"""Separates expected errors from bugs, and puts both into words."""

import traceback
from pathlib import Path

import grpc
from boto3.exceptions import Boto3Error
from botocore.exceptions import BotoCoreError, ClientError
from pydantic import ValidationError
from urllib3.exceptions import HTTPError

ROOT = Path(__file__).parent


class AgentError(Exception):
    """A failure that the agent itself detects. Its message holds no key or value."""


class LostRace(AgentError):
    """Another agent acted first. That is routine while several start at once."""


class Corrupt(AgentError):
    """A file or an object is damaged."""


EXPECTED = (
    *(AgentError, OSError, ValidationError),
    *(grpc.RpcError, HTTPError, Boto3Error, BotoCoreError, ClientError),
)
GRPC_FAILURES = {
    grpc.StatusCode.UNAVAILABLE: "etcd is unavailable",
    grpc.StatusCode.DEADLINE_EXCEEDED: "etcd did not answer in time",
    grpc.StatusCode.CANCELLED: "the call to etcd was cancelled",
}


def describe(error: Exception) -> str:
    if not isinstance(error, EXPECTED):
        return type(error).__name__  # Its message could quote a key or a value.
    if isinstance(error, grpc.RpcError):
        return f"{GRPC_FAILURES.get(error.code(), 'etcd refused the call')}: {error.details()}"
    return f"{type(error).__name__}: {error}"


def details(error: Exception) -> dict[str, str]:
    """For the log. An unexpected error also gets `bug_at`, the last line of the agent that it passed."""
    if isinstance(error, EXPECTED):
        return {"error": describe(error)}
    frames = traceback.extract_tb(error.__traceback__)
    last = [frame for frame in frames if Path(frame.filename).is_relative_to(ROOT)][-1]
    return {"error": describe(error), "bug_at": f"{Path(last.filename).relative_to(ROOT)}:{last.lineno}"}
