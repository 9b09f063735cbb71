"""Limits a task's CPU and memory with a Linux cgroup, of version 1 or 2."""

import contextlib
from pathlib import Path

from tests.support.tools import tool
from tests.support.waiting import until

MOUNT = Path("/sys/fs/cgroup")
PERIOD_MICROSECONDS = 100_000  # The default CPU period in both versions of cgroups.


class Cgroup:
    def __init__(self, name, cpu_units, memory_mib):
        own = {
            controller: path.lstrip("/")
            for line in Path("/proc/self/cgroup").read_text().splitlines()
            for _, controllers, path in [line.split(":", 2)]
            for controller in controllers.split(",")
        }
        if "memory" in own:
            self._cpu = MOUNT / "cpu" / own["cpu"] / name / "cpu.cfs_quota_us"
            memory = MOUNT / "memory" / own["memory"] / name / "memory.limit_in_bytes"
        else:
            # In cgroups version 2, a group that has processes cannot limit its child groups. The new group is
            # therefore a sibling of this process's group.
            group = MOUNT / Path(own[""]).parent / name
            self._cpu, memory = group / "cpu.max", group / "memory.max"
        self._folders = {self._cpu.parent, memory.parent}
        for folder in self._folders:
            folder.mkdir(exist_ok=True)
            # The agent reads the group's counters as the container's user, so the umask must not restrict
            # them.
            folder.chmod(0o755)
        memory.write_text(str(memory_mib << 20))
        self.limit_cpu(cpu_units)

    def limit_cpu(self, cpu_units):
        self.cpu_units = cpu_units
        self._cpu.write_text(str(PERIOD_MICROSECONDS * cpu_units // 1024))

    def command(self, command):
        """Returns a command line that runs `command` in this cgroup."""
        for folder in self._folders:
            command = [tool("sh"), "-c", 'echo $$ >"$0/cgroup.procs" && exec "$@"', folder, *command]
        return command

    def adopt(self, pid):
        for folder in self._folders:
            (folder / "cgroup.procs").write_text(str(pid))

    def remove(self):
        def removed(folder):
            # The kernel refuses to remove a cgroup until its killed processes have exited.
            with contextlib.suppress(OSError):
                folder.rmdir()
            return not folder.exists()

        until(lambda: all(map(removed, self._folders)), "the task's processes to end")
