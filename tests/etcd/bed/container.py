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
# The user, group and mode of a volume that the image does not declare: such a volume belongs to root.
ROOTS_VOLUME = (0, 0, 0o755)


class Container:
    """A mount namespace and a user in which commands run. Creating one requires root.

    The container's root is an empty folder, into which each needed folder is mounted at its usual path. The
    container's user therefore needs no access to their real parents, such as root's home or pytest's folder.
    """

    def __init__(self, definition, image, volumes, programs=()):
        """Gives each folder in `volumes` the owner and mode of the definition's only mount point."""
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
        """Returns a command line that runs `command` in this container, without changing the process id."""
        enter = [f"--root={_empty_root()}", f"--setuid={self._user}", f"--setgid={self._group}"]
        mounted = [tool("unshare"), "--mount", tool("sh"), "-c", f'{self._script} && exec "$@"', "sh"]
        return [*mounted, tool("unshare"), *enter, *command]


def can_confine():
    """Returns whether this process may mount. Even root may not, inside an unprivileged container."""
    return os.geteuid() == 0 and not subprocess.call([tool("unshare"), "--mount", "true"])


@functools.cache
def _empty_root():
    """Returns the folder that is every container's root. Each mounts on it in a namespace of its own."""
    return temporary()


def _outermost(folders):
    existing = {Path(folder) for folder in folders if Path(folder).exists()}
    return sorted(str(folder) for folder in existing if existing.isdisjoint(folder.parents))
