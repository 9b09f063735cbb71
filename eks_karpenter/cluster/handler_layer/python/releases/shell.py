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
"""CloudFormation refuses an answer of over 4096 bytes, and CDK adds a stack trace to the error."""
ATTEMPTS = 3


class Failure(Exception):
    """CloudFormation shows its text as the reason why the resource failed."""


class Shell:
    """`folder` serves as the programs' home, and `deadline` is a time on the monotonic clock."""

    def __init__(self, folder: Path, *, deadline: float) -> None:
        self.folder, self.deadline = folder, deadline
        self._environment = os.environ | {"HOME": str(folder), "KUBECONFIG": str(folder / "kubeconfig")}

    def run(self, *command: str, stdin: str = "", until: float | None = None) -> str:
        """Returns the command's output, which is never logged: it can hold passwords."""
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
            if "Broken pipe" not in result.stderr:  # CDK's handler retries this passing error too.
                break
        error = result.stderr.strip().encode()[-MAX_ERROR_BYTES:].decode(errors="ignore")
        raise Failure(f"`{' '.join(command[:3])}` failed: {error}")

    def kubectl(self, *arguments: str, objects: list[Object]) -> str:
        """Does nothing if there are no objects, which kubectl would take for an error."""
        if not objects:
            return ""
        return self.run("kubectl", *arguments, "--filename=-", stdin="".join(map(json.dumps, objects)))

    def get(self, *arguments: str) -> list[Object]:
        items: list[Object] = json.loads(self.run("kubectl", "get", *arguments, "--output=json"))["items"]
        return items

    def parse(self, manifest: str) -> list[Object]:
        """The objects in YAML text. Lambda's Python has no YAML parser, so kubectl reads them."""
        if not re.search(r"^(?!---)[ \t]*[^#\s]", manifest, re.MULTILINE):
            return []
        unchanged = ["patch", "--local", "--type=merge", "--patch={}", "--filename=-"]
        lines = self.run("kubectl", *unchanged, r'--output=jsonpath={@}{"\n"}', stdin=manifest)
        return [json.loads(line) for line in lines.split("\n") if line]


def to_yaml(value: Any) -> str:
    """JSON that Helm can read as YAML, in which a surrogate pair such as an emoji's is an error."""
    return re.sub(r"[^ -~]", lambda match: f"\\U{ord(match[0]):08x}", json.dumps(value, ensure_ascii=False))
