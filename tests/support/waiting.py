"""Helpers for waiting on conditions, processes and ports, so that tests need no fixed sleeps."""

import os
import signal
import socket
import time


def until(condition, what, timeout=120):
    """Polls `condition` and returns its first true value. Raises AssertionError after `timeout` seconds.

    `what` names the awaited thing in the error, and may be a function. The more CPU a condition uses, the
    less often it is polled.
    """
    deadline = time.monotonic() + timeout
    while True:
        before = time.thread_time()
        if value := condition():
            return value
        if time.monotonic() > deadline:
            raise AssertionError(f"waited {timeout} s for {what() if callable(what) else what}")
        time.sleep(min(max(0.05, 50 * (time.thread_time() - before)), 0.3))


def freeze(child):
    """Sends SIGSTOP to a child process, and waits until the child has stopped.

    On a busy machine, a process's threads can keep running for a while after the signal is sent.
    """
    child.send_signal(signal.SIGSTOP)
    os.waitid(os.P_PID, child.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)


def free_port():
    """Returns a free loopback port that the kernel will not offer to anyone else for a minute.

    The port is left in TIME_WAIT, which reserves it. A server that sets SO_REUSEADDR can still bind it.
    """
    with socket.create_server(("127.0.0.1", 0)) as server, socket.create_connection(server.getsockname()):
        server.accept()[0].close()
        return server.getsockname()[1]


def listening(host, port):
    with socket.socket() as probe:
        return probe.connect_ex((host, port)) == 0
