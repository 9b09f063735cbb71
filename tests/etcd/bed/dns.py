"""Simulates Cloud Map and the VPC's resolvers. Only the members' DNS name resolves."""

import random
import socket
import struct
import threading
import time
from socketserver import BaseRequestHandler, UDPServer

from tests.etcd.bed.timing import DNS_LAG_SECONDS

# DNS's codes for the record type A and for the response NXDOMAIN.
A, NO_SUCH_NAME = 1, 3


class Dns(UDPServer):
    """A DNS server whose answers lag behind the tasks, as Cloud Map's do.

    It gives the worst case. Tasks see a change as soon as a real resolver could show it, but clients see the
    change a whole TTL later, as if it had just missed their cache.
    """

    def __init__(self, network, name, ttl):
        super().__init__((network.router, 53), Handler)
        self.name, self.ttl, self._router = name, ttl, network.router
        self._history = [(float("-inf"), frozenset())]
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def register(self, tasks):
        """Lists the healthy tasks under the name. If none is healthy, lists them all, as Cloud Map does."""
        listed = frozenset(task.address for task in [each for each in tasks if each.healthy] or tasks)
        if listed != self._history[-1][1]:
            self._history.append((time.monotonic(), listed))

    def addresses(self, asker=None):
        """Returns the addresses that the name resolves to for the address `asker`, or for a client."""
        then = time.monotonic() - DNS_LAG_SECONDS - (self.ttl if asker in (None, self._router) else 0)
        return next(listed for since, listed in reversed(self._history) if since <= then)

    def close(self):
        self.shutdown()
        self.server_close()


class Handler(BaseRequestHandler):
    def handle(self):
        (query, connection), dns = self.request, self.server
        # The queried name follows a 12-byte header and ends with a zero byte. Its type and class follow.
        end = query.index(b"\0", 12) + 1
        ours = b"".join(bytes([len(label)]) + label.encode() for label in [*dns.name.split("."), ""])
        addresses = list(dns.addresses(self.client_address[0])) if query[12:end].lower() == ours else []
        random.shuffle(addresses)
        # 0xC00C is a pointer to the queried name.
        records = [
            struct.pack("!HHHIH", 0xC00C, A, 1, dns.ttl, 4) + socket.inet_aton(address)
            for address in addresses
            if int.from_bytes(query[end : end + 2]) == A
        ]
        # The flags 0x8580 mean an authoritative response, with recursion desired and available.
        header = struct.pack("!HHHHH", 0x8580 | (0 if addresses else NO_SUCH_NAME), 1, len(records), 0, 0)
        connection.sendto(query[:2] + header + query[12 : end + 4] + b"".join(records), self.client_address)
