"""Writes v2 keys into a data folder that `etcdutl snapshot restore` has just created.

The keys go straight into etcd's file, because no API or flag can set the v2 index. etcd 3.5, the last release
that serves v2, keeps the v2 store as JSON inside its Raft snapshot.
"""

import itertools
import json
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path, PurePosixPath
from typing import Any

import google_crc32c
from google.protobuf import descriptor_pb2, message_factory, text_format

# Five of etcd's protobuf messages, cut down to the fields that the agent needs. Protobuf preserves the other
# fields. In order, they are snappb.Snapshot, raftpb.Snapshot, walpb.Record, raftpb.Entry and
# etcdserverpb.Request.
SCHEMA = """
name: "snap.proto"
message_type {
  name: "File"
  field { name: "crc" number: 1 type: TYPE_UINT32 }
  field { name: "raft" number: 2 type_name: "Raft" }
}
message_type {
  name: "Raft"
  field { name: "store" number: 1 type: TYPE_BYTES }
}
message_type {
  name: "Record"
  field { name: "entry" number: 3 type_name: "Entry" }
}
message_type {
  name: "Entry"
  field { name: "index" number: 3 type: TYPE_UINT64 }
  field { name: "request" number: 4 type_name: "Request" }
}
message_type {
  name: "Request"
  field { name: "path" number: 3 type: TYPE_BYTES }
}
"""
MESSAGES: dict[str, Any] = message_factory.GetMessages(
    [text_format.Parse(SCHEMA, descriptor_pb2.FileDescriptorProto())]
)
# etcd keeps clients' keys under the folder "/1" of the v2 store.
KEYS = "1"


def write(data: Path, nodes: Iterable[dict[str, Any]], after: int) -> int:
    """Replaces the v2 keys in the data folder with `nodes`, and returns the store's new v2 index.

    `nodes` has the JSON form of the v2 API. The nodes get consecutive indexes, starting at `after` + 1.
    """
    (path,) = data.glob("member/snap/*.snap")
    file = MESSAGES["File"].FromString(path.read_bytes())
    store = json.loads(file.raft.store)
    indexes = itertools.count(after + 1)
    store["Root"]["Children"][KEYS]["Children"] = _children(nodes, indexes)
    store["CurrentIndex"] = index = next(indexes) - 1
    # Empty the event history, so that etcd tells a client that watches from an earlier index to list again.
    store["WatcherHub"] = {"EventHistory": {"StartIndex": index + 1, "LastIndex": index}}
    file.raft.store = json.dumps(store).encode()
    file.crc = google_crc32c.value(file.raft.SerializeToString())
    path.write_bytes(file.SerializeToString())
    return index


def _children(nodes: Iterable[dict[str, Any]], indexes: Iterator[int]) -> dict[str, Any]:
    children = {}
    for node in nodes:
        index = next(indexes)
        key = PurePosixPath(node["key"])
        child = {"Path": f"/{KEYS}{key}", "CreatedIndex": index, "ModifiedIndex": index}
        if "expiration" in node:
            # The node gets the TTL that it had left when it was backed up, counted from now.
            remaining = timedelta(seconds=max(node.get("ttl", 1), 1))
            child["ExpireTime"] = (datetime.now(UTC) + remaining).isoformat()
        children[key.name] = child | (
            {"Children": _children(node.get("nodes", ()), indexes)}
            if node.get("dir")
            else {"Value": node.get("value", "")}
        )
    return children
