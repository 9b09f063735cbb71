"""The sign of life that a probe reads."""

import os
from pathlib import Path


class Heartbeat:
    """A file whose modification time tells a probe when the agent's check last passed.

    `path` is a symbolic link to a file in the agent's memory. Touching a file on the disk would block while
    the disk stalls, and ECS would then destroy every member that shared the stall.
    """

    def __init__(self, path: Path) -> None:
        self._descriptor = os.memfd_create(path.name)
        self.clear()
        path.unlink(missing_ok=True)
        path.symlink_to(f"/proc/{os.getpid()}/fd/{self._descriptor}")

    def beat(self) -> None:
        os.utime(self._descriptor)

    def clear(self) -> None:
        os.utime(self._descriptor, (0, 0))
