"""Creates and enters Linux network namespaces.

The namespaces have no names, so the kernel removes each when nothing uses it any more. Entering a namespace
moves only the calling thread.
"""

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
    """Creates a network namespace, and returns an open file that keeps the namespace alive."""
    with _returning():
        _check(libc.unshare(CLONE_NEWNET))
        return CURRENT.open()


@contextlib.contextmanager
def entered(namespace):
    """Enters the namespace for the block. Sockets, threads and processes created in the block stay in it."""
    with _returning():
        _check(libc.setns(namespace.fileno(), CLONE_NEWNET))
        yield


def inside(namespace):
    return entered(namespace) if namespace else contextlib.nullcontext()
