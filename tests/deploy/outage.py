"""Simulates the outage of one AWS region, with a proxy in front of the emulator."""

import contextlib
import http.client
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit


@contextlib.contextmanager
def without_region(aws, region):
    """Runs a proxy that drops every request that is signed for `region`, and forwards the rest.

    Yields the proxy's URL, and a list that collects the Authorization header of each dropped request.
    """
    dropped = []

    class Proxy(BaseHTTPRequestHandler):
        def forward(self):
            if f"/{region}/" in self.headers.get("Authorization", ""):
                dropped.append(self.headers["Authorization"])
                return
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            with contextlib.closing(http.client.HTTPConnection(urlsplit(aws.url).netloc)) as emulator:
                emulator.request(self.command, self.path, body, dict(self.headers))
                reply = emulator.getresponse()
                self.send_response_only(reply.status)
                for name, value in reply.getheaders():
                    if name.lower() != "transfer-encoding":
                        self.send_header(name, value)
                self.send_header("Connection", "close")
                self.end_headers()
                self.wfile.write(reply.read())

        do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = forward

    with ThreadingHTTPServer(("127.0.0.1", 0), Proxy) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", dropped
        finally:
            server.shutdown()
