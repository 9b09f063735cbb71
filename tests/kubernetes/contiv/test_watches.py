"""Tests the HTTP responses to watches through the proxy, with real HAProxy and one real etcd member."""

import json
import socket
from urllib.parse import quote

import pytest

from tests.kubernetes.contiv.client import HISTORY, Client
from tests.kubernetes.contiv.proxy_bed import proxy_bed
from tests.support.waiting import until

MEMBER = "127.0.0.2"


@pytest.fixture(scope="module")
def bed(tmp_path_factory):
    with proxy_bed(tmp_path_factory.mktemp("watches"), [MEMBER]) as bed:
        yield bed


def write(bed, key, value):
    """Writes a key straight to the member, bypassing the proxy, and returns the write's index."""
    return bed.ask(MEMBER, f"keys/{key}?value={value}", "PUT")["node"]["modifiedIndex"]


def test_a_cut_watch_ends_as_an_empty_200_and_its_repeat_waits_for_a_member(bed):
    client, index = Client(bed.port, timeout=60), write(bed, "cut", "before") + 1
    watch = client.watch("cut", waitIndex=index)
    bed.route()
    assert (watch.status, watch.read()) == (200, b"")
    client.connection.request("GET", f"/v2/keys/cut?wait=true&waitIndex={index}")
    write(bed, "cut", "meanwhile")
    bed.route(MEMBER)
    assert json.load(client.connection.getresponse())["node"]["value"] == "meanwhile"


def test_a_watch_whose_repeat_would_lose_an_event_or_be_refused_is_resumed(bed):
    key = quote("a b+ü%?")
    index = write(bed, key, "before") + 1
    watches = [Client(bed.port, 60).watch(key), Client(bed.port, 60).watch(key, waitIndex=index)]
    Client(bed.port).churn(HISTORY)
    bed.route()
    write(bed, key, "meanwhile")
    write(bed, key, "later")
    bed.route(MEMBER)
    assert [json.load(watch)["node"]["value"] for watch in watches] == ["meanwhile", "meanwhile"]


@pytest.mark.parametrize(
    "query",
    ["waitIndex=soon", "waitIndex=-1", "waitIndex=%D9%A1", "recursive=maybe", "quorum=true", "waitIndex=1"],
)
def test_an_answer_that_comes_at_once_is_etcds_own(bed, query):
    write(bed, "answered", "yes")

    def answer(client):
        client.connection.request("GET", f"/v2/keys/answered?wait=true&{query}")
        response = client.connection.getresponse()
        return response.status, response.headers["X-Etcd-Cluster-Id"], response.read()

    with bed.direct(MEMBER) as direct:
        assert answer(Client(bed.port)) == answer(direct)


def test_a_large_event_arrives_whole(bed):
    watch, value = Client(bed.port).watch("large"), "x" * 300_000
    with bed.direct(MEMBER) as direct:
        direct.put("large", value=value)
    assert json.load(watch)["node"]["value"] == value


@pytest.mark.parametrize(("key", "status"), [("bare", b"200"), ("%zz", b"400")])
def test_a_bare_http_1_0_request_is_answered(bed, key, status):
    index = write(bed, "bare", "yes")
    with socket.create_connection(("127.0.0.1", bed.port), timeout=30) as client:
        client.sendall(f"GET /v2/keys/{key}?wait=true&waitIndex={index} HTTP/1.0\r\n\r\n".encode())
        assert client.makefile("rb").read().split()[1] == status


def test_a_streaming_watch_still_streams(bed):
    stream = Client(bed.port).watch("streamed", stream="true")
    for value in "one", "two":
        write(bed, "streamed", value)
        assert json.loads(stream.readline())["node"]["value"] == value


def test_a_client_that_hangs_up_leaves_no_watch_on_the_member(bed):
    write(bed, "abandoned", "before")
    # The proxy always keeps one watch of its own open, so a count of 1 means that no client is watching.
    until(lambda: bed.watchers(MEMBER) == 1, "the end of earlier watches")
    with socket.create_connection(("127.0.0.1", bed.port)) as client:
        client.sendall(b"GET /v2/keys/abandoned?wait=true HTTP/1.1\r\nHost: localhost\r\n\r\n")
        assert b" 200 " in client.recv(1000)
        until(lambda: bed.watchers(MEMBER) == 2, "the watch")
    until(lambda: bed.watchers(MEMBER) == 1, "the end of the watch")
    assert "Traceback" not in bed.proxy_log()
