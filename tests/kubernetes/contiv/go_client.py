"""Runs the program in tests/clients/contiv, which uses etcd's v2 Go client as Contiv does."""

import contextlib
import json
import subprocess

from tests.support.tools import tool
from tests.support.waiting import until

# The kinds of task with which the program imitates Contiv's three ways of watching a key.
WATCHES = "service", "state", "lock"


class GoClient(contextlib.ExitStack):
    """One run of the program, which is killed when the context exits.

    Each task has the form `<kind>:<key>`, such as `state:/networks`. The program writes a JSON line to
    `output` for each event, write or error.
    """

    def __init__(self, output, port, *tasks):
        super().__init__()
        self._output, self.tasks = output, tasks
        with output.open("w") as lines:
            command = [tool("contiv-client"), f"http://127.0.0.1:{port}", *tasks]
            self._process = self.enter_context(subprocess.Popen(command, stdout=lines))
        self.callback(self._process.kill)

    def lines(self, task):
        whole = map(json.loads, self._output.read_text().split("\n")[:-1])
        return [line for line in whole if line["task"] == task]

    def values(self, task):
        return [line["value"] for line in self.lines(task) if "error" not in line]

    def errors(self, task):
        return [line["error"] for line in self.lines(task) if "error" in line]

    def events(self, watch, last):
        """Waits until a watch has received `last`, and returns all its values. Fails if the watch failed."""
        until(lambda: last in self.values(watch) or self.errors(watch), f"{last} from {watch}")
        assert not self.errors(watch), f"{watch} was given up: {self.errors(watch)}"
        return self.values(watch)

    def gave_up(self):
        """Waits until every task has reported an error."""
        until(lambda: all(map(self.errors, self.tasks)), "every watch to fail")

    def progress(self, writer):
        """Waits until the task `writer` has completed more than ten further writes."""
        count = len(self.values(writer))
        until(lambda: len(self.values(writer)) > count + 10, "writes through the proxy")
