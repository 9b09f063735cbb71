"""Measures gaps: the longest time during an event in which no write is acknowledged."""

import contextlib
import itertools
import time

from tests.etcd.bed.clients import Writers
from tests.support.waiting import until

# How many leaders to kill. An election takes a random one to two seconds, so a fair median needs many.
KILLS = 15
# The writers' time-out, in seconds. etcd holds a write that it has forwarded to a dead leader, so with a long
# time-out the gap would measure that wait instead of the election.
PATIENCE = 0.1


@contextlib.contextmanager
def writers(secret, addresses):
    writing = Writers(secret, addresses, pause=0.01, patience=PATIENCE)
    try:
        yield writing
    finally:
        writing.stop()


def gap_during(writing, event):
    def flowing():
        now = time.monotonic()
        until(lambda: len(writing.since(now)) > 50, "writes")

    flowing()
    began = time.monotonic() - PATIENCE
    event()
    flowing()
    return longest_gap(write.acknowledged for write in writing.since(began))


def seen_during(client, event):
    """Runs the event. Returns the Go writers' longest gap in seconds, and how many of their writes failed."""
    began = time.monotonic()
    client.writing()
    event()
    client.writing()
    writes = client.since(began)
    acknowledged = [write["ended"] for write in writes if "error" not in write]
    return longest_gap(acknowledged), len(writes) - len(acknowledged)


def longest_gap(moments):
    return max(after - before for before, after in itertools.pairwise(sorted(moments)))
