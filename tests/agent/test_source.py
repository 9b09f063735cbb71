"""The agent's folders import only from lower layers, and its gRPC stubs match its .proto file."""

import re
import subprocess
import sys

import pytest
from google.protobuf import descriptor_pb2

from etcd_agent.runtime.etcd.api import pb
from tests.support.tools import ROOT

LAYERS = ["control", "duties", "member", "backup", "etcd", "roster", "tls", "vault"]


@pytest.mark.parametrize("folder", [*LAYERS, "."])
def test_a_folder_imports_only_from_those_below_it(folder):
    paths = (ROOT / "etcd_agent/runtime" / folder).glob("[!_]*.py")
    source = "".join(path.read_text() for path in paths)
    imported = set(re.findall(r"^from etcd_agent\.runtime\.(\w+)", source, re.MULTILINE))
    assert imported
    assert not imported & set(LAYERS[: LAYERS.index(folder)] if folder in LAYERS else LAYERS)


def test_the_stubs_are_current(tmp_path):
    protoc = [sys.executable, "-m", "grpc_tools.protoc", "-I.", f"--descriptor_set_out={tmp_path}/set"]
    subprocess.run([*protoc, pb.DESCRIPTOR.name], cwd=ROOT, check=True)
    (source,) = descriptor_pb2.FileDescriptorSet.FromString((tmp_path / "set").read_bytes()).file
    for message in [
        *source.message_type,
        *(inner for each in source.message_type for inner in each.nested_type),
    ]:
        for field in message.field:
            field.ClearField("json_name")
    assert source == descriptor_pb2.FileDescriptorProto.FromString(pb.DESCRIPTOR.serialized_pb), (
        "run `make stubs`"
    )
