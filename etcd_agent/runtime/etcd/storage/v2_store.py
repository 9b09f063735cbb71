"""Puts v2 keys in a data folder that `etcdutl snapshot restore` has just made.

No API or flag sets the v2 index. etcd 3.5, the last to serve v2, keeps the store as JSON in its Raft
snapshot.
"""

import itertools
import json
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path, PurePosixPath
from typing import Any

import google_crc32c
from google.protobuf import descriptor_pb2, message_factory, text_format

# As much of etcd's messages as the agent needs. Their other fields pass through. In order, they are
# snappb.Snapshot, raftpb.Snapshot, walpb.Record, raftpb.Entry and etcdserverpb.Request.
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
# The store's folder for clients' keys.
KEYS = "1"


def write(data: Path, nodes: Iterable[dict[str, Any]], after: int) -> int:
    """Takes nodes as the v2 API lists them, and numbers them from after an index. Returns the new index."""
    (path,) = data.glob("member/snap/*.snap")
    file = MESSAGES["File"].FromString(path.read_bytes())
    store, indexes = json.loads(file.raft.store), itertools.count(after + 1)
    store["Root"]["Children"][KEYS]["Children"] = _children(nodes, indexes)
    store["CurrentIndex"] = index = next(indexes) - 1
    # With no history, a watch from an earlier index is told to list again.
    store["WatcherHub"] = {"EventHistory": {"StartIndex": index + 1, "LastIndex": index}}
    file.raft.store = json.dumps(store).encode()
    file.crc = google_crc32c.value(file.raft.SerializeToString())
    path.write_bytes(file.SerializeToString())
    return index


def _children(nodes: Iterable[dict[str, Any]], indexes: Iterator[int]) -> dict[str, Any]:
    children = {}
    for node in nodes:
        index, key = next(indexes), PurePosixPath(node["key"])
        child = {"Path": f"/{KEYS}{key}", "CreatedIndex": index, "ModifiedIndex": index}
        if "expiration" in node:  # It gets the TTL that it had left.
            child["ExpireTime"] = (
                datetime.now(UTC) + timedelta(seconds=max(node.get("ttl", 1), 1))
            ).isoformat()
        children[key.name] = child | (
            {"Children": _children(node.get("nodes", ()), indexes)}
            if node.get("dir")
            else {"Value": node.get("value", "")}
        )
    return children
