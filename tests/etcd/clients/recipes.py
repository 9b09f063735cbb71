"""Runs the programs in tests/clients/recipes, which use the files in examples/recipes.

Each program takes three arguments: its form, a prefix for its keys, and a file that holds the secret. The
form is `recipe`, or `naive` for the client that a user would write without the recipe.

A program prints one line for each event, with three fields: the kind, the time in milliseconds, and the
revision or 0. The kinds are `wrote` and `failed` for a write, `saw` and `compacted` for the watch, and `lost`
for the lease.
"""

import contextlib
import json
import os
import re
import signal
import subprocess
import time
from typing import NamedTuple

from tests.support.intrinsics import REGION
from tests.support.tools import ROOT, TOOLS, tool, unavailable
from tests.support.waiting import freeze, until

LANGUAGES = ("java", "python", "node")
PROGRAMS, INSTALLED = ROOT / "tests/clients/recipes", TOOLS / "recipes"
# The JVM options that the comment in the Java recipe tells users to set.
JVM_OPTIONS = re.findall(r"-D[\w.]+=\d+", (ROOT / "examples/recipes/java/Etcd.java").read_text())


class Line(NamedTuple):
    what: str
    moment: float
    revision: int


class Program(contextlib.ExitStack):
    def __init__(self, bed, kind, form="recipe"):
        super().__init__()
        if not INSTALLED.with_suffix(".installed").exists():
            unavailable("the recipes' libraries are missing: run `make recipes`")
        self.name = f"{kind}-{form}"
        self.prefix = f"/{self.name}/"
        self._output, self._log, secret = (
            bed.folder / f"{self.name}.{end}" for end in ("out", "log", "json")
        )
        secret.write_text(json.dumps(bed.secret()))
        environment = bed.aws.environment() | {
            "PATH": os.environ["PATH"],
            "PYTHONPATH": str(ROOT / "examples/recipes/python"),
            "AWS_REGION": REGION,
            "ETCD_SECRET": json.loads(bed.stack.environment["AGENT_CLIENTS"])["default"],
        }
        command = bed.network.command([*_command(kind, form), form, self.prefix, secret])
        with self._output.open("w") as output, self._log.open("w") as log:
            self.process = self.enter_context(
                subprocess.Popen(command, env=environment, stdin=subprocess.PIPE, stdout=output, stderr=log)
            )
        self.callback(self.process.kill)

    def lines(self, *wanted, since=0):
        assert self.process.poll() is None, self._story()
        fields = map(str.split, self._output.read_text().split("\n")[:-1])
        lines = (Line(what, int(moment) / 1000, int(revision)) for what, moment, revision in fields)
        return [line for line in lines if line.what in wanted and line.moment > since]

    def next(self, *wanted, since=None):
        """Waits for and returns the first line of a `wanted` kind after `since`, which defaults to now."""
        since = since or time.time()
        return until(lambda: self.lines(*wanted, since=since), lambda: f"{wanted} of {self._story()}")[0]

    def _story(self):
        return f"{self.name}\n{self._log.read_text()[-2000:]}"


class Function(Program):
    """The Lambda recipe's program. As on Lambda, its process is frozen between invocations."""

    def __init__(self, bed, form="recipe"):
        super().__init__(bed, "lambda", form)

    def invoke(self):
        """Invokes the handler once, and returns whether its write succeeded."""
        now = time.time()
        self.process.send_signal(signal.SIGCONT)
        os.write(self.process.stdin.fileno(), b"\n")
        line = self.next("wrote", "failed", since=now)
        freeze(self.process)
        return line.what == "wrote"


def _command(kind, form):
    match kind:
        case "java":
            options = JVM_OPTIONS if form == "recipe" else []
            libraries = f"{INSTALLED}/java:{INSTALLED}/java/*"
            # Turn off the JVM's optimizing compiler, which would take CPU from the etcd members.
            return [tool("java"), *options, "-XX:TieredStopAtLevel=1", "--class-path", libraries, "Drill"]
        case "python":
            return [INSTALLED / "python/bin/python", PROGRAMS / "drill.py"]
        case "node":
            return [tool("node"), PROGRAMS / "drill.mjs"]
        case "lambda":
            return [tool("node"), PROGRAMS / "invoke.mjs"]
