"""Puts load on a cluster, and fills it with data."""

import contextlib
import os
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import grpc

from etcd_agent.runtime.etcd.api import pb
from etcd_agent.runtime.etcd.flags import url
from etcd_agent.runtime.names import CLIENT_PORT
from tests.etcd.bed.bare import Bare
from tests.support.tools import tool
from tests.support.waiting import until

WARM_UP, WRITES = 5_000, 25_000


@contextlib.contextmanager
def saturated(cluster, leader, client):
    """Saturates the leader with 1,000 clients that together attempt 15,000 writes of 1 KiB a second.

    Yields a function that waits for a given number of further writes, and returns their rate per second.
    """

    def take(writes):
        began, first = time.monotonic(), client.status().header.revision
        until(lambda: client.status().header.revision >= first + writes, "the load")
        return (client.status().header.revision - first) / (time.monotonic() - began)

    line = [tool("etcdctl"), *cluster.tls_flags(), f"--endpoints={url(leader, CLIENT_PORT)}"]
    line += ["check", "perf", "--load=xl", f"--prefix=load/{time.time()}/"]
    with client, subprocess.Popen(line, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as load:
        try:
            take(WARM_UP)
            yield take
        finally:
            load.kill()


def bare_rate(folder, task, writes=WRITES, tuned=False):
    """Returns the writes per second of three saturated etcd members that have no agents."""
    with Bare(folder, 3, task, tuned=tuned, routed=True) as bare:
        leader = bare.start_all().leader()
        with saturated(bare, leader, bare.client(leader)) as take:
            return take(writes)


VALUE_BYTES = 10_000


def fill(bed, megabytes):
    with bed.client(bed.leader()) as client:
        for batch in range(megabytes):
            puts = (
                pb.PutRequest(key=b"fill/%d/%d" % (batch, number), value=os.urandom(VALUE_BYTES))
                for number in range(1_000_000 // VALUE_BYTES)
            )
            client.kv.Txn(pb.TxnRequest(success=[pb.RequestOp(request_put=put) for put in puts]), timeout=60)


def put(revision, value, lease=0):
    numbers = {"create_revision": revision, "mod_revision": revision, "version": 1}
    return pb.Event(kv=pb.KeyValue(key=b"key/%d" % revision, value=value, lease=lease, **numbers))


@contextlib.contextmanager
def hammering(call, threads):
    """Calls `call` repeatedly from several threads. Yields a list that collects each result or gRPC error."""
    results, done = [], threading.Event()

    def repeat():
        while not done.wait(0.01):
            try:
                results.append(call())
            except grpc.RpcError as error:
                results.append(error)

    with ThreadPoolExecutor(threads) as pool:
        running = [pool.submit(repeat) for _ in range(threads)]
        try:
            yield results
        finally:
            done.set()
        for each in running:
            each.result()
