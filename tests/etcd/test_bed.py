"""The test bed is as unkind as what it stands for."""

import socket
import subprocess
import sys
from pathlib import Path

import pytest

from etcd_agent.runtime.names import CLIENT_PORT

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


def test_the_agent_runs_with_nothing_but_its_image(new_bed):
    environment = new_bed().scheduler.revision.environment
    for module, status in (("etcd_agent.runtime.__main__", 0), ("etcd_agent.backing", 1), ("yaml", 1)):
        result = subprocess.run(["python", "-c", f"import {module}"], env=environment, cwd="/")
        assert result.returncode == status
