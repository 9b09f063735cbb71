"""Whether DNS may still send clients to this member's address."""

import math
import socket
import time
from urllib.parse import urlsplit

from etcd_agent.runtime.config import AgentConfig

CHECK_SECONDS = 1


class DnsListing:
    """The thread that calls `check` owns its state. While the resolver fails, `listed` stays as it was."""

    def __init__(self, config: AgentConfig, address: str) -> None:
        self._host, self._ttl = str(urlsplit(config.endpoint).hostname), config.dns_ttl_seconds
        self._address = address
        self._listed_at = -math.inf
        self.listed = self._ttl > 0

    def check(self) -> None:
        if not self._ttl:
            return
        if self._address in self._resolve():
            self._listed_at = time.monotonic()
        # Another zone's resolver may have cached the address just before this one's forgot it.
        self.listed = time.monotonic() - self._listed_at < self._ttl + CHECK_SECONDS

    def _resolve(self) -> list[str]:
        try:
            return socket.gethostbyname_ex(f"{self._host}.")[2]
        except socket.gaierror as error:
            if error.errno in (socket.EAI_NONAME, socket.EAI_NODATA):
                return []
            raise
