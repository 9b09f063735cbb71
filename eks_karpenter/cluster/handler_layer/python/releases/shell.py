"""Runs helm, kubectl and aws."""

import json
import os
import re
import subprocess
import time
from pathlib import Path
from typing import Any

Object = dict[str, Any]
"""A Kubernetes object."""

MAX_ERROR_BYTES = 1500
"""How many bytes of a command's error output go into a Failure.

CloudFormation refuses a response of over 4096 bytes, and CDK adds a stack trace to the error.
"""
ATTEMPTS = 3


class Failure(Exception):
    """An expected error. CloudFormation shows its text as the reason why the resource failed."""


class Shell:
    """Runs commands with `folder` as their home and working directory.

    `deadline` is the time, on the monotonic clock, at which the handler gives up.
    """

    def __init__(self, folder: Path, *, deadline: float) -> None:
        self.folder, self.deadline = folder, deadline
        self._environment = os.environ | {"HOME": str(folder), "KUBECONFIG": str(folder / "kubeconfig")}

    def run(self, *command: str, stdin: str = "", until: float | None = None) -> str:
        """Runs a command and returns its standard output without logging it, as it can hold passwords.

        Raises Failure if the command fails, or is still running at the monotonic time `until`.
        """
        print("Running:", *command, flush=True)
        for _ in range(ATTEMPTS):
            try:
                result = subprocess.run(
                    command,
                    input=stdin,
                    capture_output=True,
                    encoding="utf-8",
                    errors="replace",
                    env=self._environment,
                    cwd=self.folder,
                    timeout=until - time.monotonic() if until else None,
                )
            except subprocess.TimeoutExpired:
                raise Failure(
                    f"`{' '.join(command[:3])}` ran out of time. Its hooks and its pods share one limit: "
                    "look for the slow one with `kubectl get events --all-namespaces`."
                ) from None
            print(result.stderr, end="", flush=True)
            if result.returncode == 0:
                return result.stdout
            # Retry only a broken pipe, a transient error that CDK's own handler also retries.
            if "Broken pipe" not in result.stderr:
                break
        error = result.stderr.strip().encode()[-MAX_ERROR_BYTES:].decode(errors="ignore")
        raise Failure(f"`{' '.join(command[:3])}` failed: {error}")

    def kubectl(self, *arguments: str, objects: list[Object]) -> str:
        """Runs kubectl on `objects`. Does nothing for an empty list, which kubectl treats as an error."""
        if not objects:
            return ""
        return self.run("kubectl", *arguments, "--filename=-", stdin="".join(map(json.dumps, objects)))

    def get(self, *arguments: str) -> list[Object]:
        items: list[Object] = json.loads(self.run("kubectl", "get", *arguments, "--output=json"))["items"]
        return items

    def parse(self, manifest: str) -> list[Object]:
        """Returns the objects in YAML text. kubectl parses them, as Lambda's Python has no YAML parser."""
        has_content = re.search(r"^(?!---)[ \t]*[^#\s]", manifest, re.MULTILINE)
        if not has_content:
            return []
        empty_patch = ["patch", "--local", "--type=merge", "--patch={}", "--filename=-"]
        lines = self.run("kubectl", *empty_patch, r'--output=jsonpath={@}{"\n"}', stdin=manifest)
        return [json.loads(line) for line in lines.split("\n") if line]


def to_yaml(value: Any) -> str:
    """Returns `value` as JSON, with YAML's `\\U` escapes for non-ASCII characters, for Helm to read.

    Plain JSON escapes a character such as an emoji as a surrogate pair, which Helm's YAML parser rejects.
    """
    return re.sub(r"[^ -~]", lambda match: f"\\U{ord(match[0]):08x}", json.dumps(value, ensure_ascii=False))
