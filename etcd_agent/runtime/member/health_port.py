"""Serves the result of the container's health check over HTTP, for a load balancer.

The two checks must agree, because ECS replaces a task that fails either of them.
"""

import contextlib
import threading
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer

from etcd_agent.runtime import probe


class Handler(BaseHTTPRequestHandler):
    timeout = 10

    def do_GET(self) -> None:
        failed = probe.main("healthy")
        self.send_response_only(HTTPStatus.SERVICE_UNAVAILABLE if failed else HTTPStatus.OK)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def handle(self) -> None:
        with contextlib.suppress(ConnectionError):  # A load balancer may reset the connection.
            super().handle()

    def log_message(self, format: str, *args: object) -> None:
        """Logs nothing. The base class would print plain text, and the agent's log must be JSON."""


# The base class is not HTTPServer, because HTTPServer waits for a reverse DNS lookup of its own address.
class Server(ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True
    request_queue_size = 64  # Each node of the load balancer sends several checks, which can arrive together.


def serve_health(address: str, port: int) -> None:
    """Starts the server in a background thread, unless the port is zero."""
    if port:
        server = Server((address, port), Handler)
        threading.Thread(target=server.serve_forever, args=[None], name="health port", daemon=True).start()
