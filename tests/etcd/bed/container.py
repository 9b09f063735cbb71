"""Confines a command as Fargate does: it runs as the container's user, and can write only to its volumes."""

import functools
import os
import shlex
import subprocess
from pathlib import Path

from tests.etcd.bed.image import temporary
from tests.support.tools import tool

SYSTEM = ["/bin", "/dev", "/etc", "/lib", "/lib64", "/proc", "/sys", "/usr"]
# /proc must stay writable, as it is in a container: the agent sets its etcd's oom_score_adj there.
WRITABLE = ["/dev", "/proc"]
ROOTS_VOLUME = (0, 0, 0o755)


class Container:
    """Needs root. Its root is an empty folder into which others are mounted, each at its own path.

    So the user never has to enter the machine's folders above them, such as root's home or pytest's.
    """

    def __init__(self, definition, image, volumes, programs=()):
        """Each of `volumes` stands in for the definition's one mount point."""
        (mount_point,) = definition["MountPoints"]
        user, group, mode = image.volumes.get(mount_point["ContainerPath"], ROOTS_VOLUME)
        for volume in volumes:
            os.chown(volume, user, group)
            Path(volume).chmod(mode)
        self._user, self._group = definition["User"].split(":")

        root, mount = _empty_root(), [tool("mount"), "--no-mtab"]
        steps = [["umask", "022"], [*mount, "-t", "tmpfs", "-o", "mode=0755", "tmpfs", root]]
        for folder in [*_outermost([*SYSTEM, *image.folders, *programs]), *volumes]:
            access = "rw" if folder in (*WRITABLE, *volumes) else "ro"
            steps.append([*mount, "--rbind", "-o", f"{access},X-mount.mkdir", folder, f"{root}/{folder}"])
        if definition["ReadonlyRootFilesystem"]:
            steps.append([*mount, "-o", "remount,ro", root])
        self._script = " && ".join(shlex.join(map(str, step)) for step in steps)

    def command(self, command):
        """Returns the command that runs `command` in this container, under the same process id."""
        enter = [f"--root={_empty_root()}", f"--setuid={self._user}", f"--setgid={self._group}"]
        mounted = [tool("unshare"), "--mount", tool("sh"), "-c", f'{self._script} && exec "$@"', "sh"]
        return [*mounted, tool("unshare"), *enter, *command]


def can_confine():
    """Root is not enough: in an unprivileged container, it may not mount."""
    return os.geteuid() == 0 and not subprocess.call([tool("unshare"), "--mount", "true"])


@functools.cache
def _empty_root():
    """One serves every container, because each has mounts of its own."""
    return temporary()


def _outermost(folders):
    existing = {Path(folder) for folder in folders if Path(folder).exists()}
    return sorted(str(folder) for folder in existing if existing.isdisjoint(folder.parents))
