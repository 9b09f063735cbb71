"""A stand-in for ECR: an OCI registry on loopback that serves one chart and requires a login."""

import base64
import contextlib
import hashlib
import json
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.tools import tool

MANIFEST = "application/vnd.oci.image.manifest.v1+json"
CONFIG = "application/vnd.cncf.helm.config.v1+json"
CHART = "application/vnd.cncf.helm.chart.content.v1.tar+gzip"


def digest(content):
    return f"sha256:{hashlib.sha256(content).hexdigest()}"


@contextlib.contextmanager
def registry(plane, function, host, password):
    """Serves the chart `one` to clients that log in with `password`.

    Meanwhile, the `helm` on the PATH of `function`, a `Handler`, is a wrapper that replaces `host` in its
    arguments with this registry's address.
    """
    archive = (function.folder / "repository/one-1.0.0.tgz").read_bytes()
    config = json.dumps({"apiVersion": "v2", "name": "one", "version": "1.0.0"}).encode()

    def describe(kind, content):
        return {"mediaType": kind, "digest": digest(content), "size": len(content)}

    manifest = {"schemaVersion": 2, "config": describe(CONFIG, config), "layers": [describe(CHART, archive)]}
    manifest = json.dumps(manifest).encode()
    served = {
        "/v2/": b"{}",
        **{f"/v2/charts/one/manifests/{name}": manifest for name in ("1.0.0", digest(manifest))},
        **{f"/v2/charts/one/blobs/{digest(blob)}": blob for blob in (config, archive)},
    }
    authorization = f"Basic {base64.b64encode(f'AWS:{password}'.encode()).decode()}"

    class Requests(BaseHTTPRequestHandler):
        def do_HEAD(self):
            status = 200 if self.path in served else 404
            status = status if self.headers["Authorization"] == authorization else 401
            body = served[self.path] if status == 200 else b""
            self.send_response(status)
            self.send_header("WWW-Authenticate", 'Basic realm="ecr"')
            self.send_header("Content-Type", MANIFEST if body is manifest else "application/octet-stream")
            self.send_header("Docker-Content-Digest", digest(body))
            self.send_header("Content-Length", len(body))
            self.end_headers()
            return body

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

        def log_message(self, *_):
            pass

    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(plane.ca_file, plane.folder / "server.key")
    with ThreadingHTTPServer(("127.0.0.1", 0), Requests) as server:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        wrapper = function.folder / "helm"
        wrapper.write_text(
            f'#!/bin/bash\nexport SSL_CERT_FILE="{plane.ca_file}"\n'
            f'exec "{tool("helm")}" "${{@/{host}/127.0.0.1:{server.server_port}}}"\n'
        )
        wrapper.chmod(0o755)
        threading.Thread(target=server.serve_forever).start()
        try:
            yield
        finally:
            server.shutdown()
            wrapper.unlink()
