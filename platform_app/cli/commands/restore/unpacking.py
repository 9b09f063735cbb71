"""Finds the one etcd database in a file, a pipe, an archive or a folder.

Formats are recognised by their contents, not by file names. A name inside an archive is never used as a path,
so an archive cannot write outside the scratch folder.
"""

import bz2
import contextlib
import functools
import gzip
import lzma
import os
import sys
import tarfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path, PurePosixPath
from typing import Any

from etcd_agent.runtime.errors import Corrupt
from etcd_agent.runtime.etcd.storage.bolt import MAGIC, PAGE
from etcd_agent.runtime.vault.objects import BYTES
from platform_app.cli.terminal.progress import step
from platform_app.cli.terminal.text import escaped

if sys.version_info >= (3, 14):
    import zipfile

    from compression import zstd
else:
    from backports import zstd
    from backports.zstd import zipfile

Opener = Callable[[], Any]
NamedFile = tuple[PurePosixPath, Opener]

DECOMPRESSORS: tuple[Callable[[Path], Any], ...] = (
    gzip.open,
    bz2.open,
    functools.partial(lzma.open, format=lzma.FORMAT_XZ),
    zstd.open,
)
# What a decompressor raises for a file in another format.
WRONG_FORMAT = (OSError, zlib.error, lzma.LZMAError, zstd.ZstdError)
# zipfile raises RuntimeError for an encrypted file, and for a compression method that it does not support.
DAMAGED = (*WRONG_FORMAT, EOFError, tarfile.TarError, zipfile.BadZipFile, RuntimeError, UnicodeDecodeError)
# Of the compression formats above, xz has the longest fixed header.
LONGEST_HEADER_BYTES = 12
MAGIC_BYTES = 4
CHUNK_BYTES = 1 << 20


def unpack(path: Path, scratch: Path) -> Path:
    """Returns the database's path, which may be `path` itself. Raises Corrupt unless there is exactly one."""
    try:
        if path.is_dir():
            return _copy("Copying the database", _only_database(_in_folder(path)), scratch / "database")
        if not path.is_file():  # Copy a pipe to a file, because a pipe can be read only once.
            path = _copy(f"Reading {path}", functools.partial(path.open, "rb"), scratch / "piped")
        # Decompress here rather than in tarfile, which stops reading before the checksum that ends the
        # stream.
        if decompressed := _decompressor(path):
            path = _copy("Decompressing", decompressed, scratch / "decompressed")
        # Check for a database before an archive, because zipfile mistakes a database whose last value is a
        # zip file for an archive.
        if _is_database(functools.partial(path.open, "rb")):
            return path
        with _archive(path) as entries:
            return _copy("Unpacking", _only_database(entries), scratch / "database")
    except DAMAGED as error:
        # An error with an errno is local trouble, such as a full disk. For bad data, gzip and bz2 raise
        # OSError without an errno.
        if getattr(error, "errno", None):
            raise
        raise Corrupt(f"it cannot be unpacked ({error})") from error


def _decompressor(path: Path) -> Opener | None:
    """Returns a function that opens the file decompressed, or None if the file is not compressed."""
    # A decompressor would mistake a file this short for a truncated file of its own format.
    if path.stat().st_size < LONGEST_HEADER_BYTES:
        return None
    for opener in DECOMPRESSORS:
        with contextlib.suppress(*WRONG_FORMAT), opener(path) as file:
            file.read(1)
            return functools.partial(opener, path)
    return None


def _is_database(opener: Opener) -> bool:
    """Returns whether the file has bbolt's magic number directly after its first page header."""
    with opener() as file:
        return int.from_bytes(file.read(PAGE.size + MAGIC_BYTES)[PAGE.size :], "little") == MAGIC


def _in_folder(folder: Path) -> Iterator[NamedFile]:
    def fail(error: OSError) -> None:
        # Ignore an unreadable lost+found, which is there when the data folder is a volume's root.
        if Path(error.filename).name != "lost+found":
            raise error

    for parent, _, names in os.walk(folder, onerror=fail):
        for path in (Path(parent, name) for name in names):
            if path.is_file():
                yield PurePosixPath(path), functools.partial(path.open, "rb")


@contextlib.contextmanager
def _archive(path: Path) -> Iterator[Iterator[NamedFile]]:
    if tarfile.is_tarfile(path):
        with tarfile.open(path) as tar:
            files = (each for each in tar if each.isfile())
            yield ((PurePosixPath(each.name), functools.partial(tar.extractfile, each)) for each in files)
    elif zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            infos = archive.infolist()
            yield ((PurePosixPath(each.filename), functools.partial(archive.open, each)) for each in infos)
    else:
        raise Corrupt("it is not an etcd database")


def _only_database(entries: Iterator[NamedFile]) -> Opener:
    databases = [(name, opener) for name, opener in entries if _is_database(opener)]
    # Ignore the other databases beside a member's snap/db. They are copies that etcd was receiving or
    # defragmenting.
    snap_folders = {name.parent for name, _ in databases if name.match("snap/db")}
    databases = [
        (name, opener) for name, opener in databases if name.name == "db" or name.parent not in snap_folders
    ]
    if not databases:
        raise Corrupt("it holds no etcd database")
    if len(databases) > 1:
        names = ", ".join(sorted(escaped(os.fsencode(name)) for name, _ in databases))
        raise Corrupt(f"it holds several databases ({names})")
    _, opener = databases[0]
    return opener


def _copy(description: str, opener: Opener, target: Path) -> Path:
    with opener() as source, target.open("wb") as file, step(description, BYTES) as advance:
        while chunk := source.read(CHUNK_BYTES):
            advance(file.write(chunk))
    return target
