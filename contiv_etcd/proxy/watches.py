"""The server to which HAProxy passes watch requests.

It runs an event loop in its own thread. No other thread touches the watches or the history, so they need no
lock.
"""

import asyncio
import contextlib
import resource
import socket
import threading
from collections.abc import Awaitable
from concurrent.futures import Future
from pathlib import Path

from .history import History
from .relay import Relay
from .upstream import CONNECTION_ERRORS, Head, Members

SOCKET = "watches.sock"


class WatchServer(contextlib.AbstractContextManager["WatchServer"]):
    def __init__(self) -> None:
        # Raise the limit on open files: each watch takes two sockets, and a container's soft limit can be as
        # low as 1,024.
        _, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard_limit, hard_limit))
        Path(SOCKET).unlink(missing_ok=True)
        self._listener = socket.socket(socket.AF_UNIX)
        self._listener.bind(SOCKET)
        self._listener.listen()
        self._members, self._history = Members(), History()
        self._stopped: Future[None] = Future()
        # Mark the future as running, so that the server's thread cannot cancel it when `_race` ends.
        # `__exit__` could not set the result of a cancelled future.
        self._stopped.set_running_or_notify_cancel()
        self.thread = threading.Thread(target=asyncio.run, args=(self._serve(),), daemon=True)
        self.thread.start()

    def __exit__(self, *_: object) -> None:
        self._stopped.set_result(None)
        self.thread.join()

    async def _serve(self) -> None:
        server = await asyncio.start_unix_server(self._accept, sock=self._listener, backlog=socket.SOMAXCONN)
        with contextlib.closing(server):
            await _race(self._history.follow(self._members), asyncio.wrap_future(self._stopped))

    async def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.closing(writer), contextlib.suppress(*CONNECTION_ERRORS, asyncio.CancelledError):
            relay = Relay(await Head.read(reader), writer, self._members, self._history)
            # `reader.read()` returns when the client hangs up, and that cancels the relay.
            await _race(relay.run(), reader.read())


async def _race(*jobs: Awaitable[object]) -> None:
    """Runs the jobs until one ends, and cancels the rest. Raises the exception of a job that failed."""
    tasks = [asyncio.ensure_future(job) for job in jobs]
    try:
        ended, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        for task in ended:
            task.result()
    finally:
        for task in tasks:
            task.cancel()
