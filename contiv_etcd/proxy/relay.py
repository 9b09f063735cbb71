"""Relays a v2 watch so that it survives the loss of its member, because Contiv abandons a failed watch.

When a watch ends as an empty 200 response, etcd's Go client repeats it with the same index. That repeat loses
events if the watch had no index, and fails if the index is too old. In those two cases the relay resumes the
watch itself, and the client notices nothing.

A watch waits while no member is up, whereas HAProxy answers other requests with 503.
"""

import asyncio
import contextlib
import posixpath
import random
import re
from urllib.parse import parse_qs, unquote, urlencode

from .history import ETCD_HISTORY_SIZE, History, Watch
from .upstream import CONNECTION_ERRORS, Head, Members

# A retry waits a random time, up to a limit that doubles from the first value to the second. If all of a lost
# member's watches reconnected at once, their TLS handshakes could make other members fail health checks.
FIRST_PAUSE_SECONDS = 0.5
LONGEST_PAUSE_SECONDS = 4
TRUE_VALUES = {"1", "t", "true"}


class Relay:
    """Relays one client's watch request to a member, and to another member if the connection breaks."""

    def __init__(
        self, request: Head, client: asyncio.StreamWriter, members: Members, history: History
    ) -> None:
        self._request, self._client, self._members, self._history = request, client, members, history
        target = request.line.split(" ")[1]
        self._path, _, query = target.partition("?")
        self._query = parse_qs(query, keep_blank_values=True)
        wait_index = self._query.get("waitIndex", [""])[0]
        # 0 means that the client gave no index. A malformed index also counts as 0, and etcd refuses it.
        self._client_index = int(wait_index) if re.fullmatch("[0-9]{1,20}", wait_index) else 0
        self._watch = Watch(
            key=posixpath.normpath(unquote(self._path)).removeprefix("/v2/keys"),
            recursive=self._query.get("recursive", [""])[0].lower() in TRUE_VALUES,
            index=self._client_index,
        )
        self._head_sent = False

    async def run(self) -> None:
        index_at_arrival = self._history.next_index
        pause = FIRST_PAUSE_SECONDS
        with self._history.advancing(self._watch):
            while True:
                with contextlib.suppress(*CONNECTION_ERRORS):
                    return await self._forward_to_member()
                self._start_at_if_unset(index_at_arrival)
                await asyncio.sleep(random.uniform(0, pause))
                pause = min(2 * pause, LONGEST_PAUSE_SECONDS)
                if self._head_sent and self._client_can_repeat():
                    return self._send_body(b"")  # An empty 200 response makes the client repeat the watch.

    async def _forward_to_member(self) -> None:
        """Sends the watch to a member, and passes the member's answer on to the client.

        Raises one of CONNECTION_ERRORS if the watch must be tried again.
        """
        query = self._query | ({"waitIndex": [str(self._watch.index)]} if self._watch.index else {})
        target = f"{self._path}?{urlencode(query, doseq=True)}"
        async with self._members.get(target, self._request.headers) as answer:
            if answer.status == 200:
                self._start_at_if_unset(answer.index + 1)
                self._send_head(answer.head)
                if not (event := await answer.body()):
                    raise EOFError
                self._send_body(event)
            elif not self._head_sent:
                refusal = await answer.body()
                self._send_head(answer.head)
                self._send_body(refusal)
            elif self._client_index:
                # etcd refused the resumed watch, but the client already has the status 200. An empty body
                # makes the client repeat the watch and get the refusal itself. A client that gave no index
                # would miss events by repeating. Such a client gets an unfinished response, and so an error.
                self._send_body(b"")

    def _start_at_if_unset(self, index: int) -> None:
        """Sets the starting index of a watch that has none, so that a retry misses no event."""
        if not self._watch.index:
            self._watch.index = index
            self._history.catch_up(self._watch)

    def _client_can_repeat(self) -> bool:
        """Returns whether the client gave an index that etcd will still have when the client repeats it.

        Only the newer half of etcd's history counts, to allow for changes that are made in the meantime.
        """
        return self._client_index > max(0, self._history.next_index - ETCD_HISTORY_SIZE // 2)

    def _send_head(self, head: Head) -> None:
        if not self._head_sent:
            self._head_sent = True
            self._client.write(head.encode("Transfer-Encoding: chunked", "Connection: close"))

    def _send_body(self, body: bytes) -> None:
        """Sends `body` in HTTP's chunked encoding, and ends the response."""
        chunk = b"%x\r\n%b\r\n" % (len(body), body) if body else b""
        self._client.write(chunk + b"0\r\n\r\n")
