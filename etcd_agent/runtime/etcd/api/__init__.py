"""etcd's gRPC messages and stubs, which `make stubs` generates from rpc.proto."""

from etcd_agent.runtime.etcd.api import rpc_pb2 as pb
from etcd_agent.runtime.etcd.api import rpc_pb2_grpc as stubs

__all__ = ["pb", "stubs"]
