import ssl
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
import urllib3

from etcd_agent.runtime.config import DAY
from etcd_agent.runtime.etcd.client import Etcd, Member
from etcd_agent.runtime.tls import authority
from etcd_agent.runtime.tls.certificates import TlsFiles


class IdleTimeout(BaseHTTPRequestHandler):
    """Imitates etcd's peer port closing an idle connection just as the next request arrives."""

    protocol_version = "HTTP/1.1"

    def handle(self):
        self.handle_one_request()
        if not self.close_connection:
            self.rfile.readline()

    def do_GET(self):
        body = b'[{"id": 1, "peerURLs": ["https://10.0.0.1:2380"]}]'
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        if self.close_connection:
            self.send_header("Connection", "close")
        self.end_headers()
        self.wfile.write(body)


@pytest.fixture
def etcd(tmp_path):
    files = TlsFiles(tmp_path)
    files.renew(authority.Authority.create(authority.new_key(), "test"), "127.0.0.1", (), DAY)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(files.member, files.key)
    with HTTPServer(("127.0.0.1", 0), IdleTimeout) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        with Etcd(files, "127.0.0.1", server.server_port, server.server_port) as client:
            yield client
        server.shutdown()


def test_listing_members_never_races_the_idle_timeout(etcd):
    assert etcd.members(timeout=30) == etcd.members(timeout=30) == (Member(1, "10.0.0.1"),)


def test_a_connection_that_is_kept_alive_does(etcd):
    etcd.members(timeout=30, keep_alive=True)
    with pytest.raises(urllib3.exceptions.HTTPError):
        etcd.members(timeout=30, keep_alive=True)
