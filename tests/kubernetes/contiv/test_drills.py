"""Drills of Contiv's etcd on real kubelets.

The drills share one cluster, so each must leave it with three voters.
"""

import json
import socket
import ssl
import stat
import time

import pytest

from tests.kubernetes.contiv.bed import PORT, contiv_bed, is_ready
from tests.kubernetes.contiv.client import HISTORY
from tests.support.synth import resources
from tests.support.tools import need_root

pytestmark = pytest.mark.drill
FOLDER, EXPIRING = "a folder", "with a TTL"


@pytest.fixture(scope="module")
def bed(tmp_path_factory):
    need_root()
    with contiv_bed(tmp_path_factory.mktemp("contiv")) as bed:
        yield bed


@pytest.fixture(autouse=True)
def no_bug_is_logged(bed):
    nodes = list(bed.nodes)
    yield
    logs = "\n".join(node.logs("etcd") for node in {*nodes, *bed.nodes})
    assert not [line for line in logs.splitlines() if '"bug_at"' in line or "Traceback" in line]


@pytest.fixture
def writer(bed, request):
    """Keeps a writer and idle watches running through the worker's proxy during the test.

    Afterwards it checks that no acknowledged write was lost, that the watches still deliver events, and that
    the cluster never had to recover into a new generation.
    """
    generation, quiet = bed.cloud.read("cluster.json")["generation"], f"quiet-{request.node.name}"
    with bed.watches(quiet) as watches:
        with bed.client() as client:
            client.churn(HISTORY)
        with bed.writer(request.node.name) as writer:
            yield writer
        bed.write(quiet, "after")
        for watch in watches.tasks:
            watches.events(watch, "after")
    print(f"{len(writer.acknowledged)} writes, longest gap {writer.longest_gap():.2f} s")
    assert not bed.lost(writer)
    assert bed.cloud.read("cluster.json")["generation"] == generation


def test_the_user_data_prepares_the_hosts(bed):
    for node in bed.nodes:
        entry = "contivetcd:x:823:823::/var/lib/contiv-etcd:/bin/false"
        assert entry in (node.folder / "etc/passwd").read_text().splitlines()
        assert "contivetcd:x:823:" in (node.folder / "etc/group").read_text().splitlines()
        for folder in node.folder / "lib/contiv-etcd", node.folder / "etc/contiv-etcd":
            status = folder.stat()
            assert (status.st_uid, status.st_gid, stat.S_IMODE(status.st_mode)) == (823, 823, 0o700)
            assert any(folder.iterdir())


def test_the_agents_send_every_metric_that_an_alarm_watches(bed):
    watched = {
        each["MetricName"] for each in resources(bed.cloud.template, "AWS::CloudWatch::Alarm").values()
    }

    def sent(node):
        lines = [line for line in bed.cloud.logged(node.name) if line.get("HasLeader", 1) and "_aws" in line]
        return {each["Name"] for line in lines for each in line["_aws"]["CloudWatchMetrics"][0]["Metrics"]}

    bed.wait(lambda: all("HasLeader" in sent(node) for node in bed.nodes), "every member's report")
    bed.wait(lambda: watched <= set().union(*map(sent, bed.nodes)), "the leader's report")


def test_every_node_speaks_v2_with_ttls_compare_and_swap_and_watches(bed):
    for node in [bed.worker, *bed.nodes]:
        with bed.client(node) as client:
            key = f"api/{node.name}"
            assert client.put(key, value="one", prevExist="false")["action"] == "create"
            assert client.put(key, value="two", prevValue="other")["message"] == "Compare failed"
            swapped = client.put(key, value="two", prevValue="one", ttl=1)
            assert swapped["action"] == "compareAndSwap"
            watch = client.watch(key, waitIndex=swapped["node"]["modifiedIndex"] + 1)
            assert json.load(watch)["action"] == "expire"


def test_between_nodes_only_a_certificate_gets_in_and_a_workers_is_no_peers(bed, tmp_path):
    credentials = bed.cloud.secret()
    (tmp_path / "client.pem").write_text(credentials["cert"] + credentials["key"])
    anonymous, worker = (ssl.create_default_context(cadata=credentials["ca"]) for _ in range(2))
    worker.load_cert_chain(tmp_path / "client.pem")
    address = bed.nodes[0].address

    def served(port, context):
        with bed.worker.network(), socket.create_connection((address, port), timeout=30) as plain:
            try:
                with context.wrap_socket(plain, server_hostname=address) if context else plain as connection:
                    connection.sendall(b"GET /version HTTP/1.0\r\n\r\n")
                    return b" 200 " in connection.recv(100)
            except (ssl.SSLError, ConnectionError):
                return False

    assert served(PORT, worker)
    assert not served(PORT, anonymous)
    assert not served(PORT, None)
    assert not served(PORT + 1, worker)


def test_a_rolling_restart_takes_one_member_at_a_time_and_each_comes_back_as_itself(bed, writer):
    before, names = bed.members(), {node.name for node in bed.nodes}
    restarted = set()

    def rolled():
        down = names - bed.ready_pods()
        assert len(down) <= 1
        restarted.update(down)
        return restarted == names and not down

    with bed.watches("beside-a-member", bed.nodes[0]) as watches:
        bed.plane.kubectl("rollout", "restart", "daemonset/contiv-etcd", "-n", "kube-system")
        bed.wait(rolled, "the rollout")
        # On a member node, the proxy runs in the member's pod, so restarting the pod ends the watches.
        watches.gave_up()
    bed.settle()
    assert bed.members() == before


def test_a_node_that_is_only_not_ready_keeps_its_member(bed, writer):
    before, node = bed.members(), bed.leader()
    node.connect(False)
    (spare,) = bed.launch_members(node.zone)
    bed.wait(lambda: not is_ready(bed.plane.get("node", node.name)), "the node to be NotReady")
    bed.wait(lambda: spare.name in bed.ready_pods(), "the spare to stand by")
    with bed.client(spare) as client:
        bed.wait(lambda: "node" in (client.put("standing-by", value="served") or {}), "the spare's proxy")
    writer.progress()
    node.connect(True)
    bed.terminate(spare)
    bed.settle()
    assert bed.members() == before


def test_a_destroyed_node_is_replaced(bed, writer):
    node = bed.leader()
    bed.terminate(node)
    bed.wait(lambda: len(bed.members()) == 2, "the member's removal")
    (replacement,) = bed.launch_members(node.zone)
    assert replacement in bed.settle()


def test_a_node_group_update_moves_every_vote_and_keeps_quorum(bed, writer):
    """Follows EKS's steps: add nodes, cordon the old nodes, terminate them in turn, and scale back down."""
    old = list(bed.nodes)
    new = bed.launch_members("abca")
    bed.wait(lambda: all(bed.plane.succeeds("get", "node", node.name) for node in new), "the new nodes")
    bed.plane.kubectl("cordon", *(node.name for node in old))
    for node in old:
        bed.wait(lambda node=node: node.address not in (bed.members() or [node.address]), "a handover")
        assert len(bed.wait(bed.members, "the members")) >= 3
        bed.terminate(node)
    # Zone a has two new nodes. EKS may remove either when it scales down, so remove the one that votes.
    (voter,) = (node for node in bed.settle() if node.zone == "a")
    bed.terminate(voter)
    assert set(bed.settle()) == set(new) - {voter}


def test_after_the_loss_of_all_three_nodes_the_keys_come_back_with_their_folders_and_ttls(bed):
    with bed.client() as client:
        client.put("kept/deep/empty", dir="true")
        client.put("kept/deep/odd%20key", value="a&b=ü\n")
        client.put("kept/lease", value="held", ttl=3600)
        client.put("kept/session", dir="true", ttl=3600)
        client.put("kept/session/child", value="")
        client.put("kept/deleted", value="gone")
        client.call("DELETE", "keys/kept/deleted")

    with bed.watches("recovered") as watches, bed.writer("total") as writer:
        begun = time.time()
        bed.wait(lambda: bed.cloud.read("status.json")["backed_up_at"] > begun, "a backup")
        bed.terminate(*bed.nodes)
        written = dict(writer.acknowledged)
        backed_up_at = bed.cloud.read("status.json")["backed_up_at"]
        bed.launch_members("abc")
        bed.settle()
        watches.gave_up()
        assert all(watches.errors(watch)[0].startswith("401") for watch in watches.tasks)

    with bed.client() as client:
        assert contents(client.get("kept", recursive="true")["node"]) == {
            "/kept": FOLDER,
            "/kept/deep": FOLDER,
            "/kept/deep/empty": FOLDER,
            "/kept/deep/odd key": "a&b=ü\n",
            "/kept/lease": ("held", EXPIRING),
            "/kept/session": (FOLDER, EXPIRING),
            "/kept/session/child": "",
        }
    lost, last = bed.lost(writer), max(written.values())
    print(f"lost {len(lost)} writes, from the last {last - min(lost.values(), default=last):.2f} s")
    assert list(lost) == list(written)[len(written) - len(lost) :], "only the last writes may be lost"
    assert all(moment > backed_up_at for moment in lost.values())


def contents(node):
    """Flattens a v2 key tree to each key's value. A key that has a TTL gets `(value, EXPIRING)`."""
    value = FOLDER if node.get("dir") else node["value"]
    found = {node["key"]: (value, EXPIRING) if node.get("ttl") in range(1, 3601) else value}
    for child in node.get("nodes", []):
        found |= contents(child)
    return found
