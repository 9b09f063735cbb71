"""The kubectl Lambda's entry point. It takes `eks.manifests` and `Owned` charts, and CDK takes the rest."""

import json
import os
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from . import manifests, stack
from .request import ChartRequest
from .shell import Failure, Shell

CHART = "Custom::AWSCDK-EKS-HelmChart"
CDK_MANIFEST = "Custom::AWSCDK-EKS-KubernetesResource"
SECONDS_TO_ANSWER = 30
"""CDK's other function, which passes the answer on, started earlier and has the same 15 minutes."""

os.environ["PATH"] = (
    f"/opt/helm:/opt/kubectl:/opt/awscli:{os.environ['PATH']}"  # The function's other layers.
)


class _OutOfTime(BaseException):
    """Not an `Exception`, because CDK's handler reports a deletion as done after any of those."""


def handler(event: dict[str, Any], context: Any) -> Any:
    """Fails before Lambda's time is up. Given no answer, CloudFormation would wait for an hour."""
    seconds = context.get_remaining_time_in_millis() / 1000 - SECONDS_TO_ANSWER
    signal.signal(signal.SIGALRM, _raise_out_of_time)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        with TemporaryDirectory() as folder:
            return _dispatch(event, context, Shell(Path(folder), deadline=time.monotonic() + seconds))
    except _OutOfTime:
        raise Failure(
            f"The kubectl handler gave up after {seconds:.0f} s. A deletion can be waiting for a finalizer, "
            "such as that of a node whose pods cannot be evicted. Remove the cause, and try again."
        ) from None
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


def _raise_out_of_time(*_: object) -> None:
    raise _OutOfTime


def _dispatch(event: dict[str, Any], context: Any, shell: Shell) -> Any:
    if event["ResourceType"] == manifests.RESOURCE_TYPE:
        with _advice_for_a_rollback(event, shell):
            return manifests.answer(event, shell)
    if event["ResourceType"] == CHART and "Owned" in event["ResourceProperties"]:
        with _advice_for_a_rollback(event, shell):
            return ChartRequest(event, shell).answer()
    if event["RequestType"] == "Delete":
        with suppress(Failure):  # CDK lets a deletion succeed when the cluster cannot be reached.
            if event["ResourceType"] == CHART and ChartRequest(event, shell).was_taken_over():
                return None
            if event["ResourceType"] == CDK_MANIFEST:
                event["ResourceProperties"]["Manifest"] = json.dumps(manifests.not_listed(event, shell))
    return import_module("index").handler(event, context)


@contextmanager
def _advice_for_a_rollback(event: dict[str, Any], shell: Shell) -> Iterator[None]:
    """A stack whose rollback has failed takes no deployment until somebody finishes that rollback."""
    try:
        yield
    except Failure as failure:
        advice = ""
        with suppress(Failure):  # The first error is the one to report.
            if event["RequestType"] == "Update" and stack.is_rolling_back(event, shell):
                command = f"cdk rollback {event['StackId'].split('/')[1]}"
                advice = (
                    f"\nRemove the cause and run `{command}`. If the change cannot be undone, keep it with "
                    f"`{command} --orphan {event['LogicalResourceId']}`, and deploy its settings again."
                )
        raise Failure(f"{failure}{advice}") from None
