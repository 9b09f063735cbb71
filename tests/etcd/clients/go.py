"""Runs the program in tests/clients, which uses etcd's Go client."""

import contextlib
import json
import os
import subprocess
import tempfile
import time
from pathlib import Path

from tests.support.tools import tool
from tests.support.waiting import until

WRITERS = 8
MIX = {"get", "put", "swap", "event", "renewal", "renewed", "expired", "mutex", "election"}


class GoClient(contextlib.ExitStack):
    def __init__(self, bed, mode):
        super().__init__()
        self._bed, self._entries = bed, []
        folder = Path(tempfile.mkdtemp(prefix=f"{mode}-", dir=bed.folder))
        self._history, secret = folder / "history.jsonl", folder / "secret.json"
        secret.write_text(json.dumps(bed.secret()))
        command = bed.network.command([tool("go-client"), mode, str(secret)])
        with self._history.open("w") as output, (folder / "log").open("w") as log:
            self.process = self.enter_context(subprocess.Popen(command, stdout=output, stderr=log))
        self.callback(self.process.kill)
        self._reader = self.enter_context(self._history.open("rb"))

    def since(self, moment):
        """Returns the client's history entries that ended after `moment`. history.go defines their fields."""
        assert self.process.poll() is None, "the Go client has exited"
        for line in self._reader.readlines():
            if line.endswith(b"\n"):
                self._entries.append(json.loads(line))
            else:
                self._reader.seek(-len(line), os.SEEK_CUR)
        return [entry for entry in self._entries if entry["ended"] > moment]

    def writing(self):
        """Waits until each writer has completed a new write, which means that its earlier ones have ended."""
        now = time.monotonic()

        def keys():
            return {entry["key"] for entry in self.since(now) if entry["sent"] > now and "error" not in entry}

        self._bed.until(lambda: len(keys()) == WRITERS, "every writer to write")

    def proclaims(self):
        """Waits for an answer to the candidate's next `Proclaim`, and returns whether it still leads."""
        now = time.monotonic()

        def answered():
            # Search the whole history for a refusal, which may have come just before this call. There is no
            # second refusal, because etcd's Go library forgets the candidate's key after the first.
            refused = [entry for entry in self.since(0) if entry.get("error") == "election: not leader"]
            return refused or [each for each in self.since(now) if each["sent"] > now and "error" not in each]

        return "error" not in self._bed.until(answered, "a proclamation")[0]

    def mixing(self):
        """Waits until each kind of work in MIX has succeeded at a new revision, the watch included."""
        now, revision = time.monotonic(), self._bed.status(self._bed.leader()).header.revision

        def missing():
            return MIX - {entry["kind"] for entry in self.since(now) if entry["revision"] > revision}

        until(lambda: not missing(), lambda: f"{missing()} in {self._history}")

    def check(self, loss):
        """Stops a client in "mix" mode, and asserts that its history keeps etcd's guarantees."""
        self.process.terminate()
        assert self.process.wait(60) == 0
        command = [tool("go-client"), "check", self._history, str(loss.kept), str(loss.next)]
        result = subprocess.run(command, capture_output=True, text=True, timeout=300)
        assert result.returncode == 0, f"{result.stderr}in {self._history}"
