"""Network namespaces with no name, so that each ends with its last user. Entering one moves one thread."""

import contextlib
import ctypes
import os
from pathlib import Path

CLONE_NEWNET = 0x40000000
CURRENT = Path("/proc/thread-self/ns/net")
libc = ctypes.CDLL(None, use_errno=True)


def _check(result):
    if result != 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


@contextlib.contextmanager
def _returning():
    with CURRENT.open() as before:
        try:
            yield
        finally:
            _check(libc.setns(before.fileno(), CLONE_NEWNET))


def create():
    """Returns an open file that keeps the new namespace alive."""
    with _returning():
        _check(libc.unshare(CLONE_NEWNET))
        return CURRENT.open()


@contextlib.contextmanager
def entered(namespace):
    """Sockets, threads and processes made in this block belong to that namespace."""
    with _returning():
        _check(libc.setns(namespace.fileno(), CLONE_NEWNET))
        yield


def inside(namespace):
    return entered(namespace) if namespace else contextlib.nullcontext()
