"""Tests that the test bed is as strict as Fargate and a VPC."""

import socket
import subprocess
import sys
from pathlib import Path

import pytest

from etcd_agent.runtime.names import CLIENT_PORT, USER_ID
from tests.support.tools import tool

pytestmark = pytest.mark.drill


def test_a_killed_task_stays_in_dns_for_a_while_drops_packets_and_passes_its_address_on(new_bed):
    bed = new_bed(members=1)
    bed.need_vpc()
    (task,) = bed.start(writing=False).tasks
    bed.until(bed.dns.addresses, "DNS")
    resolve = [sys.executable, "-c", f"import socket; print(socket.gethostbyname('{bed.dns.name}'))"]
    assert subprocess.check_output(bed.network.command(resolve), text=True).strip() == task.address
    assert f"/task-{task.id}" in Path(f"/proc/{task.etcd_pid()}/cgroup").read_text()

    with socket.create_connection((task.address, CLIENT_PORT), timeout=1) as connection:
        bed.kill(task, replace=False)
        assert bed.dns.addresses() == {task.address}
        with pytest.raises(TimeoutError):
            connection.recv(1)
    with pytest.raises(TimeoutError):
        socket.create_connection((task.address, CLIENT_PORT), timeout=5)
    bed.until(lambda: task.state == "STOPPED" and not bed.dns.addresses(), "DNS to forget it")
    assert [each.address for each in bed.settle().tasks] == [task.address]


def test_a_task_runs_as_the_images_user_and_can_write_only_to_its_volume(new_bed):
    bed = new_bed(members=1)
    bed.need_vpc()
    (task,) = bed.start(writing=False).tasks
    for pid in (task.process.pid, task.etcd_pid()):
        status = dict(line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines())
        assert {*status["Uid"].split(), *status["Gid"].split(), *status["Groups"].split()} == {str(USER_ID)}
        assert int(status["CapEff"], 16) == 0

    def touch(folder):
        command = task.inside([tool("touch"), f"{folder}/new"])
        return subprocess.run(command, env={}, capture_output=True, text=True).stderr

    assert not touch(task.volume)
    for folder in ("", task.volume.parent, task.environment["PYTHONPATH"]):
        assert "Read-only file system" in touch(folder)


def test_the_agent_runs_with_nothing_but_its_image(new_bed):
    environment = new_bed().scheduler.revision.environment
    for module, status in (
        ("etcd_agent.runtime.__main__", 0),
        ("etcd_agent.resources.backing", 1),
        ("yaml", 1),
    ):
        result = subprocess.run(["python", "-c", f"import {module}"], env=environment, cwd="/")
        assert result.returncode == status
