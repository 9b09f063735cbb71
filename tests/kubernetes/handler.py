"""Runs the EKS stack's kubectl Lambda function locally, against a test's API server.

The code comes from the synthesized assets: CDK's handler and this project's layer.
"""

import contextlib
import functools
import json
import os
import signal
import subprocess
import sys
import threading
import uuid
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

from tests.kubernetes.deployer import CHART
from tests.support.synth import resources, synthesize
from tests.support.tools import search_path, tool

STACK = "arn:aws:cloudformation:us-east-1:000000000000:stack/platform-eks/1"
ROLLBACK_CLEANUP = "UPDATE_ROLLBACK_COMPLETE_CLEANUP_IN_PROGRESS"
# A stand-in for Lambda's runtime. Its arguments are the entry point and the time limit in seconds. It reads
# the event from stdin, and prints the function's answer as its last line.
RUNTIME = """
import importlib, json, sys, time, types
end = time.monotonic() + float(sys.argv[2])
context = types.SimpleNamespace(get_remaining_time_in_millis=lambda: int((end - time.monotonic()) * 1000))
module, name = sys.argv[1].split(".")
try:
    answer = getattr(importlib.import_module(module), name)(json.load(sys.stdin), context)
except Exception as error:
    answer = {"errorMessage": str(error)}
print()
print(json.dumps(answer))
"""
# A stand-in for the `aws` command, which answers only the calls that the function is expected to make.
AWS = f"""#!/bin/sh
case "$*" in
  "eks update-kubeconfig "*) cp "$CLUSTER_KUBECONFIG" "${{6:-$KUBECONFIG}}" ;;
  "cloudformation describe-stacks --stack-name={STACK}"*" --output=json")
    printf '{{"Stacks": [{{"StackStatus": "%s"}}]}}' "$STACK_STATUS" ;;
  *" get-login-password --region="*) echo "password of $1 in ${{3#--region=}}" ;;
  *) echo "unexpected call: aws $*" >&2; exit 1 ;;
esac
"""


def helm(*arguments, values=""):
    result = subprocess.run([tool("helm"), *arguments], input=values, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout


class HandlerError(AssertionError):
    """The function raised an error. The message is the reason that CloudFormation would receive."""


class Handler:
    """Invokes the function with the events that CloudFormation and CDK's provider framework would send.

    Tests can set two attributes. `waits` keeps a chart's `Wait` property, which is otherwise removed because
    no node exists to run the chart's pods. `seconds` is Lambda's time limit, after which the function is
    killed.
    """

    def __init__(self, plane, folder, repository):
        self.folder, self.repository = folder, repository
        self.waits, self.seconds = False, 900
        self._resources, self._undo = {}, {}
        assembly = synthesize()
        template = assembly.templates["eks"]
        (function,) = (
            item for item in resources(template, "AWS::Lambda::Function").values() if "Layers" in item
        )
        layers = [
            template["Resources"][layer["Ref"]]["Properties"]["Content"] for layer in function["Layers"]
        ]
        code, *unpacked = (
            assembly.folder / f"asset.{asset['S3Key'].removesuffix('.zip')}"
            for asset in [function["Code"], *layers]
        )
        self._entry_point = function["Handler"]
        (folder / "aws").write_text(AWS)
        (folder / "aws").chmod(0o755)
        self.environment = {
            "PATH": os.pathsep.join([str(folder), search_path()]),
            "PYTHONPATH": os.pathsep.join(map(str, [code, *(layer / "python" for layer in unpacked)])),
            "PYTHONDONTWRITEBYTECODE": "1",
            "HOME": str(folder),
            "TEST_OUTDIR": str(folder),
            "CLUSTER_KUBECONFIG": str(plane.kubeconfig),
        }

    def install(self, chart, *, id=None):
        """Creates the chart's resource, or updates the resource if it exists.

        `chart` holds the resource's properties. `id` is its logical id, which defaults to the release's name.
        """
        id = id or chart["Release"]
        if id in self._resources:
            old = self._resources[id][1]
            self._undo[id] = lambda: self._update(id, old, "UPDATE_ROLLBACK_IN_PROGRESS")
            self._update(id, chart, "UPDATE_IN_PROGRESS")
        else:
            # If the creation fails, a rollback has nothing to send: CDK's provider framework answers the
            # Delete request itself, without calling the function.
            self._undo[id] = lambda: None
            answer = self._send_chart("Create", id, "UPDATE_IN_PROGRESS", ResourceProperties=chart)
            self._resources[id] = answer.get("PhysicalResourceId", str(uuid.uuid4())), chart
            self._undo[id] = lambda: self.uninstall(chart, id=id, stack_status=ROLLBACK_CLEANUP)

    def roll_back(self, chart, *, id=None):
        """Undoes the chart's last `install`, as CloudFormation does when this or a later resource fails."""
        self._undo.pop(id or chart["Release"])()

    def uninstall(self, chart, *, id=None, stack_status="UPDATE_COMPLETE_CLEANUP_IN_PROGRESS"):
        id = id or chart["Release"]
        physical_id, chart = self._resources.pop(id)
        self._send_chart("Delete", id, stack_status, physical_id, ResourceProperties=chart)

    def remember(self, chart):
        """Adds the chart's resource to the stack with a random physical id, without calling the function."""
        self._resources[chart["Release"]] = str(uuid.uuid4()), chart

    def invoke(self, event, stack_status="UPDATE_IN_PROGRESS"):
        """Runs the function on one event and returns its answer, or raises HandlerError.

        `stack_status` is what the function is told if it asks CloudFormation about the stack.
        """
        with subprocess.Popen(
            [sys.executable, "-c", RUNTIME, self._entry_point, str(self.seconds)],
            env=self.environment | {"STACK_STATUS": stack_status},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        ) as process:
            try:
                output, errors = process.communicate(json.dumps({"StackId": STACK} | event), self.seconds)
            finally:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
        assert process.returncode == 0, errors
        answer = json.loads(output.splitlines()[-1]) or {}
        if "errorMessage" in answer:
            raise HandlerError(answer["errorMessage"])
        return answer

    def _update(self, id, chart, stack_status):
        physical_id, old = self._resources[id]
        # Store the new properties before sending them. If the update fails, the rollback must send them as
        # its OldResourceProperties, as CloudFormation does.
        self._resources[id] = physical_id, chart
        answer = self._send_chart(
            "Update", id, stack_status, physical_id, ResourceProperties=chart, OldResourceProperties=old
        )
        assert answer.get("PhysicalResourceId", physical_id) == physical_id, "the release would be deleted"

    def _send_chart(self, request, id, stack_status, physical_id=None, **properties):
        """Sends a chart's event, with the test's repository in place of the chart's own."""
        event = {"RequestType": request, "ResourceType": CHART, "LogicalResourceId": id}
        if physical_id:
            event["PhysicalResourceId"] = physical_id
        for key, chart in properties.items():
            event[key] = {
                name: "true" if value is True else value
                for name, value in chart.items()
                if name != "Wait" or self.waits
            } | {"Repository": self.repository}
        return self.invoke(event, stack_status)


class _Files(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


@contextlib.contextmanager
def handler(plane, folder, charts):
    """Yields a `Handler` that installs every chart from a Helm repository on loopback.

    `charts` lists the folders of the charts that the repository serves.
    """
    served = folder / "repository"
    served.mkdir(parents=True)
    helm("package", *charts, f"--destination={served}")
    helm("repo", "index", served)
    with ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(_Files, directory=served)) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            yield Handler(plane, folder, f"http://127.0.0.1:{server.server_port}")
        finally:
            server.shutdown()
