"""Writes a client's files so that they all change in one step, as the kubelet does with a Secret.

Each version of the files has its own folder, `.client.<random>`. The symbolic link `.client` points to the
current version, and `client.pem` links to `.client/client.pem`. So swapping `.client` updates every file.
"""

import contextlib
import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path


def file_names(client: str | None = None) -> dict[str, str]:
    """Returns the file name for each field of a secret.

    If `client` is given, the names include the client's name, so that several clients can share a folder.
    """
    stem, prefix = _stem(client), f"{client}-" if client else ""
    names = {"ca": "ca.pem", "cert": f"{stem}.pem", "key": f"{stem}-key.pem"}
    names |= {"username": f"{prefix}username", "password": f"{prefix}password"}
    return names if client else names | {"endpoint": "endpoint"}


def _stem(client: str | None) -> str:
    """Returns the name of the client's certificate file, without `.pem`.

    Some client names would collide with `ca.pem`, the default `client.pem` or another client's key file.
    Those names get a suffix with an underscore, which no client's name can contain.
    """
    if not client:
        return "client"
    return f"{client}_client" if client in ("ca", "client") or client.endswith("-key") else client


class Folder:
    """The folder that holds one client's credential files."""

    def __init__(self, path: Path, client: str | None = None, *, world_readable: bool = False) -> None:
        self.path, self.names = path, file_names(client)
        self._current = path / f".{_stem(client)}"
        self._folder_mode, self._file_mode = (0o755, 0o644) if world_readable else (0o700, 0o600)

    def write(self, secret: dict[str, str]) -> bool:
        """Makes the files match the secret, and returns whether any file had to change."""
        files = {name: secret[field].encode() for field, name in self.names.items() if field in secret}
        self.path.mkdir(mode=self._folder_mode, parents=True, exist_ok=True)
        with _opened(self.path) as descriptor:
            # Lock the folder, because a concurrent writer would delete the version that is being written.
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            if self._holds(files):
                return False
            self._publish(files)
            os.fsync(descriptor)
        return True

    def _holds(self, files: dict[str, bytes]) -> bool:
        paths = [self.path / name for name in self.names.values()]
        on_disk = {path.name: path.read_bytes() for path in paths if path.exists()}
        return self._current.exists() and on_disk == files

    def _publish(self, files: dict[str, bytes]) -> None:
        # Delete old versions, but keep the one in use, because a reader may have just followed the link.
        previous = self._current.resolve().name
        for version in self.path.glob(f"{self._current.name}.*"):
            if version.name != previous:
                shutil.rmtree(version)
        version = self._store(files)

        # Link new names before the swap: they dangle until then, and so all appear at the same moment. Link
        # existing names after the swap, because they may be plain files that must stay readable until then.
        existing = [name for name in files if (self.path / name).exists()]
        for name in files.keys() - existing:
            self._link(name, f"{self._current.name}/{name}")
        self._link(self._current.name, version.name)
        for name in existing:
            self._link(name, f"{self._current.name}/{name}")
        for name in self.names.values() - files.keys():
            (self.path / name).unlink(missing_ok=True)

    def _store(self, files: dict[str, bytes]) -> Path:
        """Writes the files durably to a new version folder, and returns that folder."""
        version = Path(tempfile.mkdtemp(prefix=f"{self._current.name}.", dir=self.path))
        for name, content in files.items():
            with (version / name).open("wb") as file:
                os.fchmod(file.fileno(), self._file_mode)
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
        version.chmod(self._folder_mode)
        with _opened(version) as descriptor:
            os.fsync(descriptor)
        return version

    def _link(self, name: str, target: str) -> None:
        """Makes `name` a symbolic link to `target`, atomically replacing whatever had that name."""
        draft = self.path / "..link"
        draft.unlink(missing_ok=True)
        draft.symlink_to(target)
        draft.replace(self.path / name)


@contextlib.contextmanager
def _opened(folder: Path) -> Iterator[int]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)
