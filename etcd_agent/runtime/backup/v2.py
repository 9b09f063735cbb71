"""Backs up etcd's v2 keys, which snapshots do not contain. Each dump holds every key, folder and TTL."""

import gzip
import posixpath
import zlib
from collections.abc import Iterable, Iterator
from http import HTTPStatus
from typing import Any, Literal
from urllib.parse import quote

import urllib3

from etcd_agent.runtime.backup.plan import NoBackup
from etcd_agent.runtime.backup.rebuild import Damage, Damaged, blaming
from etcd_agent.runtime.errors import Corrupt
from etcd_agent.runtime.etcd.client import Etcd
from etcd_agent.runtime.etcd.storage.v2_hidden import HiddenKeys, is_hidden
from etcd_agent.runtime.names import RUN_REPAIR
from etcd_agent.runtime.vault.bucket import Vault
from etcd_agent.runtime.vault.catalog import V2Dump, require_id
from etcd_agent.runtime.vault.parsing import parse
from etcd_agent.runtime.vault.record import Generation, StoredModel
from etcd_agent.runtime.vault.status import read_status


class Keys(StoredModel):
    """The contents of the v2 store at one v2 index."""

    format: Literal[1] = 1
    generation_id: str | None = None
    index: int = 0
    nodes: tuple[dict[str, Any], ...] = ()
    """The top-level keys and folders, nested in the JSON form of the v2 API."""

    def encode(self) -> bytes:
        return gzip.compress(self.model_dump_json().encode())

    def contradicts(self, other: "Keys") -> bool:
        """Returns whether the two have the same index but different keys or values.

        Dumps at different indexes cannot be compared, because the v2 store keeps no history.
        """
        return self.index == other.index and _values(self.nodes) != _values(other.nodes)


def count_differences(one: Iterable[dict[str, Any]], other: Iterable[dict[str, Any]]) -> int:
    """Counts the keys that differ in value between the two trees, or that one tree lacks. Ignores folders."""
    return len({key for key, _ in {*leaves(one)} ^ {*leaves(other)}})


def leaves(nodes: Iterable[dict[str, Any]]) -> Iterator[tuple[str, str]]:
    """Yields the name and value of every key in the tree, without the folders."""
    for node in nodes:
        if node.get("dir"):
            yield from leaves(node.get("nodes", ()))
        else:
            yield node["key"], node.get("value", "")


def _values(nodes: Iterable[dict[str, Any]]) -> dict[str, object]:
    return {
        node["key"]: _values(node.get("nodes", ())) if node.get("dir") else node.get("value", "")
        for node in nodes
        # `read` fetches hidden keys after the listing, so their values may be newer than the dump's index.
        if not is_hidden(node["key"])
    }


def decode(body: bytes) -> Keys:
    try:
        text = gzip.decompress(body)
    except (OSError, EOFError, zlib.error) as error:
        raise Corrupt("its checksum does not match") from error
    if not text:
        raise Corrupt("it is empty")
    return parse(Keys, text, "a backup of the v2 keys")


def store(vault: Vault, generation: Generation, keys: Keys) -> None:
    dump = V2Dump(generation.number, keys.index, generation.now_ms())
    vault.put(dump.key, keys.replace(generation_id=generation.id).encode())


def load(vault: Vault, generation: Generation, dump: V2Dump) -> Keys:
    keys = decode(vault.get(dump.key))
    # Skip the check for a generation without an id: its first dump may carry the previous generation's id.
    if generation.id:
        require_id(keys.generation_id, generation)
    return keys


def newest(vault: Vault, generation: Generation, damage: Damage) -> Keys:
    """Returns the generation's newest usable v2 keys. Adds the unusable dumps that it meets to `damage`."""
    for dump in latest_first(vault, generation):
        if dump.key not in damage:
            try:
                with blaming(dump.key):
                    return load(vault, generation, dump)
            except Damaged as error:
                damage[error.key] = error.cause
    raise NoBackup(f"the vault has no usable v2 keys for generation {generation.number}: {RUN_REPAIR}")


def latest_first(vault: Vault, generation: Generation) -> Iterator[V2Dump]:
    """Yields the generation's v2 dumps, newest first.

    The first listing starts at the v2 index in the leader's last report. Older dumps are listed only if the
    caller asks for more, because they lie among many deleted objects, which S3 is slow to list.
    """
    report = read_status(vault)
    since = report.v2_index if report and report.generation == generation.number else 0
    recent = sorted(V2Dump.of(vault, generation, since), reverse=True)
    yield from recent
    if since:
        yield from sorted({*V2Dump.of(vault, generation)} - {*recent}, reverse=True)


def index(etcd: Etcd) -> int:
    return int(_request(etcd, "HEAD").headers["X-Etcd-Index"])


def read(etcd: Etcd, hidden: HiddenKeys | None = None) -> Keys:
    """Returns the v2 keys from this member's own store, which needs no quorum.

    The v2 API leaves hidden keys out of listings, so they are included only if `hidden` is given.
    """
    reply = _request(etcd, "GET", recursive="true")
    root = reply.json()["node"] | {"key": "/"}
    folders = _folders(root)
    for key in sorted(hidden.candidates() if hidden else ()):  # Sorting puts each folder before its contents.
        parent = folders.get(posixpath.dirname(key))
        if not parent:
            continue
        hidden_reply = _request(etcd, "GET", key, recursive="true")
        if hidden_reply.status == HTTPStatus.OK:
            node = hidden_reply.json()["node"]
            parent.setdefault("nodes", []).append(node)
            folders |= _folders(node)
    return Keys(index=int(reply.headers["X-Etcd-Index"]), nodes=root.get("nodes", []))


def _folders(node: dict[str, Any]) -> dict[str, dict[str, Any]]:
    folders = {node["key"]: node} if node.get("dir") else {}
    for child in node.get("nodes", ()):
        folders |= _folders(child)
    return folders


def _request(etcd: Etcd, method: str, key: str = "/", **fields: str) -> urllib3.BaseHTTPResponse:
    reply = etcd.http.request(method, f"/v2/keys{quote(key)}", fields=fields)
    if reply.status >= 300 and not (is_hidden(key) and reply.status == HTTPStatus.NOT_FOUND):
        raise OSError(f"the v2 API answered {method} with {reply.status}")
    return reply
