"""Writes 1 KiB values at a fixed rate until its input ends, and then prints every write's timing as JSON.

Each write is sent when it is due, even if earlier ones are unanswered, and its latency counts from that
moment. A stall therefore shows in every write that it delays. The load runs as a separate process, because
the test bed's threads would delay it.
"""

import functools
import gc
import itertools
import json
import os
import select
import sys
import time

from etcd_agent.runtime.etcd.api import pb
from tests.etcd.bed.clients import Client


def main():
    secret, address, rate = json.loads(sys.stdin.readline())
    gc.disable()
    writes, sent = [], 0

    def note(due, reply):
        writes.append((time.monotonic() - due, reply.exception() is None))

    with Client(secret, address) as client:
        client.status()
        print("connected", flush=True)
        for due in itertools.count(time.monotonic(), 1 / rate):
            if select.select([sys.stdin], [], [], max(0, due - time.monotonic()))[0]:
                break
            request = pb.PutRequest(key=b"steady/%d" % sent, value=os.urandom(1024))
            client.kv.Put.future(request, timeout=20).add_done_callback(functools.partial(note, due))
            sent += 1
        while len(writes) < sent:
            time.sleep(0.05)
    json.dump(writes, sys.stdout)


if __name__ == "__main__":
    main()
