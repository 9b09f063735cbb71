"""Tests the metrics port for Prometheus, and the settings that become etcd's flags."""

from pathlib import Path

import grpc
import pytest
import urllib3

from etcd_agent.runtime.etcd.api import pb, stubs
from etcd_agent.runtime.names import METRICS_PORT

pytestmark = pytest.mark.drill


def test_the_metrics_port_needs_no_certificate_and_gives_no_data(new_bed):
    bed = new_bed(members=1).start(writing=False)
    with bed.client() as client:
        client.put(b"private-key", b"private-value")
    address = f"{bed.tasks[0].address}:{METRICS_PORT}"

    metrics = urllib3.request("GET", f"http://{address}/metrics", timeout=20).data
    assert b"\netcd_server_has_leader 1\n" in metrics
    assert b"private" not in metrics
    everything = {"key": "AA==", "range_end": "AA=="}
    for path in ("/v3/kv/range", "/v3beta/kv/range", "/v3/maintenance/snapshot", "/v3/watch"):
        assert urllib3.request("POST", f"http://{address}{path}", json=everything, timeout=20).status == 404
    for path in ("/v2/keys/", "/v2/members", "/members", "/debug/pprof/heap", "/debug/vars"):
        assert urllib3.request("GET", f"http://{address}{path}", timeout=20).status == 404
    with grpc.insecure_channel(address) as channel, pytest.raises(grpc.RpcError) as refusal:
        stubs.KVStub(channel).Range(pb.RangeRequest(key=b"private-key"), timeout=20)
    assert refusal.value.code() is grpc.StatusCode.UNAVAILABLE


def test_what_the_tuning_allows_is_accepted_backed_up_and_recovered(new_bed):
    timers = {"history_minutes": 5, "heartbeat_ms": 200, "election_timeout_ms": 2000}
    bed = new_bed(members=1, max_request_kib=4096, max_txn_ops=500, **timers).start(writing=False)
    flags = Path(f"/proc/{bed.tasks[0].etcd_pid()}/cmdline").read_text().split("\0")
    assert {"--auto-compaction-retention=5m", "--heartbeat-interval=200", "--election-timeout=2000"} <= {
        *flags
    }

    def transaction(operations):
        puts = (pb.PutRequest(key=b"many/%d" % number) for number in range(operations))
        return pb.TxnRequest(success=[pb.RequestOp(request_put=put) for put in puts])

    bed.until(bed.snapshots, "the first snapshot, so that the writes are recovered from the change log")
    with bed.client() as client:
        client.put(b"large", bytes(range(256)) * (3 << 12))
        client.kv.Txn(transaction(500), timeout=20)
        with pytest.raises(grpc.RpcError, match="too many operations"):
            client.kv.Txn(transaction(501), timeout=20)
        with pytest.raises(grpc.RpcError, match="request is too large"):
            client.put(b"larger", bytes(4 << 20))
        before = client.items()
    assert len(before) == 501

    bed.shipped()
    bed.lose_all()
    with bed.settle().client() as client:
        assert client.items() == before


def test_a_long_run_of_the_largest_writes_fits_a_small_task(new_bed):
    bed = new_bed(members=1, memory_mib=1024)
    bed.need_vpc()  # The bed limits a task's memory only on the routed network.
    (task,) = bed.start(writing=False).tasks
    etcd = task.etcd_pid()
    assert "GOMAXPROCS=1" in Path(f"/proc/{etcd}/environ").read_text().split("\0")
    with bed.client() as client:
        for _ in range(800):  # Together, these writes are larger than the task's memory.
            revision = client.put(b"large", bytes(1400 << 10)).revision

    def backed_up():
        # Count snapshots too. If writes get a whole quota ahead of the change log's uploads, the log has a
        # gap, which a snapshot covers.
        return [*(each.last for each in bed.segments()), *(each.revision for each in bed.snapshots())]

    bed.until(lambda: revision in backed_up(), "a backup of the last write")
    assert task.etcd_pid() == etcd
