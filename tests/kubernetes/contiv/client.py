"""A minimal client of etcd's v2 API. Like Contiv, it uses plain HTTP on loopback."""

import http.client
import itertools
import json
import threading
import time
from urllib.parse import urlencode

from tests.support.waiting import until

FAILURES = (OSError, http.client.HTTPException)
# A number of changes that overflows etcd's v2 watch history, which holds 1,000 events.
HISTORY = 1010


class Client:
    """A client that reuses one connection, and reconnects after a failure."""

    def __init__(self, port, timeout=10):
        self.connection = http.client.HTTPConnection("127.0.0.1", port, timeout=timeout)

    def send(self, method, path, **parameters):
        try:
            self.connection.request(method, f"/v2/{path}?{urlencode(parameters)}")
            return self.connection.getresponse()
        except FAILURES:
            self.connection.close()
            raise

    def call(self, method, path, **parameters):
        """Returns the JSON answer to a request, or None if the request failed."""
        try:
            return json.load(self.send(method, path, **parameters))
        except (*FAILURES, ValueError):
            self.connection.close()
            return None

    def put(self, key, **parameters):
        return self.call("PUT", f"keys/{key}", **parameters)

    def get(self, key, **parameters):
        return self.call("GET", f"keys/{key}", quorum="true", **parameters)

    def watch(self, key, **parameters):
        """Opens a watch and returns its response. Reading the body blocks until the next event."""
        return self.send("GET", f"keys/{key}", wait="true", **parameters)

    def churn(self, changes):
        """Writes `changes` times to a key that nobody watches, to push older events out of etcd's history."""
        for number in range(changes):
            until(lambda number=number: "node" in (self.put("churn", value=number) or {}), "a write")

    def member(self):
        """Returns the name of the member that this connection reaches, or None if the request failed."""
        return (self.call("GET", "stats/self") or {}).get("name")


class Writer:
    """A thread that keeps writing new keys under `folder`, and records when each write was acknowledged."""

    def __init__(self, client, folder, pause):
        self.client, self.folder, self.pause = client, folder, pause
        self.acknowledged = {}
        self.stopped = threading.Event()
        self.thread = threading.Thread(target=self.write, daemon=True)

    def __enter__(self):
        self.thread.start()
        self.progress()
        return self

    def __exit__(self, *_):
        self.stopped.set()
        self.thread.join()

    def write(self):
        for number in itertools.count():
            if self.stopped.wait(self.pause):
                return
            if "node" in (self.client.put(f"{self.folder}/{number}", value=number) or {}):
                self.acknowledged[str(number)] = time.time()

    def progress(self, timeout=120):
        """Waits until more than ten further writes have been acknowledged."""
        count = len(self.acknowledged)
        until(lambda: len(self.acknowledged) > count + 10, "writes through the proxy", timeout)

    def longest_gap(self):
        return max(after - before for before, after in itertools.pairwise(self.acknowledged.values()))

    def lost(self, client):
        """Returns the acknowledged writes that etcd no longer has, as each key's time of acknowledgement."""
        answer = until(lambda: "node" in (found := client.get(self.folder) or {}) and found, "a quorum read")
        present = {node["key"].rpartition("/")[2]: node["value"] for node in answer["node"]["nodes"]}
        return {key: moment for key, moment in self.acknowledged.items() if present.get(key) != key}
