"""The v2 keys, which no etcd snapshot holds: dumped whole, with their folders and TTLs."""

import gzip
import time
import zlib
from collections.abc import Iterable
from typing import Any, Literal
from urllib.parse import quote

import urllib3

from etcd_agent.runtime.backup.plan import NoBackup
from etcd_agent.runtime.etcd.client import Etcd
from etcd_agent.runtime.vault.bucket import Missing, Vault
from etcd_agent.runtime.vault.catalog import Corrupt, V2Dump
from etcd_agent.runtime.vault.record import StoredModel


class Keys(StoredModel):
    format: Literal[1] = 1
    index: int = 0
    nodes: tuple[dict[str, Any], ...] = ()
    """As the v2 API lists them."""

    def encode(self) -> bytes:
        return gzip.compress(self.model_dump_json().encode())


def decode(body: bytes) -> Keys:
    try:
        text = gzip.decompress(body)
    except (OSError, EOFError, zlib.error) as error:
        raise Corrupt("its checksum does not match") from error
    if not text:
        raise Corrupt("it is empty")
    return Keys.model_validate_json(text)


def newest(vault: Vault, generation: int, bad: set[str]) -> Keys:
    """Adds the dumps that are damaged to `bad`."""
    for dump in sorted(V2Dump.listed(vault, generation), reverse=True):
        if dump.key not in bad:
            try:
                return decode(vault.get(dump.key))
            except (Corrupt, Missing):
                bad.add(dump.key)
    raise NoBackup(f"the vault has no usable v2 keys for generation {generation}")


def index(etcd: Etcd) -> int:
    return int(_request(etcd, "HEAD", "/").headers["X-Etcd-Index"])


def read(etcd: Etcd) -> Keys:
    """This member's own copy, so it needs no quorum."""
    reply = _request(etcd, "GET", "/", recursive="true")
    return Keys(index=int(reply.headers["X-Etcd-Index"]), nodes=reply.json()["node"].get("nodes", []))


def write(etcd: Etcd, nodes: Iterable[dict[str, Any]]) -> None:
    """Each key gets the TTL that it had left."""
    for node in nodes:
        fields = {"dir": "true"} if node.get("dir") else {"value": node.get("value", "")}
        ttl = max(node.get("ttl", 1), 1) if "expiration" in node else None
        began = time.monotonic()
        _request(etcd, "PUT", node["key"], **fields, **({"ttl": str(ttl)} if ttl else {}))
        write(etcd, node.get("nodes", ()))
        # etcd 3.5 sets a folder's TTL only as it makes it. One that expires half filled comes back with none.
        if ttl and time.monotonic() - began >= ttl:
            _request(etcd, "DELETE", node["key"], recursive="true")


def _request(etcd: Etcd, method: str, key: str, **fields: str) -> urllib3.BaseHTTPResponse:
    path = "/v2/keys" + quote(key)
    if method == "PUT":
        reply = etcd.http.request_encode_body(method, path, fields, encode_multipart=False)
    else:
        reply = etcd.http.request(method, path, fields=fields)
    if reply.status >= 300 and (method, reply.status) != ("DELETE", 404):
        raise OSError(f"the v2 API answered {method} with {reply.status}")
    return reply
