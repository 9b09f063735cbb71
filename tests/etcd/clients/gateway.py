"""A client of etcd's JSON gateway."""

import base64
import tempfile
from pathlib import Path

import urllib3

from etcd_agent.runtime.names import CLIENT_PORT
from tests.etcd.clients.secret import write_files


def post(bed, secret, path, body, token=None, task=None):
    """Posts over a new connection. Returns the reply, or None if etcd refuses the certificate."""
    ca, cert, key = write_files(secret, Path(tempfile.mkdtemp(dir=bed.folder)) / "files")
    address, headers = (task or bed.tasks[0]).address, {"Authorization": token} if token else {}
    with urllib3.HTTPSConnectionPool(address, CLIENT_PORT, ca_certs=ca, cert_file=cert, key_file=key) as pool:
        try:
            return pool.request("POST", f"/v3/{path}", json=body, headers=headers, timeout=10, retries=False)
        except (urllib3.exceptions.SSLError, urllib3.exceptions.ProtocolError):
            return None


def log_in(bed, secret):
    """Logs in with the secret's user name and password. Returns the token, or None if that fails."""
    reply = post(
        bed, secret, "auth/authenticate", {"name": secret["username"], "password": secret["password"]}
    )
    return reply.json()["token"] if reply and reply.status == 200 else None


def put(bed, secret, token, key, task=None):
    """Writes the key with an empty value, and returns the HTTP status."""
    return post(bed, secret, "kv/put", {"key": base64.b64encode(key).decode()}, token, task).status


def admitted(bed, secret):
    """Returns the tasks that accept the secret's certificate on a new connection."""
    return [task for task in bed.tasks if post(bed, secret, "kv/range", {"key": "AA=="}, task=task)]
