"""Runs the kubectl Lambda of a synthesized stack, CDK's code and our layer, against a test's API server."""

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
    """Its text is the reason that CloudFormation would be given."""


class Handler:
    """Sends the function what CloudFormation and CDK's provider framework would.

    A chart's properties lose `Wait` unless `waits` is set, as no node is there to run a pod. The function is
    killed after `seconds`, as Lambda would kill it.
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
        """CloudFormation knows a chart by its logical id, which is by default its release's name."""
        id = id or chart["Release"]
        if id in self._resources:
            old = self._resources[id][1]
            self._undo[id] = lambda: self._update(id, old, "UPDATE_ROLLBACK_IN_PROGRESS")
            self._update(id, chart, "UPDATE_IN_PROGRESS")
        else:
            self._undo[id] = lambda: None  # The framework answers the deletion after a failed creation.
            answer = self._send_chart("Create", id, "UPDATE_IN_PROGRESS", ResourceProperties=chart)
            self._resources[id] = answer.get("PhysicalResourceId", str(uuid.uuid4())), chart
            self._undo[id] = lambda: self.uninstall(chart, id=id, stack_status=ROLLBACK_CLEANUP)

    def roll_back(self, chart, *, id=None):
        """Undoes the chart's last `install`, whether that failed or a later resource did."""
        self._undo.pop(id or chart["Release"])()

    def uninstall(self, chart, *, id=None, stack_status="UPDATE_COMPLETE_CLEANUP_IN_PROGRESS"):
        id = id or chart["Release"]
        physical_id, chart = self._resources.pop(id)
        self._send_chart("Delete", id, stack_status, physical_id, ResourceProperties=chart)

    def remember(self, chart):
        """Gives the stack a resource whose physical id the function did not choose."""
        self._resources[chart["Release"]] = str(uuid.uuid4()), chart

    def invoke(self, event, stack_status="UPDATE_IN_PROGRESS"):
        """Returns the function's answer."""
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
        self._resources[id] = physical_id, chart  # A failed update is rolled back from its own properties.
        answer = self._send_chart(
            "Update", id, stack_status, physical_id, ResourceProperties=chart, OldResourceProperties=old
        )
        assert answer.get("PhysicalResourceId", physical_id) == physical_id, "the release would be deleted"

    def _send_chart(self, request, id, stack_status, physical_id=None, **properties):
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
    """`charts` are folders, served from one repository that stands for every chart's own."""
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
