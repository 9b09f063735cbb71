"""`make demo`: installs what the demo needs, runs it, and then removes every process and file that it made.

This file runs before anything is installed, so it imports only the standard library.
"""

import contextlib
import ctypes
import os
import select
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

VENV = Path(__file__).parents[2] / ".venv"
PR_SET_CHILD_SUBREAPER = 36
STOP_SIGNALS = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT}


class Stopped(Exception):
    """The user has stopped the demo, or closed its terminal."""


def main():
    if sys.platform != "linux":
        sys.exit(
            "The demo needs Linux, where all of 127.0.0.0/8 is loopback. Run it in a Linux container or VM."
        )
    node = find_node()
    # Block the stop signals, so that they cannot interrupt the clean-up. `run` checks whether one is pending.
    signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
    # Make this process the parent of orphaned descendants, so that the clean-up finds them all. That includes
    # the tasks, which run in sessions of their own.
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(1))
    folder = tempfile.mkdtemp(prefix="etcd-demo-")
    # A half-installed virtual environment would break the next run, so remove a new one unless it is
    # complete.
    leftovers = {folder} if VENV.exists() else {folder, VENV}
    try:
        print("Installing Python packages in .venv and etcd in .tools, unless they are there.", flush=True)
        if run(["make", "--silent", "demo-install"], {**os.environ, "TMPDIR": folder}):
            return "The demo's packages could not be installed: see the error above."
        leftovers.discard(VENV)
        cluster = [str(VENV / "bin/python"), "-u", "-m", "tests.demo.cluster", folder]
        return run(cluster, isolated_environment(folder, node))
    except Stopped:
        pass
    finally:
        kill_descendants()
        for path in leftovers:
            shutil.rmtree(path, ignore_errors=True)
    with contextlib.suppress(OSError):  # The terminal may have been closed.
        os.write(sys.stdout.fileno(), b"\nThe demo has stopped, and its processes and files are gone.\n")
    return 0


def find_node():
    """Returns Node's real binary, because a version manager's shim fails in the isolated environment."""
    try:
        return subprocess.check_output(["node", "--print", "process.execPath"], text=True).strip()
    except (OSError, subprocess.CalledProcessError):
        sys.exit("The demo needs Node.js, because CDK runs on it. Install it, so that `node` is on the PATH.")


def isolated_environment(folder, node):
    """Returns an environment without the user's AWS settings or proxies. HOME and TMPDIR are `folder`."""
    etcd_bin = os.environ.get("ETCD_BIN")
    return {
        "PATH": os.environ["PATH"],
        "ETCD_BIN": str(Path(etcd_bin).expanduser().resolve()) if etcd_bin else "",
        "HOME": folder,
        "TMPDIR": folder,
        "JSII_NODE": node,
        "AWS_EC2_METADATA_DISABLED": "true",
        "GRPC_ENABLE_FORK_SUPPORT": "0",  # gRPC's fork handlers can crash a child before it calls exec.
    }


def run(command, environment):
    """Runs the command and returns its exit status. Raises Stopped on a stop signal or a closed terminal.

    The command runs in its own session, so Ctrl-C reaches only this process.
    """
    child = os.posix_spawnp(command[0], command, environment, setsid=True, setsigmask=())
    # Detect a closed terminal by polling. If make is the session leader, as under `ssh -t`, only make
    # receives SIGHUP, and it does not pass the signal on.
    hang_up = select.poll()
    hang_up.register(sys.stdout, select.POLLHUP)
    while not hang_up.poll(100) and not signal.sigpending() & STOP_SIGNALS:
        ended, status = os.waitpid(child, os.WNOHANG)
        if ended:
            return os.waitstatus_to_exitcode(status)
    raise Stopped


def kill_descendants():
    """Kills every descendant of this process, one level at a time.

    Only direct children are signalled, because their ids cannot be reused until this process reaps them.
    Their own children then become children of this process, and are killed in the next round.
    """
    while pids := list(children()):
        for pid in pids:
            os.kill(pid, signal.SIGKILL)
        for pid in pids:
            os.waitpid(pid, 0)


def children():
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):  # The process has ended.
            _, parent, *_ = (process / "stat").read_bytes().rpartition(b")")[2].split()
            if int(parent) == os.getpid():
                yield int(process.name)


if __name__ == "__main__":
    sys.exit(main())
