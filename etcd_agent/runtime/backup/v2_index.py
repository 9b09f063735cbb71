"""Sets the v2 index of a data folder that `etcdutl snapshot restore` has just made.

No API or flag does that. etcd 3.5, the last to serve v2, keeps the store as JSON in its Raft snapshot.
"""

import json
from pathlib import Path
from typing import Any

import google_crc32c
from google.protobuf import descriptor_pb2, message_factory, text_format

# As much of snappb.Snapshot and raftpb.Snapshot as this needs. Their other fields pass through.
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
"""


def set_index(data: Path, index: int) -> None:
    (path,) = data.glob("member/snap/*.snap")
    schema = text_format.Parse(SCHEMA, descriptor_pb2.FileDescriptorProto())
    file: Any = message_factory.GetMessages([schema])["File"].FromString(path.read_bytes())
    store = json.loads(file.raft.store) | {"CurrentIndex": index}
    del store["WatcherHub"]  # The history of events, whose indexes must be consecutive.
    file.raft.store = json.dumps(store).encode()
    file.crc = google_crc32c.value(file.raft.SerializeToString())
    path.write_bytes(file.SerializeToString())
