"""Serves the demo's `kill` and `wait` requests.

The demo kills its tasks itself, so that no line for the user to paste contains a process id.
"""

import contextlib
import json
import threading
import time
from socketserver import StreamRequestHandler, ThreadingUnixStreamServer

from etcd_agent.runtime.vault.status import read_status
from tests.demo.ask import SOCKET
from tests.demo.narration import say


class Control(ThreadingUnixStreamServer):
    daemon_threads = True

    def __init__(self, bed):
        # Bind by a relative path, because a Unix socket's path is limited to 107 bytes.
        with contextlib.chdir(bed.folder):
            super().__init__(SOCKET, Handler)
        self.bed = bed
        threading.Thread(target=self.serve_forever, daemon=True).start()


class Handler(StreamRequestHandler):
    def handle(self):
        with contextlib.suppress(ConnectionError):  # The user has interrupted the command.
            self.send(exit=self.carry_out(json.loads(self.rfile.readline())))

    def send(self, **reply):
        self.wfile.write(json.dumps(reply).encode() + b"\n")

    def carry_out(self, request):
        """Carries out a request, and returns an error message, or None on success."""
        bed = self.server.bed
        match request:
            case ["kill", "leader"]:
                leader = bed.current_leader()
                return self.kill([leader]) if leader else "No member leads at the moment: try again."
            case ["kill", "all"]:
                return self.kill(bed.tasks) if bed.tasks else "No task runs at the moment: try again."
            case ["wait"]:
                return self.wait()
        return "Usage: `kill leader`, `kill all` or `wait`"

    def kill(self, tasks):
        self.server.bed.kill(*tasks)
        for task in tasks:
            say(task, "KILLED")
        self.send(print=f"Killed {', '.join(task.address for task in tasks)}, disk and all.")

    def wait(self):
        began = time.monotonic()
        try:
            wait_for_rest(self.server.bed)
        except AssertionError:
            return "The cluster has not healed yet: see `status` and the demo's terminal."
        self.send(
            print=f"After {time.monotonic() - began:.0f} s, three members vote and every write is backed up."
        )
        return None


def wait_for_rest(bed):
    bed.until(lambda: _at_rest(bed), "three voters and a complete backup")


def _at_rest(bed):
    """Returns whether the running tasks are the voters, `status` agrees, and the vault holds every write."""
    if not bed.settled():
        return False
    report = read_status(bed.vault)
    if not report or {voter.name for voter in report.voters} != {task.id for task in bed.tasks}:
        return False
    leader = bed.current_leader()
    status = leader and bed.status(leader)
    backed_up = [segment.last for segment in bed.segments()] + [each.revision for each in bed.snapshots()]
    return bool(status) and status.header.revision <= max(backed_up, default=0)
