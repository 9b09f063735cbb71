"""Tests the dashboard's figures against a real etcd under a known load."""

import contextlib
import json
import os
import signal
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import grpc
import pytest

from etcd_agent.runtime.duties import census
from etcd_agent.runtime.duties.metrics import Traffic
from etcd_agent.runtime.etcd.api import pb
from etcd_agent.runtime.etcd.client import Etcd
from etcd_agent.runtime.names import CLIENT_PORT, MemberMetric, Metric
from tests.etcd.bed.bare import Bare
from tests.support.observing import status

pytestmark = pytest.mark.drill
MIB = 1 << 20


@pytest.fixture
def bare(isolated, tmp_path):
    with Bare(tmp_path) as bare:
        yield bare.start_all()


def connect(bare):
    (address,) = bare.addresses
    return Etcd(bare.files[address], address, CLIENT_PORT)


def restart(bare):
    (address,) = bare.addresses
    bare.processes[address].terminate()
    bare.processes[address].wait()
    bare.start_all()


def counts(traffic, etcd, process=None):
    found = traffic.counts(etcd.http.request("GET", "/metrics").data.decode(), process)
    return found[Metric.REQUESTS], found[Metric.ERRORS], found[Metric.WATCHERS]


def test_requests_errors_watchers_and_leases_are_counted_exactly_across_a_restart(bare):
    traffic, (address,) = Traffic(), bare.addresses
    with connect(bare) as etcd, bare.client() as client, contextlib.ExitStack() as watches:
        client.put(b"before", b"")
        counts(traffic, etcd, bare.processes[address])
        for _ in range(5):
            client.put(b"key", b"value", lease=client.grant(600))
        client.read()
        for _ in range(2):
            with pytest.raises(grpc.RpcError, match="future revision"):
                client.items(revision=1000)
        for _ in range(3):
            next(watches.enter_context(etcd.watching(pb.WatchCreateRequest(key=b"key"))))
        etcd.status()  # The agent's own calls, this one and the next, must not count as clients' requests.
        assert census.count_leases(etcd) == 5
        assert counts(traffic, etcd, bare.processes[address]) == (13, 2, 3)
    restart(bare)
    with connect(bare) as etcd, bare.client() as client:
        client.put(b"after", b"")
        assert counts(traffic, etcd, bare.processes[address]) == (1, 0, 0)
        assert census.count_leases(etcd) == 5


def test_live_keys_are_told_from_history(bare, tmp_path, monkeypatch, capsys):
    (address,), scratch = bare.addresses, tmp_path / "scratch"
    scratch.mkdir()
    local = SimpleNamespace(
        me=SimpleNamespace(address=address),
        config=SimpleNamespace(cluster="etcd", quota_bytes=512 * MIB),
        connection=lambda: connect(bare),
        scratch=scratch,
        defragmenting=False,
        running=True,
    )
    observer = SimpleNamespace(answers={address: SimpleNamespace(status=bare.status(address))})
    clock = SimpleNamespace(now=0, monotonic=lambda: clock.now)
    monkeypatch.setattr(census, "time", clock)
    duty = census.Census(local, observer)

    def mebibytes(minutes_later):
        clock.now += 60 * minutes_later
        duty.take()
        last = json.loads(capsys.readouterr().out.splitlines()[-1])
        return [last[each] / MIB for each in (Metric.LIVE_BYTES, Metric.HISTORY_BYTES) if each in last]

    assert mebibytes(15) == pytest.approx([0, 0], abs=0.1)
    with bare.client() as client:
        for _ in range(4):
            client.put_all([b"kept/%d" % number for number in range(8)], bytes(MIB // 8))
        client.put(b"deleted", bytes(MIB))
        client.delete(b"deleted")
        assert mebibytes(14) == []
        assert mebibytes(1) == pytest.approx([1, 4], rel=0.05)
        with connect(bare) as etcd:
            etcd.compact(client.put(b"last", b"").revision, physical=True)
    assert mebibytes(15) == pytest.approx([1, 0], abs=0.1)
    assert not any(scratch.iterdir())


def test_v2_requests_and_errors_are_counted(new_v2_bed):
    bed = new_v2_bed(members=1).start(writing=False)
    (task,) = bed.tasks
    bed.tls_flags()
    files = SimpleNamespace(ca=bed.folder / "ca", key=bed.folder / "key", root=bed.folder / "cert")
    traffic = Traffic()
    with Etcd(files, task.address, CLIENT_PORT) as etcd:
        counts(traffic, etcd)
        calls = [("PUT", "folder?dir=true"), ("PUT", "folder?value=1"), *[("GET", "missing")] * 50]
        replies = [etcd.http.request(method, f"/v2/keys/{path}").status for method, path in calls]
        assert replies[:3] == [201, 403, 404]
        watch = etcd.http.request("GET", "/v2/keys/key?wait=true", preload_content=False)
        requests, errors, watchers = counts(traffic, etcd)
        watch.close()
    # The counts are lower bounds, because the agent also reads the v2 keys for backups and may watch v3 keys.
    assert (requests >= len(calls), errors, watchers >= 1) == (True, 1, True)


def test_a_kill_for_memory_takes_etcd_first_and_is_reported_unlike_any_other_kill(new_bed):
    bed = new_bed(members=1, cpu=256, memory_mib=512)
    bed.need_vpc()
    (task,) = bed.start(writing=False).tasks

    def restarted(pid):
        return bed.until(lambda: (now := task.etcd_pid()) != pid and now, "etcd to restart")

    def reported(metric):
        return [line[metric] for line in task.lines("metrics") if metric in line]

    os.kill(first := task.etcd_pid(), signal.SIGKILL)
    second = restarted(first)
    bed.until(lambda: Path(f"/proc/{second}/oom_score_adj").read_text() == "1000\n", "etcd's score")
    # Fill the task's memory from a process that grows far larger than etcd, to show that the kernel still
    # kills etcd first. The process stops growing once etcd is dead.
    hog = f"import os\nheld = []\nwhile open('/proc/{second}/cmdline').read(): held.append(b'x' * {MIB})"
    subprocess.run(task.cgroup.command([sys.executable, "-c", hog]), stderr=subprocess.DEVNULL)
    restarted(second)
    bed.until(lambda: sum(reported(Metric.MEMORY_KILLS)), "the metric")
    assert sum(reported(Metric.MEMORY_KILLS)) == 1
    problem = f"memory ran out on {bed.record.members[task.address].name} in the last 15 minutes"
    bed.until(lambda: problem in status(bed)["problems"], "`status` to say so")
    assert 30 * MIB < max(reported(MemberMetric.MEMORY)) <= 512 * MIB
    assert reported(MemberMetric.CPU)
    assert bed.tasks == [task]
