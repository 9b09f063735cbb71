"""The entry point of the kubectl Lambda function.

This package handles `eks.manifests` and the charts that have the `Owned` property. It passes every other
request on to CDK's own handler.
"""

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
"""How many seconds before Lambda's time limit the handler gives up.

CDK's provider function, which forwards the answer to CloudFormation, has the same 15-minute limit but started
earlier.
"""

# The function's other layers install helm, kubectl and aws in these folders.
os.environ["PATH"] = f"/opt/helm:/opt/kubectl:/opt/awscli:{os.environ['PATH']}"


class _OutOfTime(BaseException):
    """Raised when the handler reaches its deadline.

    It is not an `Exception`, because CDK's handler catches those during a deletion and reports success.
    """


def handler(event: dict[str, Any], context: Any) -> Any:
    """Handles one CloudFormation request, and raises Failure shortly before Lambda's time limit.

    If Lambda timed out instead, CloudFormation would get no answer and would wait for an hour.
    """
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
        # Keep CDK's handler from deleting a release or objects that have moved into the settings. A failed
        # check is ignored, because CDK's handler lets a deletion succeed when the cluster is unreachable.
        with suppress(Failure):
            if event["ResourceType"] == CHART and ChartRequest(event, shell).was_taken_over():
                return None
            if event["ResourceType"] == CDK_MANIFEST:
                event["ResourceProperties"]["Manifest"] = json.dumps(manifests.not_listed(event, shell))
    cdk_handler = import_module("index").handler
    return cdk_handler(event, context)


@contextmanager
def _advice_for_a_rollback(event: dict[str, Any], shell: Shell) -> Iterator[None]:
    """Adds recovery instructions to a Failure that is raised while an update is being rolled back.

    After a failed rollback, the stack accepts no deployment until somebody completes the rollback.
    """
    try:
        yield
    except Failure as failure:
        advice = ""
        # If the stack's status cannot be read, report the original failure without advice.
        with suppress(Failure):
            if event["RequestType"] == "Update" and stack.is_rolling_back(event, shell):
                stack_name = event["StackId"].split("/")[1]
                command = f"cdk rollback {stack_name}"
                advice = (
                    f"\nRemove the cause and run `{command}`. If the change cannot be undone, keep it with "
                    f"`{command} --orphan {event['LogicalResourceId']}`, and deploy its settings again."
                )
        raise Failure(f"{failure}{advice}") from None
