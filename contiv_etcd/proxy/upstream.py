"""A small HTTP client that sends watches to the members. HAProxy picks the member and adds TLS."""

import asyncio
import contextlib
import io
from collections.abc import AsyncIterator
from dataclasses import dataclass
from http.client import HTTPMessage, parse_headers

SOCKET = "members.sock"
# A request raises one of these errors when its member stops, or when no member is up.
CONNECTION_ERRORS = (OSError, EOFError)
# These headers apply to a single connection, so the relay does not forward them.
HOP_HEADERS = {"connection", "content-length", "host", "transfer-encoding"}


@dataclass(frozen=True)
class Head:
    """The first line and the headers of a request or a response."""

    line: str
    headers: HTTPMessage

    @classmethod
    async def read(cls, reader: asyncio.StreamReader) -> "Head":
        line, _, headers = (await reader.readuntil(b"\r\n\r\n")).partition(b"\r\n")
        return cls(line.decode("latin-1"), parse_headers(io.BytesIO(headers)))

    def encode(self, *hop_headers: str) -> bytes:
        headers = (
            f"{name}: {value}" for name, value in self.headers.items() if name.lower() not in HOP_HEADERS
        )
        return "\r\n".join([self.line, *headers, *hop_headers, "", ""]).encode("latin-1")


class Answer:
    """A member's HTTP response. For a watch, etcd sends the head at once and the body at the first event."""

    def __init__(self, head: Head, reader: asyncio.StreamReader) -> None:
        self.head, self._reader = head, reader
        self.status = int(head.line.split()[1])
        self.index = int(head.headers.get("X-Etcd-Index", 0))
        self.complete = False
        """Whether the whole body has been read and the connection can be reused."""

    async def body(self) -> bytes:
        if length := self.head.headers["Content-Length"]:
            body = await self._reader.readexactly(int(length))
        elif "Transfer-Encoding" not in self.head.headers:
            # The body ends when the connection closes. etcd answers a malformed request in this way.
            return await self._reader.read()
        else:
            body = b""
            while size := int(await self._reader.readuntil(b"\r\n"), 16):
                chunk_with_crlf = await self._reader.readexactly(size + 2)
                body += chunk_with_crlf[:size]
            await self._reader.readuntil(b"\r\n")
        self.complete = True
        return body


class Members:
    """Sends requests to the members, and reuses connections because each new one costs a TLS handshake."""

    def __init__(self) -> None:
        self._idle: list[tuple[asyncio.StreamReader, asyncio.StreamWriter]] = []

    @contextlib.asynccontextmanager
    async def get(self, target: str, headers: HTTPMessage) -> AsyncIterator[Answer]:
        reader, writer = self._idle.pop() if self._idle else await asyncio.open_unix_connection(SOCKET)
        answer = None
        try:
            writer.write(Head(f"GET {target} HTTP/1.1", headers).encode("Host: localhost"))
            answer = Answer(await Head.read(reader), reader)
            if answer.status >= 500:
                raise ConnectionError(answer.head.line)
            yield answer
        finally:
            if answer and answer.complete:
                self._idle.append((reader, writer))
            else:
                writer.close()
