"""Tests wait on conditions."""

import os
import signal
import socket
import time


def until(condition, what, timeout=120):
    """Returns the condition's first true value. One that costs more CPU is asked less often."""
    deadline = time.monotonic() + timeout
    while True:
        before = time.thread_time()
        if value := condition():
            return value
        if time.monotonic() > deadline:
            raise AssertionError(f"waited {timeout} s for {what() if callable(what) else what}")
        time.sleep(min(max(0.05, 50 * (time.thread_time() - before)), 0.3))


def freeze(child):
    """On a busy machine, a process's other threads can go on working for a while after SIGSTOP is sent."""
    child.send_signal(signal.SIGSTOP)
    os.waitid(os.P_PID, child.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)


def free_port():
    """Left in TIME_WAIT: for a minute it is offered to nobody, yet a server can bind it (SO_REUSEADDR)."""
    with socket.create_server(("127.0.0.1", 0)) as server, socket.create_connection(server.getsockname()):
        server.accept()[0].close()
        return server.getsockname()[1]


def listening(host, port):
    with socket.socket() as probe:
        return probe.connect_ex((host, port)) == 0
