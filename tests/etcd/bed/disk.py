"""Gives a task's volume a file system of its own, which a drill can freeze to simulate a stalled disk."""

import subprocess

from tests.support.tools import tool

SIZE_BYTES = 20 << 30


class Disk:
    def __init__(self, folder):
        self._folder, self._frozen = folder, False
        image = folder.with_suffix(".ext4")
        with image.open("wb") as file:
            file.truncate(SIZE_BYTES)
        _run("mkfs.ext4", "-q", "-T", "largefile", "-J", "size=4", image)
        _run("mount", "-o", "loop,noinit_itable", image, folder)
        image.unlink()

    def freeze(self):
        """Blocks every write to the file system until `thaw`. Not even SIGKILL ends a blocked process."""
        assert self._folder.is_mount(), "fsfreeze would freeze the machine's own disk"
        if not self._frozen:
            _run("fsfreeze", "--freeze", self._folder)
        self._frozen = True

    def thaw(self):
        if self._frozen:
            _run("fsfreeze", "--unfreeze", self._folder)
        self._frozen = False

    def remove(self):
        _run("umount", "--lazy", self._folder)


def _run(name, *arguments):
    subprocess.run([tool(name), *arguments], check=True)
