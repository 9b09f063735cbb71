"""The fast way to download the change log goes around boto3, but not around the user's HTTP proxy."""

import select
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import boto3
import pytest

from etcd_agent.runtime.vault.objects import Bucket


class EchoUrl(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Length", str(len(self.path)))
        self.end_headers()
        self.wfile.write(self.path.encode())


@pytest.fixture
def proxy():
    with ThreadingHTTPServer(("127.0.0.1", 0), EchoUrl) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_with_a_proxy_no_download_connects_to_s3_directly(proxy, tmp_path, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as s3:
        endpoint = f"http://127.0.0.1:{s3.getsockname()[1]}"
        monkeypatch.setenv("AWS_ENDPOINT_URL_S3", endpoint)
        monkeypatch.setenv("http_proxy", proxy)
        monkeypatch.setenv("no_proxy", "")
        bucket = Bucket(boto3.Session("id", "secret", region_name="us-east-1"), "vault")

        bucket.download_many({"log/1": tmp_path / "segment"})

        assert (tmp_path / "segment").read_text() == f"{endpoint}/vault/log/1"
        waiting, _, _ = select.select([s3], [], [], 0)
        assert not waiting, "a download went around the proxy"
