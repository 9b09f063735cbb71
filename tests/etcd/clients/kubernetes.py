"""Runs kube-apiserver on the bed's etcd, with a watch and with writers that never retry."""

import contextlib
import itertools
import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import urllib3

from tests.etcd.clients.secret import write_files
from tests.kubernetes.control_plane import control_plane
from tests.support.waiting import until

WRITERS = 4
PAUSE_SECONDS = 0.1
PATH = "/api/v1/namespaces/default/configmaps"


@dataclass(frozen=True)
class Write:
    writer: int
    name: str
    sent: float
    ended: float
    revision: int | None
    error: str | None


@dataclass
class Watch:
    """One listing of the ConfigMaps, and the watch events that followed until a 410 Gone forced another."""

    start: int
    listed: set[str]
    events: list[tuple[int, str]]

    @property
    def position(self):
        return self.events[-1][0] if self.events else self.start


def revision_of(item):
    return int(item["metadata"]["resourceVersion"])


@contextlib.contextmanager
def api_server(bed):
    secret = bed.secret()
    ca, cert, key = write_files(secret, bed.folder / "secret")
    storage = {
        "etcd-servers": secret["endpoint"],
        "etcd-cafile": ca,
        "etcd-certfile": cert,
        "etcd-keyfile": key,
    }
    stopped = threading.Event()
    with (
        control_plane(bed.folder / "kubernetes", prefix=bed.network.command([]), storage=storage) as plane,
        ThreadPoolExecutor(WRITERS + 1) as threads,
    ):
        try:
            yield Traffic(plane, threads, stopped)
        finally:
            stopped.set()


class Traffic:
    def __init__(self, plane, threads, stopped):
        self.pid = plane.processes["kube-apiserver"].pid
        self.writes, self.watches = [], []
        self._stopped = stopped
        self._http = urllib3.connection_from_url(
            plane.url,
            ca_certs=str(plane.ca_file),
            headers={"Authorization": f"Bearer {plane.token}"},
            maxsize=WRITERS + 1,
            retries=False,
            timeout=90,  # This is longer than the API server's own request time-out.
        )
        self._work = [threads.submit(self._watch), *(threads.submit(self._write, n) for n in range(WRITERS))]

    def flowing(self):
        """Waits until each writer has completed a new write, and the watch has seen those writes."""
        now = time.monotonic()

        def watched():
            for work in self._work:
                assert not work.done(), work.exception()
            position = self.watches[-1].position if self.watches else 0
            new = [write for write in list(self.writes) if write.sent > now and not write.error]
            return len({write.writer for write in new if write.revision <= position}) == WRITERS

        until(watched, "writes, and their events")

    def _write(self, writer):
        for number in itertools.count():
            if self._stopped.wait(PAUSE_SECONDS):
                return
            name, sent = f"w{writer}-{number}", time.monotonic()
            reply = self._http.request("POST", PATH, json={"metadata": {"name": name}})
            if reply.status == 201:
                outcome = revision_of(reply.json()), None
            else:
                outcome = None, f"{reply.status} {reply.data.decode()}"
            self.writes.append(Write(writer, name, sent, time.monotonic(), *outcome))

    def _watch(self):
        while not self._stopped.wait(PAUSE_SECONDS):
            reply = self._http.request("GET", PATH)
            if reply.status == 200:
                listed = reply.json()
                watch = Watch(revision_of(listed), {item["metadata"]["name"] for item in listed["items"]}, [])
                self.watches.append(watch)
                while not self._stopped.wait(PAUSE_SECONDS) and self._resume(watch):
                    pass

    def _resume(self, watch):
        """Continues the watch for five seconds. Returns False if the API server answers 410 Gone."""
        query = f"?watch=true&timeoutSeconds=5&resourceVersion={watch.position}"
        reply = self._http.request("GET", PATH + query, preload_content=False)
        code = reply.status
        for line in reply:
            if reply.status == 200:
                item = json.loads(line)["object"]
                if item["kind"] == "Status":
                    code = item["code"]
                else:
                    watch.events.append((revision_of(item), item["metadata"]["name"]))
        return code != 410
