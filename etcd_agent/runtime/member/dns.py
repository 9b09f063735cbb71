"""Tracks which members DNS lists under the clients' endpoint."""

import math
import socket
import time
from urllib.parse import urlsplit

from etcd_agent.runtime.config import AgentConfig

CHECK_SECONDS = 1


class DnsListing:
    """The addresses that clients may be getting from DNS. While the resolver fails, the last result stands.

    Only the thread that calls `check` changes the fields.
    """

    def __init__(self, config: AgentConfig, address: str) -> None:
        self._host, self._ttl = str(urlsplit(config.endpoint).hostname), config.dns_ttl_seconds
        self._address = address
        self._listed_at = -math.inf
        self._since: dict[str, float] = {}
        self.listed = self._ttl > 0
        """Whether a client may be given this member's address."""
        self.settled = frozenset[str]()
        """The addresses that DNS has listed for at least one TTL, so that no cached answer lacks them."""

    def check(self) -> None:
        if not self._ttl:
            return
        addresses, now = self._resolve(), time.monotonic()
        if self._address in addresses:
            self._listed_at = now
        # This address counts as listed for one more TTL after it disappears, because another zone's resolver
        # may have cached the old answer just before the change.
        self.listed = now - self._listed_at < self._ttl + CHECK_SECONDS
        self._since = {address: self._since.get(address, now) for address in addresses}
        self.settled = frozenset(
            address for address, since in self._since.items() if now - since >= self._ttl
        )

    def _resolve(self) -> list[str]:
        try:
            return socket.gethostbyname_ex(f"{self._host}.")[2]
        except socket.gaierror as error:
            if error.errno in (socket.EAI_NONAME, socket.EAI_NODATA):
                return []
            raise
